// The names of the files that may stand beside a model of any format, in any letter case.
#pragma once

namespace predictd {

inline constexpr const char* kConfigFile = "config.pbtxt";
inline constexpr const char* kLabelsFile = "synset.txt";

}  // namespace predictd
