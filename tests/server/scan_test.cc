#include "server/repository/scan.h"

#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/files.h"
#include "tests/support/status.h"

namespace predictd::server {
namespace {

namespace fs = std::filesystem;
using test::Must;

class ScanOfOneModel : public testing::Test {
 protected:
  ScanOfOneModel() {
    AddCheckpoint("a/1/model");
    AddCheckpoint("b/model");
    // So that a change shows however coarse the file system's clock is.
    fs::last_write_time(folder_.path(), fs::file_time_type::clock::now() - std::chrono::hours(1));
    Must(scanner_.Run());
  }

  void AddCheckpoint(const std::string& prefix) {
    folder_.Write(prefix + "-symbol.json", "{}");
    folder_.Write(prefix + "-0000.params", "");
  }

  test::TempFolder folder_;
  Scanner scanner_{folder_.path()};
};

TEST_F(ScanOfOneModel, SeesWhatAWholeScanWould) {
  AddCheckpoint("a/2/model");
  folder_.Write("a/config.pbtxt", "max_batch_size: 4");
  const Scan whole = Must(Scanner(folder_.path()).Run());
  for (const auto& [name, expected] : whole) {
    const ModelSource found = scanner_.RunFor(name, {}).value();
    ASSERT_EQ(found.versions.size(), expected.versions.size());
    for (const auto& [number, version] : expected.versions) {
      EXPECT_EQ(found.versions.at(number).stamp, version.stamp);
    }
    EXPECT_EQ(Must(found.config.parsed)->folder.repository, folder_.path());
  }
}

TEST_F(ScanOfOneModel, TakesTheRequestsConfig) {
  const ModelSource found = scanner_.RunFor("a", {{"a", R"({"max_batch_size": 3})"}}).value();
  EXPECT_EQ(Must(found.config.parsed)->max_batch_size, 3);
}

TEST_F(ScanOfOneModel, DeclinesANameThatWasNotFound) {
  for (const char* name : {"c", "a/1", "../a", ""}) EXPECT_FALSE(scanner_.RunFor(name, {}));
}

TEST_F(ScanOfOneModel, DeclinesOnceTheRepositoryHasANewEntry) {
  AddCheckpoint("a");
  EXPECT_FALSE(scanner_.RunFor("a", {}));
}

TEST_F(ScanOfOneModel, DeclinesAFolderThatNowHoldsSomethingElse) {
  fs::remove_all(folder_.path() + "/a/1");
  AddCheckpoint("b/other");
  EXPECT_FALSE(scanner_.RunFor("a", {}));
  EXPECT_FALSE(scanner_.RunFor("b", {}));
}

}  // namespace
}  // namespace predictd::server
