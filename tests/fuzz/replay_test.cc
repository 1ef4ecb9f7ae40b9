// Runs the inputs that once were findings. A target aborts on what it finds.

#include <gmock/gmock.h>

#include <filesystem>
#include <map>

#include "core/base/file.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace predictd::fuzz {
namespace {

// For each file of regressions/, whose folders are named for targets: part of its verdict.
const std::map<std::string, std::string>& Verdicts() {
  static const std::map<std::string, std::string> verdicts = {
      {"graphdef/slice-with-packed-bounds", "OK"},
      {"grpc/product-of-31-axes", "OK"},
      {"onnx/clip-beyond-the-integers", "no int16 lies between"},
      {"onnx/many-large-resizes", "tables that are made for the model's operators"},
      {"onnx/shape-with-millions-of-axes", "expected at most 2097152 sizes"},
      {"rest/binary-data-that-continue-the-json", "it breaks off"},
      {"symbol/huge-hint-for-a-weight", "cannot reshape"},
      {"symbol/many-heads-of-no-width", "is too large"},
      {"symbol/pool-with-a-huge-kernel", "the kernel: shape"},
      {"symbol/tile-with-33-axes", "a shape may have 32 axes"},
  };
  return verdicts;
}

TEST(Regressions, GetTheirVerdicts) {
  namespace fs = std::filesystem;
  const fs::path root = test::SourcePath("tests/fuzz/regressions");
  size_t count = 0;
  for (const fs::path& file : fs::recursive_directory_iterator(root)) {
    if (fs::is_directory(file)) continue;
    const std::string name = file.lexically_relative(root);
    const Target* target = FindTarget(Cut(name, "/").first);
    ASSERT_TRUE(target != nullptr && Verdicts().contains(name)) << name;
    EXPECT_THAT(target->run(test::Must(ReadFile(file))).ToString(),
                testing::HasSubstr(Verdicts().at(name)))
        << name;
    ++count;
  }
  EXPECT_EQ(count, Verdicts().size());
}

TEST(Regressions, NoBinaryDataCompleteARequestThatBreaksOff) {
  constexpr std::string_view kWhole =
      R"({"parameters":{"a":{}},"inputs":[{"shape":[],"parameters":{"binary_data_size":0}},)"
      R"({"datatype":"FP32","shape":[1],"data":[1],"x":{}}],"outputs":[{}]})";
  for (size_t length = 1; length < kWhole.size(); ++length) {
    for (const char* binary : {",", ":", "{", "[", "}", "]", "\"", "0"}) {
      const std::string body = Text(kWhole.substr(0, length), binary);
      const absl::Status verdict = CallRest(Text(
          "POST /v2/models/FP32/infer\ninference-header-content-length: ", length, "\n\n", body));
      EXPECT_THAT(verdict.ToString(), testing::HasSubstr("not valid JSON")) << body;
    }
  }
}

}  // namespace
}  // namespace predictd::fuzz
