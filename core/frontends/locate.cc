#include "core/frontends/locate.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <string_view>

#include "absl/strings/match.h"
#include "core/frontends/file_names.h"
#include "core/frontends/locate_graphs.h"
#include "core/frontends/locate_mxnet.h"

namespace predictd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExpectedFiles =
    "PREFIX-symbol.json and PREFIX-NNNN.params (MXNet), NAME.onnx, NAME.pb (TensorFlow) or "
    "model.json (TF.js)";
constexpr std::string_view kSavedModelFolder = "model.savedmodel";
constexpr size_t kMaxListedEntries = 6;

// What one folder holds directly.
struct Folder {
  std::string path;  // Empty, or ends in a slash.
  std::string name;
  absl::Status status;
  std::vector<std::string> files;
  std::vector<std::string> subfolders;
  std::vector<LocatedModel> models;      // Named by their files' prefixes.
  std::optional<LocatedModel> doubtful;  // See `FoundGraphs`. Only if there are no `models`.

  bool Has(std::string_view file) const { return std::ranges::find(files, file) != files.end(); }
  // The file that is called `file`, be it only in another letter case, or else the empty string.
  std::string Spelling(const std::string& file) const {
    if (Has(file)) return file;
    const auto found = std::ranges::find_if(
        files, [&](const std::string& other) { return absl::EqualsIgnoreCase(other, file); });
    return found == files.end() ? "" : *found;
  }
  bool HasConfig() const { return !Spelling(kConfigFile).empty(); }
  std::string ConfigPath() const { return HasConfig() ? path + Spelling(kConfigFile) : ""; }
};

struct Search {
  bool wants_all_versions = false;
  ChooseFile choose_file;

  std::string ChosenFile(const Folder& folder) const {
    return choose_file ? choose_file(Printable(folder.name), folder.ConfigPath()) : "";
  }
};

absl::Status CannotRead(const std::string& path, const std::error_code& error) {
  return absl::ErrnoToStatus(error.value(), Text("cannot read ", Quoted(path)));
}

