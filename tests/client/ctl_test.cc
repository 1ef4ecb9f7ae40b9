// The parts of predictctl that need no server. The program itself is tested in tests/e2e.
#include <gtest/gtest.h>

#include <cmath>

#include "client/ctl/inputs.h"
#include "client/ctl/output_files.h"
#include "client/ctl/reports.h"
#include "core/base/file.h"
#include "core/tensor/npy.h"
#include "tests/support/files.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::ctl {
namespace {

using test::IsInvalid;
using test::MakeTensor;
using test::Must;
using test::TensorsAgree;
using Specs = std::vector<TensorSpec>;

TEST(ConvertInput, RoundsFloatsAndKeepsWholeNumbers) {
  EXPECT_TRUE(TensorsAgree(
      Must(ConvertInput(MakeTensor({3}, {0.1, NAN, -INFINITY}, DType::kFloat64), DType::kFloat32)),
      MakeTensor({3}, {0.1, NAN, -INFINITY})));
  EXPECT_TRUE(TensorsAgree(Must(ConvertInput(MakeTensor({2}, {0, 255}), DType::kUint8)),
                           MakeTensor({2}, {0, 255}, DType::kUint8)));
}

TEST(ConvertInput, RefusesToChangeAValue) {
  const auto convert = [](double value, DType from, DType to) {
    return ConvertInput(MakeTensor({2}, {0, value}, from), to);
  };
  EXPECT_TRUE(
      IsInvalid(convert(1.5, DType::kFloat32, DType::kInt32), {"int32", "1.5", "element 1"}));
  EXPECT_TRUE(IsInvalid(convert(NAN, DType::kFloat32, DType::kInt32), {"nan"}));
  EXPECT_TRUE(IsInvalid(convert(-1, DType::kInt8, DType::kUint8), {"-1"}));
  EXPECT_TRUE(IsInvalid(convert(256, DType::kInt64, DType::kUint8), {"256"}));
  EXPECT_TRUE(IsInvalid(convert(2, DType::kInt32, DType::kBool), {"bool"}));
  EXPECT_TRUE(IsInvalid(convert(0x1p63, DType::kFloat64, DType::kInt64), {"int64"}));
  EXPECT_TRUE(IsInvalid(convert(1e300, DType::kFloat64, DType::kFloat32), {"1e+300"}));
}

TEST(MakeInputs, SplitsArgumentsByTheModelsNames) {
  const test::TempFolder folder;
  const Tensor tensor = MakeTensor({2}, {3, 4});
  const std::string path = folder.Write("epoch=3.npy", Must(SerializeNpy(tensor)));
  const Specs one = {{.name = "a=b"}};
  const Specs two = {{.name = "x"}, {.name = "y"}};

  EXPECT_TRUE(TensorsAgree(Must(MakeInputs({.files = {path}}, one))[0].tensor, tensor));
  EXPECT_TRUE(TensorsAgree(Must(MakeInputs({.files = {"a=b=" + path}}, one))[0].tensor, tensor));
  EXPECT_EQ(Must(MakeInputs({.files = {"y=" + path, "x=" + path}}, two))[0].name, "x");
  EXPECT_TRUE(IsInvalid(MakeInputs({.files = {path}}, two), {"put NAME=", "'x', 'y'"}));
  EXPECT_TRUE(IsInvalid(MakeInputs({.files = {"z=" + path}}, two), {"no input 'z'", "'x', 'y'"}));
  EXPECT_TRUE(IsInvalid(MakeInputs({.files = {path, path}}, one), {"twice"}));
  EXPECT_TRUE(
      IsInvalid(MakeInputs({.files = {path}, .random = true, .shapes = {"2"}}, one), {"both"}));
}

TEST(MakeInputs, MakesTheSameRandomBatchOfOneEachTime) {
  const Specs specs = {{"x", DType::kFloat32, {-1, 50}},
                       {"y", DType::kFloat32, {-1, 50}},
                       {"ids", DType::kInt64, {-1, -1}}};
  const InputOptions options{.random = true, .shapes = {"ids=2,30"}};
  const std::vector<NamedTensor> inputs = Must(MakeInputs(options, specs));
  EXPECT_EQ(ToString(inputs[0].tensor.type()), "float32[1,50]");
  EXPECT_EQ(ToString(inputs[2].tensor.type()), "int64[2,30]");
  EXPECT_TRUE(TensorsAgree(inputs[0].tensor, Must(MakeInputs(options, specs))[0].tensor));
  EXPECT_FALSE(TensorsAgree(inputs[0].tensor, inputs[1].tensor));
  for (const double value : test::ValuesOf(inputs[0].tensor)) EXPECT_TRUE(value >= 0 && value < 1);
}

TEST(MakeInputs, AsksForSizesThatTheModelLeavesOpen) {
  EXPECT_TRUE(
      IsInvalid(MakeInputs({.random = true}, Specs{{"data", DType::kFloat32, {-1, 3, -1, -1}}}),
                {"--shape data=1,3,SIZE,SIZE"}));
  EXPECT_TRUE(IsInvalid(MakeInputs({.random = true}, Specs{{"data", DType::kFloat32, {-1}}}),
                        {"--shape data="}));
  EXPECT_TRUE(IsInvalid(ParseShapeArgument("data=1x3"), {"'1x3'"}));
  EXPECT_TRUE(IsInvalid(ParseShapeArgument("data=-1,3"), {"negative"}));
}

TEST(OutputFileNames, StayInTheFolderAndApart) {
  const std::string long_name(300, 'n');
  const std::vector<NamedTensor> outputs = {
      {"fc1.out"}, {"../up"}, {"a/b"}, {"a%2Fb"},  {"x"},       {"X"},
      {"x~2"},     {""},      {"é"},   {"\xff\n"}, {long_name}, {long_name + "2"}};
  const std::string cut = long_name.substr(0, 200);
  EXPECT_EQ(OutputFileNames(outputs),
            (std::vector<std::string>{"fc1.out.npy", "%2E.%2Fup.npy", "a%2Fb.npy", "a%252Fb.npy",
                                      "x.npy", "X~2.npy", "x~2~2.npy", "output.npy", "é.npy",
                                      "%FF%0A.npy", cut + ".npy", cut + "~2.npy"}));
}

TEST(SaveOutputs, WidensBfloat16) {
  const test::TempFolder folder;
  const std::vector<NamedTensor> outputs = {{"y", MakeTensor({1}, {1.5}, DType::kBfloat16)}};
  const std::string path = Must(SaveOutputs(folder.path() + "/new/deep", outputs))[0];
  EXPECT_TRUE(TensorsAgree(Must(ParseNpy(Must(ReadFile(path)))), MakeTensor({1}, {1.5})));
}

InferReport ReportOf(const Tensor& tensor, const std::string& name = "y") {
  return {.result = {.model_name = "m", .model_version = "1", .outputs = {{name, tensor}}}};
}

TEST(AsText, ListsAFewValuesAndTheLargestOfEachRow) {
  EXPECT_EQ(AsText(ReportOf(MakeTensor({2, 3}, {0.25, -1, 0.5, 2, NAN, 1e-9}))),
            "y  float32[2,3]\n"
            "   0.2500  -1.0000   0.5000\n"
            "   2.0000      nan   0.0000\n"
            "  largest in row 0: index 2 (0.5000)\n"
            "  largest in row 1: index 1 (nan)\n");
  EXPECT_EQ(AsText(ReportOf(MakeTensor({2}, {1e-6, 0}))),
            "y  float32[2]\n  1.000e-06  0.000e+00\n");
  EXPECT_EQ(AsText(ReportOf(MakeTensor({}, {7}, DType::kInt32))), "y  int32[]\n  7\n");
  EXPECT_EQ(AsText(ReportOf(MakeTensor({2, 0}, {}), "\x1b")), "\\x1b  float32[2,0]\n");
}

TEST(AsText, WrapsLongRows) {
  const std::string row = "  1  1  1  1  1  1  1  1  1  1\n  1\n";
  EXPECT_EQ(AsText(ReportOf(MakeTensor({2, 11}, std::vector<double>(22, 1), DType::kInt8))),
            "y  int8[2,11]\n" + row + "\n" + row);
}

TEST(AsText, SummarisesManyValues) {
  std::vector<double> values(101, 1);
  values[0] = -INFINITY;
  values[1] = 101;
  EXPECT_EQ(AsText(ReportOf(MakeTensor({101}, values))),
            "y  float32[101]\n"
            "  101 values: min 1.0000, mean 2.0000, max 101.0000 (1 NaN or infinite)\n");
}

TEST(AsJson, IsValidWhateverTheNamesAndValues) {
  EXPECT_EQ(AsJson(ReportOf(MakeTensor({4}, {0.1, NAN, INFINITY, -INFINITY}), "\"\n\xff")),
            R"({"model_name":"m","model_version":"1","outputs":[{"name":"\"\n)"
            "\xef\xbf\xbd"
            R"(","datatype":"FP32","shape":[4],"data":[0.1,"NaN","Infinity","-Infinity"]}]})"
            "\n");
}

