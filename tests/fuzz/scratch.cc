#include "tests/fuzz/scratch.h"

#include <filesystem>

#include "core/base/text.h"
#include "tests/support/files.h"

namespace predictd::fuzz {

std::string WriteScratch(std::string_view name, std::string_view bytes) {
  static const test::TempFolder folder;
  // ext4 waits for the disk when a file is overwritten.
  std::filesystem::remove(Text(folder.path(), "/", name));
  return folder.Write(name, bytes);
}

}  // namespace predictd::fuzz
