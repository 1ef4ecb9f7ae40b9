#include "core/frontends/locate_graphs.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/file.h"
#include "core/frontends/file_names.h"

namespace predictd {
namespace {

constexpr size_t kSniffedBytes = 4096;
constexpr size_t kSniffedBytesIfChosen = 1 << 20;  // A long signature may come first.

enum class Likelihood : uint8_t { kOther, kDoubtful, kModel };

std::string ExtensionOf(const std::string& file) {
  return absl::AsciiStrToLower(std::filesystem::path(file).extension().string());
}

std::optional<ModelFormat> FormatByName(const std::string& file) {
  if (absl::EqualsIgnoreCase(file, kConfigFile)) return std::nullopt;
  const std::string extension = ExtensionOf(file);
  if (extension == ".onnx") return ModelFormat::kOnnx;
  if (extension == ".json") return ModelFormat::kTfjs;
  for (const char* known : {".pb", ".graphdef", ".pbtxt", ".h5", ".hdf5", ".keras"}) {
    if (extension == known) return ModelFormat::kGraphDef;
  }
  return std::nullopt;
}

// Field 1, a node, whose own first field is its name.
bool BeginsLikeGraphDef(std::string_view start) {
  constexpr char kFirstField = 0x0a;
  if (!start.starts_with(kFirstField)) return false;
  const auto* last_of_length =
      std::find_if(start.begin() + 1, start.end(), [](char byte) { return (byte & 0x80) == 0; });
  return start.end() - last_of_length > 1 && last_of_length[1] == kFirstField;
}

bool BeginsLikeTfjs(const std::string& start) {
  return std::ranges::any_of(
      std::array{R"("modelTopology")", R"("weightsManifest")", R"("graph-model")"},
      [&](const char* key) { return absl::StrContains(start, key); });
}

// Tensors, signatures, label maps and tokenizers are kept beside models under the same extensions.
Likelihood Sniff(const std::string& folder, const std::string& file) {
  const std::string extension = ExtensionOf(file);
  if (extension == ".onnx" || extension == ".graphdef") return Likelihood::kModel;
  if (file == "saved_model.pb") return Likelihood::kDoubtful;
  const std::string start = ReadFile(folder + file, kSniffedBytes).value_or("");
  if (extension == ".json") {
    if (BeginsLikeTfjs(start)) return Likelihood::kModel;
    return absl::EqualsIgnoreCase(file, "model.json") ? Likelihood::kDoubtful : Likelihood::kOther;
  }
  if (extension == ".pb") {
    if (BeginsLikeGraphDef(start)) return Likelihood::kModel;
    constexpr char kNumberInFirstField = 0x08;  // As in ONNX's test tensors.
    return start.starts_with(kNumberInFirstField) ? Likelihood::kOther : Likelihood::kDoubtful;
  }
  const bool is_other_text = extension == ".pbtxt" && !absl::StrContains(start, "node {");
  return is_other_text ? Likelihood::kOther : Likelihood::kDoubtful;
}

LocatedModel ModelOf(const std::string& file, const std::string& folder,
                     std::span<const std::string> files) {
  ModelFiles found{.format = *FormatByName(file), .graph_path = folder + file};
  for (const std::string& other : files) {
    if (absl::EqualsIgnoreCase(other, kLabelsFile)) found.labels_path = folder + other;
  }
  return LocatedModel{.name = std::filesystem::path(file).stem(), .files = std::move(found)};
}

}  // namespace

std::optional<LocatedModel> FindGraphOf(const std::string& file, const std::string& folder,
                                        std::span<const std::string> files) {
  const std::optional<ModelFormat> format = FormatByName(file);
  if (!format) return std::nullopt;
  if (format == ModelFormat::kTfjs && Sniff(folder, file) == Likelihood::kOther &&
      !BeginsLikeTfjs(ReadFile(folder + file, kSniffedBytesIfChosen).value_or(""))) {
    return std::nullopt;
  }
  return ModelOf(file, folder, files);
}

FoundGraphs FindGraphs(const std::string& folder, std::span<const std::string> files) {
  FoundGraphs found;
  for (const std::string& file : files) {
    const Likelihood likelihood = FormatByName(file) ? Sniff(folder, file) : Likelihood::kOther;
    if (likelihood == Likelihood::kOther) continue;
    auto& models = likelihood == Likelihood::kModel ? found.models : found.doubtful;
    // A SavedModel has other .pb files beside its own.
    models.insert(file == "saved_model.pb" ? models.begin() : models.end(),
                  ModelOf(file, folder, files));
  }
  return found;
}

}  // namespace predictd