// Hidden entries include AppleDouble files and the `..data` links of Kubernetes volumes.
bool IsClutter(std::string_view name) {
  constexpr auto kMadeByTools = std::to_array<std::string_view>(
      {"lost+found", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN"});
  return name.starts_with('.') || std::ranges::find(kMadeByTools, name) != kMadeByTools.end();
}

// Works on the text alone, so a link keeps the name that its user knows.
std::string FolderName(const std::string& path) {
  std::error_code ignored;
  const fs::path full = (fs::absolute(path.empty() ? "." : path, ignored) / "").lexically_normal();
  const std::string name = full.parent_path().filename();
  return name.empty() ? "model" : name;
}

// Follows links. No walk goes deeper than NAME/VERSION, so a loop of them does no harm.
Folder ListFolder(const std::string& path) {
  Folder folder{.path = path.empty() || path.ends_with('/') ? path : path + '/',
                .name = FolderName(path)};
  const fs::path opened = path.empty() ? "." : path;
  std::error_code error;
  for (fs::directory_iterator entry(opened, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (IsClutter(name)) continue;
    std::error_code unreachable;
    const bool is_folder = entry->is_directory(unreachable);
    // A broken link counts as what its name suggests, and is reported when it is opened.
    if (unreachable ? entry->path().has_extension() : !is_folder) {
      folder.files.push_back(name);
    } else if (!fs::equivalent(entry->path(), opened, unreachable)) {
      folder.subfolders.push_back(name);
    }
  }
  if (error) folder.status = CannotRead(opened, error);
  std::ranges::sort(folder.files);
  std::ranges::sort(folder.subfolders);
  return folder;
}

Folder ReadFolder(const std::string& path) {
  Folder folder = ListFolder(path);
  if (!folder.status.ok()) return folder;
  folder.models = mxnet::FindCheckpoints(folder.path, folder.files);
  FoundGraphs graphs = FindGraphs(folder.path, folder.files);
  std::ranges::move(graphs.models, std::back_inserter(folder.models));
  if (folder.models.empty() && !graphs.doubtful.empty()) folder.doubtful = graphs.doubtful[0];
  return folder;
}

std::optional<LocatedModel> ModelOfFile(const std::string& file, const Folder& folder) {
  std::optional<LocatedModel> model = mxnet::FindCheckpointOf(file, folder.path, folder.files);
  return model ? model : FindGraphOf(file, folder.path, folder.files);
}

bool IsNumber(std::string_view name) {
  return name.find_first_not_of("0123456789") == std::string_view::npos;
}

std::optional<int64_t> ParseVersion(std::string_view name) {
  int64_t version = 0;
  if (!IsNumber(name) || name.starts_with('0') ||
      std::from_chars(name.data(), name.data() + name.size(), version).ec != std::errc()) {
    return std::nullopt;
  }
  return version;
}

// The paths of the version folders, the highest first.
using Versions = std::map<int64_t, std::string, std::greater<>>;

Versions VersionsOf(const Folder& folder) {
  Versions versions;
  for (const std::string& name : folder.subfolders) {
    if (const auto version = ParseVersion(name)) versions[*version] = folder.path + name;
  }
  return versions;
}

bool AnyHoldsModelFiles(const Versions& versions) {
  return std::ranges::any_of(
      versions, [](const auto& version) { return !ReadFolder(version.second).models.empty(); });
}

bool HoldsModel(const Folder& folder) {
  return !folder.models.empty() || AnyHoldsModelFiles(VersionsOf(folder));
}

absl::Status NoModelFiles(const Folder& folder) {
  if (!folder.status.ok()) return folder.status;
  std::vector<std::string> entries = folder.files;
  for (const std::string& name : folder.subfolders) entries.push_back(name + '/');
  const char* more = entries.size() > kMaxListedEntries ? " and more" : "";
  entries.resize(std::min(entries.size(), kMaxListedEntries));
  return absl::NotFoundError(
      Text(Quoted(folder.path), " holds no model: expected ", kExpectedFiles,
           folder.subfolders.empty() ? "" : ", there or in a version folder (1, 2, ...)",
           ", found ", entries.empty() ? "nothing" : CommaList(entries, Quoted), more));
}

// The models in `folder`, which is meant to hold one called `name`. If no more than one of them is
// whole, that is the one, and the rest are leftovers.
std::vector<LocatedModel> ModelsCalled(const std::string& name, const Folder& folder) {
  if (folder.doubtful) return {{.name = name, .files = folder.doubtful->files}};
  if (std::ranges::count(folder.subfolders, kSavedModelFolder) > 0 && folder.models.empty()) {
    return ModelsCalled(name, ReadFolder(Text(folder.path, kSavedModelFolder)));
  }
  if (folder.models.empty()) return {{.name = name, .files = NoModelFiles(folder)}};
  const auto is_whole = [](const LocatedModel& model) { return model.files.ok(); };
  if (std::ranges::count_if(folder.models, is_whole) > 1) return folder.models;
  std::vector<LocatedModel> models = folder.models;
  std::ranges::stable_partition(models, is_whole);
  LocatedModel chosen = models[0];
  chosen.name = name;
  for (const LocatedModel& leftover : std::span(models).subspan(1)) {
    chosen.warnings.emplace_back(leftover.files.status().message());
  }
  return {chosen};
}

void Warn(std::vector<LocatedModel>& models, const std::string& warning) {
  for (LocatedModel& model : models) model.warnings.push_back(warning);
}

void SetFolder(const Folder& folder, std::vector<LocatedModel>& models) {
  const std::string config_path = folder.ConfigPath();
  for (LocatedModel& model : models) {
    model.folder = folder.path;
    model.config_path = config_path;
  }
  // Windows' Notepad adds the extension, and its Explorer hides it.
  const std::string as_text = folder.Spelling(Text(kConfigFile, ".txt"));
  if (config_path.empty() && !as_text.empty()) {
    Warn(models, Text(Quoted(folder.path + as_text), " is not read: rename it to ", kConfigFile));
  }
}

void MarkIfShared(std::vector<LocatedModel>& models) {
  for (LocatedModel& model : models) model.shares_folder = models.size() > 1;
}

// `file` is only compared with the folder's listing, so it cannot lead out of the folder.
LocatedModel ChosenModel(const std::string& name, const Folder& folder, const std::string& file) {
  if (!folder.status.ok()) return {.name = name, .files = folder.status};
  for (const std::string& spelling : {file, file + "-symbol.json"}) {
    if (!folder.Has(spelling)) continue;
    if (auto model = ModelOfFile(spelling, folder)) {
      model->name = name;
      return *model;
    }
  }
  return {.name = name,
          .files = absl::NotFoundError(Text("default_model_filename: ", Quoted(folder.path),
                                            " has no model's file called ", Quoted(file)))};
}

// `folder` is a version's, or the model's own if it has no versions.
std::vector<LocatedModel> ModelsOfVersion(const std::string& name, const Folder& folder,
                                          const std::string& chosen_file) {
  if (!chosen_file.empty()) return {ChosenModel(name, folder, chosen_file)};
  // In Triton's layout these are the model, whatever variants lie beside them.
  for (const char* usual : {"model.onnx", "model.graphdef"}) {
    const std::string file = folder.Spelling(usual);
    if (ParseVersion(folder.name) && !file.empty()) return {ChosenModel(name, folder, file)};
  }
  std::vector<LocatedModel> models = ModelsCalled(name, folder);
  MarkIfShared(models);
  return models;
}

// NAME/VERSION/files or NAME/files.
std::vector<LocatedModel> LocateInModelFolder(const Folder& folder, const Search& search) {
  const Versions versions = VersionsOf(folder);
  const std::string chosen_file = search.ChosenFile(folder);
  if (versions.empty() || (!folder.models.empty() && !AnyHoldsModelFiles(versions))) {
    std::vector<LocatedModel> models = ModelsOfVersion(folder.name, folder, chosen_file);
    SetFolder(folder, models);
    return models;
  }

  std::vector<LocatedModel> models;
  for (const auto& [version, path] : versions) {
    const Folder inner = ReadFolder(path);
    for (LocatedModel& model : ModelsOfVersion(folder.name, inner, chosen_file)) {
      model.version = version;
      if (inner.HasConfig()) {
        model.warnings.push_back(
            Text(Quoted(inner.ConfigPath()), " is not read: move it to ", Quoted(folder.path)));
      }
      models.push_back(std::move(model));
    }
    if (!search.wants_all_versions) break;
  }
  if (!folder.models.empty()) {
    Warn(models, Text("the model files directly in ", Quoted(folder.path),
                      " are not used, since it has version folders"));
  }
  SetFolder(folder, models);
  return models;
}

// Numbered folders beside named models are models too, unless something marks them as versions.
bool IsModelFolder(const Folder& root, std::span<const Folder> children, const Search& search) {
  const bool has_named_models = std::ranges::any_of(
      children, [](const Folder& child) { return !IsNumber(child.name) && HoldsModel(child); });
  const Versions versions = VersionsOf(root);
  if (AnyHoldsModelFiles(versions)) {
    return !has_named_models || root.HasConfig() || versions.contains(1);
  }
  if (std::ranges::any_of(children, HoldsModel)) return false;
  return root.models.size() == 1 || root.doubtful || (root.models.empty() && root.HasConfig()) ||
         !search.ChosenFile(root).empty();
}

std::vector<LocatedModel> LocateInRoot(const Folder& root, const Search& search) {
  std::vector<Folder> children;
  children.reserve(root.subfolders.size());
  for (const std::string& name : root.subfolders) children.push_back(ReadFolder(root.path + name));
  if (IsModelFolder(root, children, search)) {
    std::vector<LocatedModel> models = LocateInModelFolder(root, search);
    for (const Folder& child : children) {
      if (ParseVersion(child.name) || !HoldsModel(child)) continue;
      Warn(models, Text(Quoted(child.path), " is not used: the folders beside it are versions of ",
                        Quoted(root.name), ", and its name is not a version"));
    }
    return models;
  }

  std::vector<LocatedModel> models = root.models;
  SetFolder(root, models);
  MarkIfShared(models);
  for (const Folder& child : children) {
    // Bare model files often have code or logs beside them.
    if (!root.models.empty() && child.status.ok() && !HoldsModel(child)) continue;
    std::ranges::move(LocateInModelFolder(child, search), std::back_inserter(models));
  }
  return models;
}

std::vector<LocatedModel> LocateByFile(const std::string& path) {
  const std::string file = fs::path(path).filename();
  Folder folder = ReadFolder(path.substr(0, path.size() - file.size()));
  // It is not listed if it is hidden, but its user has asked for it.
  if (!folder.Has(file)) folder.files.push_back(file);
  std::vector<LocatedModel> models = {
      ModelOfFile(file, folder)
          .value_or(LocatedModel{.name = fs::path(file).stem(),
                                 .files = Invalid(Quoted(path), " is not a model's file: expected ",
                                                  kExpectedFiles)})};
  SetFolder(folder, models);
  models[0].shares_folder = folder.models.size() > 1;
  return models;
}

// The model's own folder is above the path that was given, and so out of bounds.
std::vector<LocatedModel> LocateInVersionFolder(const Folder& folder, int64_t version,
                                                const Search& search) {
  const std::string name = FolderName(folder.path + "..");
  const std::string chosen_file =
      search.choose_file ? search.choose_file(Printable(name), folder.ConfigPath()) : "";
  std::vector<LocatedModel> models = ModelsOfVersion(name, folder, chosen_file);
  for (LocatedModel& model : models) model.version = version;
  SetFolder(folder, models);
  const std::string outer_config = Text(folder.path, "../", kConfigFile);
  if (std::error_code ignored; fs::exists(outer_config, ignored)) {
    Warn(models, Text(Quoted(outer_config), " is not read: give the model's folder as the path"));
  }
  return models;
}

std::string DescribeOrigin(const LocatedModel& model) {
  return model.files.ok() ? Quoted(model.files->graph_path)
                          : Text("a broken model (", model.files.status().message(), ")");
}

// `namesakes` has the highest version of each folder first. Models that share a name become a
// single error, since either could be the wrong one.
std::vector<LocatedModel> VersionsOfOneModel(std::vector<LocatedModel> namesakes) {
  std::vector<LocatedModel> rivals;
  for (const LocatedModel& model : namesakes) {
    const bool is_older = !rivals.empty() && rivals.back().folder == model.folder &&
                          rivals.back().version != model.version;
    if (!is_older) rivals.push_back(model);
  }
  if (rivals.size() == 1) return {namesakes.rbegin(), namesakes.rend()};
  rivals[0].files =
      Invalid(rivals.size(), " models are named ", Quoted(rivals[0].name), ": ",
              CommaList(rivals, DescribeOrigin), "; rename them, or give each a folder of its own");
  return {rivals[0]};
}

// Sorts by name and version.
std::vector<LocatedModel> WithUniqueNames(std::vector<LocatedModel> models,
                                          const std::string& fallback_name) {
  std::map<std::string, std::vector<LocatedModel>> by_name;
  for (LocatedModel& model : models) {
    model.name = Printable(model.name.empty() ? fallback_name : model.name);
    by_name[model.name].push_back(std::move(model));
  }
  std::vector<LocatedModel> unique;
  for (auto& [name, namesakes] : by_name) {
    std::ranges::move(VersionsOfOneModel(std::move(namesakes)), std::back_inserter(unique));
  }
  return unique;
}

absl::StatusOr<std::vector<LocatedModel>> Locate(const std::string& path, const Search& search) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) {
    // MXNet's own functions name a checkpoint by its prefix.
    std::error_code ignored;
    const std::string symbol = path + "-symbol.json";
    return fs::exists(symbol, ignored) ? Locate(symbol, search) : CannotRead(path, error);
  }
  if (!fs::is_directory(status)) {
    return WithUniqueNames(LocateByFile(path), FolderName(fs::path(path).parent_path()));
  }
  const Folder root = ReadFolder(path);
  PD_RETURN_IF_ERROR(root.status);
  if (const auto version = ParseVersion(root.name); version && !root.models.empty()) {
    return WithUniqueNames(LocateInVersionFolder(root, *version, search), root.name);
  }
  return WithUniqueNames(LocateInRoot(root, search), root.name);
}

}  // namespace

absl::StatusOr<std::vector<LocatedModel>> LocateModels(const std::string& path) {
  PD_ASSIGN_OR_RETURN(std::vector<LocatedModel> models, Locate(path, {}));
  for (LocatedModel& model : models) {
    if (!model.config_path.empty()) model.warnings.push_back(UnreadConfigWarning(model));
  }
  return models;
}

std::string UnreadConfigWarning(const LocatedModel& model) {
  return Text(Quoted(model.config_path), " is not read, so its settings have no effect");
}

absl::StatusOr<std::vector<LocatedModel>> LocateVersions(const std::string& path,
                                                         const ChooseFile& choose_file) {
  return Locate(path, {.wants_all_versions = true, .choose_file = choose_file});
}

std::vector<std::string> ModelFiles::AllPaths() const {
  if (is_archive) return {graph_path};
  std::vector<std::string> paths = {graph_path, weights_path, shapes_path, labels_path};
  std::erase(paths, "");
  return paths;
}

}  // namespace predictd
