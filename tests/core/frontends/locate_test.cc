#include "core/frontends/locate.h"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/support/files.h"
#include "tests/support/status.h"

namespace predictd::test {
namespace {

using Lines = std::vector<std::string>;
constexpr absl::StatusCode kNotFound = absl::StatusCode::kNotFound;

class Locate : public testing::Test {
 protected:
  // Paths are relative to a folder called "root". Every file begins as a symbol does.
  void Add(std::initializer_list<std::string_view> files) const {
    for (const std::string_view file : files) Write(file, R"({"nodes": [{"op": "null")");
  }
  void Write(std::string_view file, std::string_view bytes) const {
    folder_.Write(Text("root/", file), bytes);
  }
  void Link(std::string_view link, const char* target) const {
    ASSERT_EQ(symlink(target, Path(link).c_str()), 0);
  }
  std::string Path(std::string_view relative) const {
    return Text(folder_.path(), "/root/", relative);
  }

  std::vector<LocatedModel> Models(std::string_view relative = "") const {
    return Must(LocateModels(Path(relative)));
  }

  // "NAME VERSION GRAPH WEIGHTS" or "NAME VERSION broken".
  Lines Found(std::string_view relative = "") const {
    Lines lines;
    for (const LocatedModel& model : Models(relative)) {
      const std::string files = model.files.ok()
                                    ? Text(model.files->graph_path, " ", model.files->weights_path)
                                    : "broken";
      lines.push_back(
          absl::StrReplaceAll(Text(model.name, " ", model.version, " ", files), {{Path(""), ""}}));
    }
    return lines;
  }

