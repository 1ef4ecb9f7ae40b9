// Runs the inputs that once were findings. A target aborts on what it finds.

#include <gtest/gtest.h>

#include <filesystem>

#include "core/base/file.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace predictd::fuzz {
namespace {

// Each folder is named for a target, and each file for its fault and then for its verdict.
TEST(Regressions, GetTheirVerdicts) {
  namespace fs = std::filesystem;
  int count = 0;
  for (const fs::path folder : fs::directory_iterator(test::SourcePath("tests/fuzz/regressions"))) {
    const Target* target = FindTarget(folder.filename().native());
    ASSERT_NE(target, nullptr) << folder;
    for (const fs::path file : fs::directory_iterator(folder)) {
      const absl::Status verdict = target->run(test::Must(ReadFile(file)));
      EXPECT_EQ(file.extension(), verdict.ok() ? ".answered" : ".refused")
          << file << ": " << verdict;
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace predictd::fuzz
