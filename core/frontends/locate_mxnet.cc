#include "core/frontends/locate_mxnet.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/file.h"
#include "core/frontends/file_names.h"
#include "core/frontends/mxnet/archive.h"
#include "core/frontends/mxnet/file_kinds.h"

namespace predictd::mxnet {
namespace {

constexpr size_t kSniffedBytes = 4096;
constexpr size_t kSniffedArchiveBytes = 1 << 18;

constexpr const char* kSignatureFile = "signature.json";
constexpr const char* kShapesSuffix = "-shapes.json";

struct ParamsFile {
  std::string name;
  std::string epoch;  // Digits without leading zeros, since it may be of any length; or empty.
};

// The files that share a prefix.
struct Family {
  std::vector<std::string> symbols;
  std::vector<ParamsFile> params;  // The highest epoch first.
  // Whether a file is named as MXNet names a checkpoint's, so that its other half is missed.
  bool is_conventional = false;

  bool IsWhole() const { return !symbols.empty() && !params.empty(); }
  const std::string& AnyFile() const { return symbols.empty() ? params[0].name : symbols[0]; }
};

using Families = std::map<std::string, Family>;

std::optional<std::string> WithoutSuffix(const std::string& name, absl::string_view suffix) {
  if (!absl::EndsWithIgnoreCase(name, suffix)) return std::nullopt;
  return name.substr(0, name.size() - suffix.size());
}

// Tells a graph under any name from the signatures, shapes and manifests that are kept beside it.
bool BeginsLikeSymbol(std::string start) {
  std::erase_if(start, absl::ascii_isspace);
  std::erase(start, '\0');  // So that a graph in UTF-16 is found, and refused as that.
  return absl::StrContains(start, R"("arg_nodes":[)") ||
         (absl::StrContains(start, R"("nodes":[{)") && absl::StrContains(start, R"("op":)"));
}

void AddIfSymbol(const Listing& listing, const std::string& file, Families& families) {
  if (const std::optional<std::string> prefix = WithoutSuffix(file, "-symbol.json")) {
    families[*prefix].symbols.push_back(file);
    families[*prefix].is_conventional = true;
    return;
  }
  const std::optional<std::string> stem = WithoutSuffix(file, ".json");
  if (stem && BeginsLikeSymbol(listing.read_start(file, kSniffedBytes))) {
    families[WithoutSuffix(*stem, "_symbol").value_or(*stem)].symbols.push_back(file);
  }
}

// Call it once the symbols are in: beside resnet-18-symbol.json, resnet-18.params has no epoch.
void AddIfParams(const std::string& file, Families& families) {
  const std::optional<std::string> stem = WithoutSuffix(file, ".params");
  if (!stem) return;
  const size_t separator = stem->find_last_not_of("0123456789");
  const bool ends_in_number = separator != std::string::npos && separator + 1 < stem->size() &&
                              ((*stem)[separator] == '-' || (*stem)[separator] == '_');
  const auto namesake = families.find(*stem);
  if (!ends_in_number || (namesake != families.end() && !namesake->second.symbols.empty())) {
    families[*stem].params.push_back({.name = file});
    return;
  }
  const size_t first_digit =
      std::min(stem->find_first_not_of('0', separator + 1), stem->size() - 1);
  Family& family = families[stem->substr(0, separator)];
  family.params.push_back({.name = file, .epoch = stem->substr(first_digit)});
  family.is_conventional |= (*stem)[separator] == '-';
}

Families GroupByPrefix(const Listing& listing) {
  Families families;
  for (const std::string& file : listing.files) AddIfSymbol(listing, file, families);
  for (const std::string& file : listing.files) AddIfParams(file, families);
  for (auto& [prefix, family] : families) {
    std::ranges::stable_sort(family.params, [](const ParamsFile& a, const ParamsFile& b) {
      return a.epoch.size() != b.epoch.size() ? a.epoch.size() > b.epoch.size() : a.epoch > b.epoch;
    });
  }
  return families;
}

std::vector<std::string> AllSymbols(const Families& families) {
  std::vector<std::string> symbols;
  for (const auto& [prefix, family] : families) {
    symbols.insert(symbols.end(), family.symbols.begin(), family.symbols.end());
  }
  return symbols;
}

std::vector<const Family*> FamiliesWithoutSymbol(const Families& families) {
  std::vector<const Family*> found;
  for (const auto& [prefix, family] : families) {
    if (family.symbols.empty()) found.push_back(&family);
  }
  return found;
}

LocatedModel Broken(const std::string& prefix, absl::Status status) {
  return {.name = prefix, .files = std::move(status)};
}

// For a `file` without its other half. If it is not what its name says, that matters more.
absl::Status HalfPresent(const Listing& listing, const std::string& file,
                         const std::string& problem) {
  const std::string start = listing.read_start(file, kSniffedBytes);
  if (!start.empty()) {
    PD_RETURN_IF_ERROR(WithContext(RefuseForeignFile(start), Printable(listing.folder + file)));
  }
  return absl::NotFoundError(Text(Quoted(listing.folder + file), " ", problem));
}

absl::Status NoWeights(const Listing& listing, const std::string& symbol,
                       const std::string& prefix) {
  return HalfPresent(listing, symbol,
                     Text("has no weights: put ", Quoted(prefix + "-0000.params"),
                          ", or any other epoch, beside it"));
}

absl::Status NoGraph(const Listing& listing, const std::string& params, const std::string& prefix) {
  return HalfPresent(
      listing, params,
      Text("has no graph: put ", Quoted(prefix + "-symbol.json"),
           " beside it. If Gluon's `save_parameters` wrote it, the graph is only in the Python ",
           "class: load the file into that class, hybridize it, run it once and call `export`"));
}

// The path of the file that is called `name` in any letter case, or nothing.
std::string PathIfListed(const Listing& listing, const std::string& name) {
  const auto found = std::ranges::find_if(
      listing.files, [&](const std::string& file) { return absl::EqualsIgnoreCase(file, name); });
  return found == listing.files.end() ? "" : listing.folder + *found;
}

std::string FindShapes(const Listing& listing, const std::string& prefix) {
  for (const std::string& name : {prefix + kShapesSuffix, std::string(kSignatureFile)}) {
    if (std::string path = PathIfListed(listing, name); !path.empty()) return path;
  }
  // SageMaker writes model-shapes.json whatever the checkpoint is called.
  std::vector<std::string> unclaimed;
  for (const std::string& file : listing.files) {
    const std::optional<std::string> owner = WithoutSuffix(file, kShapesSuffix);
    if (owner && PathIfListed(listing, *owner + "-symbol.json").empty()) unclaimed.push_back(file);
  }
  return unclaimed.size() == 1 ? listing.folder + unclaimed[0] : "";
}

LocatedModel Pair(const Listing& listing, const std::string& prefix, const Family& family) {
  const std::string& folder = listing.folder;
  if (family.params.empty()) {
    return {.name = prefix,
            .files = NoWeights(listing, family.symbols[0], prefix),
            .lone_graph_path = folder + family.symbols[0]};
  }
  const ParamsFile& params = family.params[0];
  if (family.symbols.empty()) {
    return Broken(prefix, NoGraph(listing, params.name, prefix));
  }
  if (family.symbols.size() > 1) {
    return Broken(prefix, Invalid(Quoted(folder + params.name), " could belong to any of ",
                                  CommaList(family.symbols, Quoted),
                                  ": keep one, or give the path of the one to use"));
  }
  if (family.params.size() > 1 && family.params[1].epoch == params.epoch) {
    return Broken(prefix,
                  Invalid(Quoted(folder + params.name), " and ", Quoted(family.params[1].name),
                          " are the same epoch: keep one, or give the path of the one to use"));
  }
  LocatedModel model{.name = prefix,
                     .files = ModelFiles{.graph_path = folder + family.symbols[0],
                                         .weights_path = folder + params.name,
                                         .shapes_path = FindShapes(listing, prefix),
                                         .labels_path = PathIfListed(listing, kLabelsFile)}};
  if (!params.epoch.empty() && family.params.back().epoch.empty()) {
    model.warnings.push_back(Text(Quoted(folder + family.params.back().name),
                                  " is not used: it has no epoch, and ", Quoted(params.name),
                                  " has"));
  }
  return model;
}

// For a symbol that no params file is named after: it takes those that no other symbol claims.
LocatedModel PairByElimination(const Listing& listing, const std::string& prefix,
                               const std::string& symbol, const Families& families) {
  const std::vector<const Family*> spare = FamiliesWithoutSymbol(families);
  if (spare.size() > 1) {
    const auto newest = [](const Family* family) { return Quoted(family->params[0].name); };
    return Broken(prefix,
                  Invalid("the weights of ", Quoted(listing.folder + symbol), " could be any of ",
                          CommaList(spare, newest), ": rename the right one to ",
                          Quoted(prefix + "-0000.params"), ", or give its path"));
  }
  Family family{.symbols = {symbol}};
  if (!spare.empty()) family.params = spare[0]->params;
  return Pair(listing, prefix, family);
}

Listing OnDisk(const std::string& folder, std::span<const std::string> files) {
  return {folder, files, [folder](const std::string& file, size_t bytes) {
            return ReadFile(folder + file, bytes).value_or("");
          }};
}

std::optional<LocatedModel> AsArchive(const std::string& folder, const std::string& file) {
  std::optional<std::string> stem;
  if (file == kNestedArchiveName) stem = file;
  for (const char* extension : {".tar.gz", ".tgz", ".tar", ".mar", ".model", ".zip"}) {
    if (!stem) stem = WithoutSuffix(file, extension);
  }
  if (!stem) return std::nullopt;
  const std::string path = folder + file;
  return LocatedModel{
      .name = *stem,
      .files = ModelFiles{.graph_path = path, .weights_path = path, .is_archive = true}};
}

// At the top of an archive, or one folder down.
bool IsModelMember(std::string_view path) {
  if (path.starts_with("./")) path.remove_prefix(2);
  const auto ends_in = [&](const char* ending) {
    return absl::EndsWithIgnoreCase({path.data(), path.size()}, ending);
  };
  return std::ranges::count(path, '/') <= 1 &&
         (ends_in(".params") || ends_in("-symbol.json") || path.ends_with("MANIFEST.json") ||
          path == kNestedArchiveName);
}

// Tells a model from the archives of code and data that are kept beside models.
bool IsModelArchive(const Listing& listing, const std::string& file) {
  return absl::EndsWithIgnoreCase(file, ".mar") || absl::EqualsIgnoreCase(file, "model.tar.gz") ||
         AnyEarlyMember(listing.read_start(file, kSniffedArchiveBytes), IsModelMember);
}

}  // namespace

std::vector<LocatedModel> FindCheckpoints(const Listing& listing) {
  const Families families = GroupByPrefix(listing);
  if (AllSymbols(families).size() == 1) {
    for (const auto& [prefix, family] : families) {
      if (family.params.empty()) {
        return {PairByElimination(listing, prefix, family.symbols[0], families)};
      }
    }
  }
  const bool any_is_whole =
      std::ranges::any_of(families, [](const auto& entry) { return entry.second.IsWhole(); });
  std::vector<LocatedModel> models;
  std::vector<std::string> strays;
  for (const auto& [prefix, family] : families) {
    if (family.IsWhole() || family.is_conventional || !any_is_whole) {
      models.push_back(Pair(listing, prefix, family));
    } else {
      strays.push_back(Text(Quoted(listing.folder + family.AnyFile()),
                            " is not used: no other file has its prefix"));
    }
  }
  for (LocatedModel& model : models) {
    model.warnings.insert(model.warnings.end(), strays.begin(), strays.end());
  }
  return models;
}

std::optional<LocatedModel> FindCheckpointOf(const std::string& file, const Listing& listing) {
  const Families families = GroupByPrefix(listing);
  for (const auto& [prefix, family] : families) {
    if (std::ranges::find(family.symbols, file) != family.symbols.end()) {
      if (family.params.empty()) return PairByElimination(listing, prefix, file, families);
      return Pair(listing, prefix, {.symbols = {file}, .params = family.params});
    }
    const auto params = std::ranges::find(family.params, file, &ParamsFile::name);
    if (params == family.params.end()) continue;
    if (!family.symbols.empty()) {
      return Pair(listing, prefix, {.symbols = family.symbols, .params = {*params}});
    }
    return Pair(listing, prefix, {.symbols = AllSymbols(families), .params = {*params}});
  }
  return std::nullopt;
}

std::vector<LocatedModel> FindCheckpoints(const std::string& folder,
                                          std::span<const std::string> files) {
  const Listing listing = OnDisk(folder, files);
  std::vector<LocatedModel> models = FindCheckpoints(listing);
  const bool is_unpacked =
      std::ranges::any_of(models, [](const LocatedModel& model) { return model.files.ok(); });
  for (const std::string& file : files) {
    std::optional<LocatedModel> archive = AsArchive(folder, file);
    if (!archive || !IsModelArchive(listing, file)) continue;
    if (!is_unpacked) {
      models.push_back(*std::move(archive));
      continue;
    }
    // Most likely it is where the checkpoint came from.
    for (LocatedModel& model : models) {
      model.warnings.push_back(Text(Quoted(folder + file), " is not used, since a checkpoint ",
                                    "stands beside it; to serve it, give it a folder of its own"));
    }
  }
  return models;
}

std::optional<LocatedModel> FindCheckpointOf(const std::string& file, const std::string& folder,
                                             std::span<const std::string> files) {
  std::optional<LocatedModel> archive = AsArchive(folder, file);
  return archive ? archive : FindCheckpointOf(file, OnDisk(folder, files));
}

}  // namespace predictd::mxnet
