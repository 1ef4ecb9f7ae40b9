#include "server/repository/scan.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <utility>

#include "absl/hash/hash.h"
#include "core/base/file.h"

namespace predictd::server {
namespace {

constexpr size_t kMaxConfigBytes = size_t{1} << 20;

// Follows links, so that swapping one counts as a change. Copying tools can keep a file's size and
// mtime, but not its ctime.
std::string StampOfFile(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return Text(path, " absent\n");
  return Text(path, " ", info.st_ino, " ", info.st_size, " ", info.st_mtim.tv_sec, ".",
              info.st_mtim.tv_nsec, " ", info.st_ctim.tv_sec, ".", info.st_ctim.tv_nsec, "\n");
}

std::string StampOfVersion(const VersionSource& source) {
  const LocatedModel& located = source.located;
  const ConfigSource& config = source.config;
  std::string stamp = Text(config.stamp, "\n");
  if (!located.files.ok()) return Text(stamp, located.files.status().message());
  for (const std::string& path : located.files->AllPaths()) stamp += StampOfFile(path);
  for (const std::string& path : source.data_files) stamp += StampOfFile(path);
  if (!config.parsed.ok()) return stamp;
  for (const std::string& name : (*config.parsed)->NamedFiles()) {
    stamp += StampOfFile(located.folder + name);
  }
  return stamp;
}

absl::StatusOr<std::string> ReadConfigFile(const std::string& path) {
  PD_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxConfigBytes + 1));
  if (text.size() <= kMaxConfigBytes) return text;
  return Invalid(Quoted(path), " is larger than ", ByteSize(kMaxConfigBytes));
}

struct ParsedConfig {
  absl::StatusOr<ModelConfig> config = ModelConfig();
  std::string stamp;
};

ParsedConfig Parse(const std::string& origin, const absl::StatusOr<std::string>& text,
                   ConfigSyntax syntax) {
  if (!text.ok()) return {text.status(), std::string(text.status().message())};
  ParsedConfig parsed{ParseConfig(*text, syntax), Text(absl::Hash<std::string>()(*text))};
  if (!parsed.config.ok()) {
    parsed.config = WithContext(parsed.config.status(), origin);
    return parsed;
  }
  for (std::string& warning : parsed.config->warnings) warning = Text(origin, ": ", warning);
  return parsed;
}

// Reads each config once, so that one scan cannot see two states of it.
class Configs {
 public:
  explicit Configs(const std::map<std::string, std::string>& json) : json_(json) {}

  const ParsedConfig& Of(const std::string& name, const std::string& path) {
    const auto json = json_.find(name);
    const bool is_json = json != json_.end();
    const auto [known, is_new] = parsed_.try_emplace({is_json, is_json ? name : path});
    if (is_new && is_json) {
      known->second = Parse("the request's config", json->second, ConfigSyntax::kJson);
    } else if (is_new && !path.empty()) {
      known->second = Parse(Printable(path), ReadConfigFile(path), ConfigSyntax::kText);
    }
    return known->second;
  }

  ConfigSource For(const LocatedModel& model, const std::string& repository) {
    ParsedConfig parsed = Of(model.name, model.config_path);
    if (model.shares_folder && !json_.contains(model.name)) parsed = Shared(model, parsed);
    if (!parsed.config.ok()) return {parsed.config.status(), parsed.stamp};
    parsed.config->folder = {.repository = repository, .path = model.folder};
    return {std::make_shared<const ModelConfig>(*std::move(parsed.config)), parsed.stamp};
  }

 private:
  // Of the models in one folder, a config is for the one that it names.
  static ParsedConfig Shared(const LocatedModel& model, const ParsedConfig& parsed) {
    if (model.config_path.empty() || !parsed.config.ok() || parsed.config->name == model.name) {
      return parsed;
    }
    return {ModelConfig{.warnings = {Text(Printable(model.config_path),
                                          " is not used: several models share its folder, and it "
                                          "does not name this one")}}};
  }

  const std::map<std::string, std::string>& json_;
  std::map<std::pair<bool, std::string>, ParsedConfig> parsed_;
};

