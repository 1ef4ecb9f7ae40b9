// Files for the readers that take a path.
#pragma once

#include <string>
#include <string_view>

namespace predictd::fuzz {

// Replaces the file `name` in a temporary folder that lasts as long as the process. Gives its path.
std::string WriteScratch(std::string_view name, std::string_view bytes);

}  // namespace predictd::fuzz