  testing::AssertionResult WarnsOnlyOf(const char* part, std::string_view relative = "") const {
    const Lines warnings = Models(relative).at(0).warnings;
    if (warnings.size() == 1 && absl::StrContains(warnings[0], part)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << testing::PrintToString(warnings);
  }

 private:
  TempFolder folder_;
};

TEST_F(Locate, TakesTheHighestVersion) {
  for (const char* version : {"2", "10", "011", "0", "12a", "99999999999999999999"}) {
    Add({Text("net/", version, "/m-symbol.json"), Text("net/", version, "/m-0000.params")});
  }
  const Lines expected = {"net 10 net/10/m-symbol.json net/10/m-0000.params"};
  EXPECT_EQ(Found(), expected);
  EXPECT_TRUE(Models()[0].warnings.empty());
}

TEST_F(Locate, ListsEveryVersionWithTheFileThatTheConfigPicks) {
  Add({"net/config.pbtxt", "net/2/a-symbol.json", "net/2/a-0000.params", "net/2/b-symbol.json",
       "net/2/b-0000.params", "net/10/a-symbol.json", "net/10/a-0000.params"});
  const auto pick_b = [](const std::string& name, const std::string&) {
    return name == "net" ? "b" : "";
  };
  const std::vector<LocatedModel> versions = Must(LocateVersions(Path(""), pick_b));
  ASSERT_EQ(versions.size(), 2);
  EXPECT_EQ(Must(versions[0].files).graph_path, Path("net/2/b-symbol.json"));
  EXPECT_EQ(versions[0].config_path, Path("net/config.pbtxt"));
  EXPECT_TRUE(FailsWith(versions[1].files, kNotFound, {"net/10/", "'b'"}));
}

TEST_F(Locate, TakesOneVersionsFolderOrAPrefix) {
  Add({"net/2/m-symbol.json", "net/2/m-0000.params", "net/3/m-symbol.json", "net/3/m-0000.params"});
  EXPECT_EQ(Found("net/2"), Lines{"net 2 net/2/m-symbol.json net/2/m-0000.params"});
  EXPECT_EQ(Found("net/3/m"), Lines{"m 1 net/3/m-symbol.json net/3/m-0000.params"});
}

TEST_F(Locate, DoesNotFallBackFromABrokenVersion) {
  Add({"net/1/m-symbol.json", "net/1/m-0000.params", "net/2/README"});
  EXPECT_EQ(Found(), Lines{"net 2 broken"});
  EXPECT_TRUE(FailsWith(Models()[0].files, kNotFound, {"net/2/", "found 'README'"}));
}

TEST_F(Locate, ExplainsAFolderWithOnlySkippedVersions) {
  Add({"net/0/m-symbol.json", "net/0/m-0000.params"});
  EXPECT_TRUE(FailsWith(Models()[0].files, kNotFound, {"version folder (1, 2, ...)", "'0/'"}));
}

TEST_F(Locate, PrefersVersionsToFilesBesideThem) {
  Add({"net/3/m-symbol.json", "net/3/m-0000.params", "net/m-symbol.json", "net/m-0000.params"});
  EXPECT_EQ(Found(), Lines{"net 3 net/3/m-symbol.json net/3/m-0000.params"});
  EXPECT_TRUE(WarnsOnlyOf("has version folders"));
}

TEST_F(Locate, NamesAModelsOwnFolderHoweverItIsSpelt) {
  Add({"net/m-symbol.json", "net/m-0000.params", "net/code/inference.py", "net/2020/train.log"});
  for (const char* path : {"", "net", "net/", "net//", "net/.", "net/code/.."}) {
    const std::vector<LocatedModel> models = Models(path);
    ASSERT_EQ(models.size(), 1) << path;
    EXPECT_EQ(models[0].name, "net") << path;
    EXPECT_TRUE(IsOk(models[0].files)) << path;
  }
}

TEST_F(Locate, TellsVersionsFromModelsWithNumbersForNames) {
  Add({"2730/m-symbol.json", "2730/m-0000.params"});
  EXPECT_EQ(Found(), Lines{"root 2730 2730/m-symbol.json 2730/m-0000.params"});
  Add({"old/m-symbol.json", "old/m-0000.params"});
  EXPECT_EQ(Found(), (Lines{"2730 1 2730/m-symbol.json 2730/m-0000.params",
                            "old 1 old/m-symbol.json old/m-0000.params"}));
  Add({"1/m-symbol.json", "1/m-0000.params"});
  EXPECT_EQ(Found(), Lines{"root 2730 2730/m-symbol.json 2730/m-0000.params"});
  EXPECT_TRUE(WarnsOnlyOf("old/' is not used"));
}

TEST_F(Locate, TakesTheNumericallyHighestEpoch) {
  Add({"m-0-symbol.json", "m-0-0009.params", "m-0-9999.params", "m-0-10000.params"});
  EXPECT_EQ(Found(), Lines{"root 1 m-0-symbol.json m-0-10000.params"});
  Add({"m-0.params"});
  EXPECT_EQ(Found(), Lines{"root 1 m-0-symbol.json m-0-10000.params"});
  EXPECT_TRUE(WarnsOnlyOf("m-0.params' is not used"));
}

TEST_F(Locate, PairsALoneSymbolWithLoneParams) {
  Add({"deploy_v1.json", "train_iter_800000.params", "train_iter_1000000.params"});
  EXPECT_EQ(Found(), Lines{"root 1 deploy_v1.json train_iter_1000000.params"});
  Add({"finetuned.params"});
  EXPECT_TRUE(IsInvalid(Models()[0].files, {"'finetuned.params', 'train_iter_1000000.params'",
                                            "rename the right one to 'deploy_v1-0000.params'"}));
}

TEST_F(Locate, NamesSeveralCheckpointsByPrefix) {
  Add({"resnet-18-symbol.json", "resnet-18.params", "resnet-symbol.json", "resnet-0050.params",
       "more/1/a-symbol.json", "more/1/a-0000.params", "more/1/b.json", "more/1/b-0001.params"});
  EXPECT_EQ(Found(), (Lines{"a 1 more/1/a-symbol.json more/1/a-0000.params",
                            "b 1 more/1/b.json more/1/b-0001.params",
                            "resnet 1 resnet-symbol.json resnet-0050.params",
                            "resnet-18 1 resnet-18-symbol.json resnet-18.params"}));
}

TEST_F(Locate, ReportsEachHalfPresentCheckpoint) {
  Add({"a-symbol.json", "a-0000.params", "b-symbol.json", "c-0003.params"});
  EXPECT_EQ(Found(), (Lines{"a 1 a-symbol.json a-0000.params", "b 1 broken", "c 1 broken"}));
  EXPECT_TRUE(FailsWith(Models()[1].files, kNotFound, {"no weights", "'b-0000.params'"}));
  EXPECT_TRUE(FailsWith(Models()[2].files, kNotFound, {"no graph", "'c-symbol.json'"}));
}

TEST_F(Locate, LeftoversDoNotRenameAModel) {
  Add({"a/m-symbol.json", "a/m-0000.params", "a/train-symbol.json"});
  EXPECT_EQ(Found(), Lines{"a 1 a/m-symbol.json a/m-0000.params"});
  EXPECT_TRUE(WarnsOnlyOf("train-symbol.json"));
  Add({"b/m-symbol.json", "b/m-0000.params", "b/mean.params"});
  EXPECT_EQ(Found("b"), Lines{"b 1 b/m-symbol.json b/m-0000.params"});
  EXPECT_TRUE(WarnsOnlyOf("mean.params", "b"));
}

TEST_F(Locate, RefusesToGuessBetweenEquals) {
  Add({"a/m-symbol.json", "a/m-0007.params", "a/m-7.params"});
  Add({"b/m-symbol.json", "b/m.json", "b/m-0000.params"});
  EXPECT_TRUE(IsInvalid(Models()[0].files, {"m-0007.params", "'m-7.params'", "same epoch"}));
  EXPECT_TRUE(IsInvalid(Models()[1].files, {"'m-symbol.json', 'm.json'", "keep one"}));
}

TEST_F(Locate, ReportsANameClashOnceAndSparesTheRest) {
  Add({"a-symbol.json", "a-0000.params", "a/m-symbol.json", "a/m-0000.params", "b/m-symbol.json",
       "b/m-0000.params"});
  EXPECT_EQ(Found(), (Lines{"a 1 broken", "b 1 b/m-symbol.json b/m-0000.params"}));
  EXPECT_TRUE(
      IsInvalid(Models()[0].files, {"root/a-symbol.json", "root/a/m-symbol.json", "rename"}));
}

TEST_F(Locate, UsesTheFileThatIsNamed) {
  Add({"a-symbol.json", "a-0001.params", "a-0002.params", "b-symbol.json", "b-0000.params"});
  EXPECT_EQ(Found("a-symbol.json"), Lines{"a 1 a-symbol.json a-0002.params"});
  EXPECT_EQ(Found("a-0001.params"), Lines{"a 1 a-symbol.json a-0001.params"});
  Add({"lone/deploy.json", "lone/best.params"});
  EXPECT_EQ(Found("lone/deploy.json"), Lines{"deploy 1 lone/deploy.json lone/best.params"});
  EXPECT_EQ(Found("lone/best.params"), Lines{"best 1 lone/deploy.json lone/best.params"});
}

TEST_F(Locate, ANamedSymbolDoesNotTakeAnothersWeights) {
  Add({"a-symbol.json", "a-0000.params", "b-symbol.json"});
  EXPECT_TRUE(FailsWith(Models("b-symbol.json")[0].files, kNotFound, {"no weights"}));
}

TEST_F(Locate, IgnoresWhatIsKeptBesideModels) {
  Add({"net/deploy.json", "net/w.params", "net/._deploy.json", "net/._w.params", "net/LICENSE",
       ".git/m-symbol.json", "__MACOSX/net/w.params", "lost+found/x", "README.md"});
  Write("net/signature.json", R"({"inputs": [{"data_name": "data"}]})");
  Write("net/deploy-shapes.json", R"([{"name": "data", "shape": [1, 3]}])");
  Write("manifest.json", R"([{"name": "net", "nodes": 12, "op": "Convolution"}])");
  ASSERT_EQ(mkfifo(Path("net/pipe.json").c_str(), 0600), 0);
  EXPECT_EQ(Found(), Lines{"net 1 net/deploy.json net/w.params"});
  EXPECT_TRUE(Models()[0].warnings.empty());
  EXPECT_TRUE(IsInvalid(Models("net/signature.json")[0].files, {"not a model's file"}));
}

TEST_F(Locate, TakesAnyNameAndLetterCase) {
  Add({"mon modèle/M 1-Symbol.JSON", "mon modèle/M 1-0002.Params", "bad\xff\n/-symbol.json",
       "bad\xff\n/-0000.params"});
  EXPECT_EQ(Found()[1], "mon modèle 1 mon modèle/M 1-Symbol.JSON mon modèle/M 1-0002.Params");
  EXPECT_EQ(Models()[0].name, R"(bad\xff\x0a)");
  EXPECT_EQ(Models("bad\xff\n/-symbol.json")[0].name, R"(bad\xff\x0a)");
}

TEST_F(Locate, OpensThroughTheLinksOfAKubernetesVolume) {
  Add({"..2026_01_01/m-symbol.json", "..2026_01_01/m-0000.params"});
  Link("..data", "..2026_01_01");
  Link("m-symbol.json", "..data/m-symbol.json");
  Link("m-0000.params", "..data/m-0000.params");
  EXPECT_EQ(Found(), Lines{"root 1 m-symbol.json m-0000.params"});
}

TEST_F(Locate, KeepsALinksNameAndSurvivesLoops) {
  Add({".store/m-symbol.json", ".store/m-0000.params"});
  Link("current", ".store");
  Link(".store/1", ".");
  Link("again", ".");
  Link("loop", "loop");
  Link("gone", "nowhere");
  EXPECT_EQ(Found(), (Lines{"current 1 current/m-symbol.json current/m-0000.params",
                            "gone 1 broken", "loop 1 broken"}));
  EXPECT_TRUE(FailsWith(Models()[1].files, kNotFound, {"cannot read", "gone"}));
  EXPECT_EQ(Found("current"), Lines{Found()[0]});
}

TEST_F(Locate, WarnsThatAConfigIsNotRead) {
  Add({"net/config.pbtxt", "net/1/m-symbol.json", "net/1/m-0000.params"});
  EXPECT_TRUE(WarnsOnlyOf("config.pbtxt' is not read"));
  EXPECT_TRUE(WarnsOnlyOf("config.pbtxt' is not read", "net"));
}

TEST_F(Locate, FailsOnlyForAPathThatCannotBeRead) {
  Add({"README.md"});
  EXPECT_EQ(Found(), Lines{});
  EXPECT_TRUE(FailsWith(LocateModels(Path("absent")), kNotFound, {"cannot read", "absent"}));
  EXPECT_FALSE(LocateModels("").ok());
}

using LocateCorpus = CorpusTest;

TEST_F(LocateCorpus, FindsTheCheckpointsAndReportsEveryOtherFolder) {
  const std::vector<LocatedModel> models = Must(LocateModels(CorpusPath("")));
  Lines whole;
  for (const LocatedModel& model : models) {
    if (model.files.ok()) whole.push_back(model.name);
    EXPECT_EQ(access(CorpusPath(model.name).c_str(), F_OK), 0) << model.name;
  }
  EXPECT_EQ(whole, (Lines{"cifar-resnet20-v1", "cifar-resnet56-v2", "cpp-parse-test", "djl-deepfm",
                          "lenet-matlab-2016", "lffd-head", "lffd-plate-small", "mobileface-id-v1",
                          "mobileface-id-v2", "mobileface-id-v3", "mxnet2caffe-residual",
                          "sagemaker-linreg", "sagemaker-mnist-mlp"}));
  EXPECT_EQ(models.size(), 64);
}

TEST_F(Locate, GraphsOfEveryFormatAreNamedByTheirStems) {
  Add({"a.ONNX", "b.graphdef"});
  Write("c.pb", "\x0a\x85\x01\x0a\x01x");
  Write("d.json", R"({"format": "graph-model"})");
  Write("input_0.pb", "\x08\x01");
  Write("tokenizer.json", "{}");
  Write("label_map.pbtxt", "item { id: 1 }");
  EXPECT_EQ(Found(), (Lines{"a 1 a.ONNX ", "b 1 b.graphdef ", "c 1 c.pb ", "d 1 d.json "}));
  EXPECT_EQ(Models("d.json").at(0).files->format, ModelFormat::kTfjs);
}

TEST_F(Locate, TritonsDefaultFileIsTheModelAmongItsVariants) {
  Add({"bert/3/model.onnx", "bert/3/model_quantized.onnx"});
  EXPECT_EQ(Found(), Lines{"bert 3 bert/3/model.onnx "});
}

TEST_F(Locate, TestDataBesideAnOnnxModelIsNotAModel) {
  Add({"model.onnx"});
  Write("test_data_set_0/input_0.pb", "\x08\x01");
  EXPECT_EQ(Found(), Lines{"root 1 model.onnx "});
}

TEST_F(Locate, WhatMustBeConvertedIsFoundOnlyWhereNothingElseIs) {
  for (const char* file :
       {"a/1/model.savedmodel/saved_model.pb", "a/1/model.savedmodel/keras_metadata.pb",
        "b/model.h5", "c/model.h5", "c/model.onnx"}) {
    Write(file, "?");
  }
  EXPECT_EQ(Found(), (Lines{"a 1 a/1/model.savedmodel/saved_model.pb ", "b 1 b/model.h5 ",
                            "c 1 c/model.onnx "}));
}

}  // namespace
}  // namespace predictd::test