void AddVersion(ModelSource& model, LocatedModel located,
                std::vector<std::string> data_files = {}) {
  VersionSource source{std::move(located), model.config, std::move(data_files)};
  source.stamp = StampOfVersion(source);
  model.versions.emplace(source.located.version, std::move(source));
}

void AddMissingVersions(const std::string& name, ModelSource& model) {
  if (!model.config.parsed.ok()) return;
  for (const int64_t version : (*model.config.parsed)->versions.only) {
    AddVersion(model,
               {.name = name,
                .version = version,
                .files = absl::NotFoundError("version_policy asks for it, but it has no folder")});
  }
}

// Anything odd may read differently from within the folder than from the repository.
bool LiesPlainlyIn(const ModelSource& model, const std::string& folder) {
  return std::ranges::all_of(std::views::values(model.versions), [&](const VersionSource& source) {
    const LocatedModel& located = source.located;
    return located.folder == folder && located.files.ok() && located.warnings.empty() &&
           !located.shares_folder;
  });
}

}  // namespace

bool VersionSource::IsUnchanged() const { return StampOfVersion(*this) == stamp; }

bool VersionSource::KeepsItsFolder() const {
  std::error_code ignored;
  const std::filesystem::path folder =
      std::filesystem::absolute(located.folder + ".", ignored).lexically_normal().parent_path();
  return Printable(folder.filename().string()) == located.name &&
         std::filesystem::is_directory(folder, ignored);
}

absl::StatusOr<Scan> Scanner::Run(const std::map<std::string, std::string>& json_configs) {
  own_folders_.clear();
  root_stamp_ = StampOfFile(path_);
  DataFiles found;
  PD_ASSIGN_OR_RETURN(Scan scan, Read(path_, json_configs, found));
  data_files_ = std::move(found);
  for (const auto& [name, model] : scan) {
    const std::string folder = std::filesystem::path(path_) / name / "";
    if (LiesPlainlyIn(model, folder)) own_folders_[name] = folder;
  }
  return scan;
}

std::optional<ModelSource> Scanner::RunFor(
    const std::string& name, const std::map<std::string, std::string>& json_configs) const {
  const auto folder = own_folders_.find(name);
  // A new entry in the repository could be a namesake.
  if (folder == own_folders_.end() || StampOfFile(path_) != root_stamp_) return std::nullopt;
  DataFiles found;
  absl::StatusOr<Scan> scan = Read(folder->second, json_configs, found);
  if (!scan.ok() || scan->size() != 1 || !scan->contains(name)) return std::nullopt;
  ModelSource& model = scan->at(name);
  return LiesPlainlyIn(model, folder->second) ? std::optional(std::move(model)) : std::nullopt;
}

absl::StatusOr<Scan> Scanner::Read(const std::string& path,
                                   const std::map<std::string, std::string>& json_configs,
                                   DataFiles& found) const {
  Configs configs(json_configs);
  const auto choose_file = [&configs](const std::string& name, const std::string& config_path) {
    const absl::StatusOr<ModelConfig>& config = configs.Of(name, config_path).config;
    return config.ok() ? config->model_file : "";
  };
  PD_ASSIGN_OR_RETURN(std::vector<LocatedModel> located, LocateVersions(path, choose_file));
  std::error_code ignored;
  const bool is_folder = std::filesystem::is_directory(path_, ignored);

  Scan scan;
  for (LocatedModel& version : std::views::reverse(located)) {
    const auto [model, is_new] = scan.try_emplace(version.name);
    if (is_new) model->second.config = configs.For(version, is_folder ? path_ : version.folder);
    std::vector<std::string> data_files;
    if (version.files.ok() && version.files->format != ModelFormat::kMxnet) {
      const std::string graph = StampOfFile(version.files->graph_path);
      const auto known = data_files_.find(graph);
      data_files = known != data_files_.end() ? known->second : FindDataFiles(*version.files);
      found[graph] = data_files;
    }
    AddVersion(model->second, std::move(version), std::move(data_files));
  }
  for (auto& [name, model] : scan) AddMissingVersions(name, model);
  return scan;
}

}  // namespace predictd::server