TEST(AsJson, KeepsLargeIntegersExact) {
  Tensor tensor = Must(Tensor::Allocate({DType::kInt64, {}}));
  tensor.mutable_values<int64_t>()[0] = 9007199254740993;
  EXPECT_TRUE(AsJson(ReportOf(tensor)).ends_with("\"shape\":[],\"data\":[9007199254740993]}]}\n"));
}

TEST(CheckAddress, WantsAHostAndAPort) {
  for (const char* good : {"127.0.0.1:8001", "[::1]:1", "localhost:65535", "a:1,b:2", "a:1, b:2"}) {
    EXPECT_TRUE(test::IsOk(client::CheckAddress(good)));
  }
  for (const char* bad : {"", "localhost", ":8001", "localhost:0", "http://localhost:8001"}) {
    EXPECT_TRUE(IsInvalid(client::CheckAddress(bad), {"HOST:PORT", bad}));
  }
  EXPECT_TRUE(IsInvalid(client::CheckAddress("a:1,b"), {"found 'b'"}));
  EXPECT_TRUE(IsInvalid(client::CheckAddress("a:1,"), {"found ''"}));
  EXPECT_TRUE(IsInvalid(client::CheckAddress("a:1 b:2"), {"found 'a:1 b:2'"}));
}

}  // namespace
}  // namespace predictd::ctl
