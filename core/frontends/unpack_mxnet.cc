#include "core/frontends/unpack_mxnet.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "core/frontends/file_names.h"
#include "core/frontends/locate_mxnet.h"
#include "core/frontends/mxnet/archive.h"
#include "core/frontends/mxnet/companions.h"
#include "core/frontends/mxnet/file_kinds.h"

namespace predictd::mxnet {
namespace {

namespace fs = std::filesystem;

// Weights hardly compress, so a real model stays far below the sum of these.
constexpr size_t kFreeBytes = size_t{256} << 20;
constexpr size_t kMaxExpansion = 20;
constexpr size_t kMaxKeptMembers = 1000;
constexpr size_t kMaxListedMembers = 6;

using Contents = std::map<std::string, std::string>;

bool IsOfUse(const std::string& name) {
  return !name.starts_with('.') &&
         (absl::EqualsIgnoreCase(name, kLabelsFile) || absl::EndsWithIgnoreCase(name, ".json") ||
          absl::EndsWithIgnoreCase(name, ".params") || name == kNestedArchiveName);
}

// Gathers the members that may belong to a model. A nested archive counts as a folder.
class Gatherer {
 public:
  explicit Gatherer(size_t archive_bytes) : limit_(kFreeBytes + kMaxExpansion * archive_bytes) {}

  absl::Status Gather(std::string_view archive, const std::string& folder = "") {
    return ReadArchive(
        archive, [this](size_t bytes) { return Spend(bytes); },
        [&](const ArchiveMember& member) { return Add(member, folder); });
  }

  Contents& contents() { return contents_; }

  absl::Status NoModel() const {
    return absl::NotFoundError(Text(
        "the archive holds no MXNet model: expected PREFIX-symbol.json and PREFIX-NNNN.params, ",
        "found ", listed_.empty() ? "nothing" : CommaList(listed_, Quoted),
        listed_.size() == kMaxListedMembers ? ", ..." : ""));
  }

 private:
  absl::Status Spend(size_t bytes) {
    if (bytes > limit_ - spent_) {
      return absl::ResourceExhaustedError(Text("the archive unpacks to more than the limit of ",
                                               ByteSize(limit_),
                                               "; if it is a real model, unpack it yourself"));
    }
    spent_ += bytes;
    return absl::OkStatus();
  }

  absl::Status Add(const ArchiveMember& member, const std::string& folder) {
    const fs::path relative = fs::path(member.path).relative_path().lexically_normal();
    if (!relative.empty() && *relative.begin() == "..") {
      return Invalid("member ", Quoted(member.path), " lies outside the archive; pack the model ",
                     "again from inside its folder");
    }
    const std::string path = folder + relative.string();
    if (listed_.size() < kMaxListedMembers) listed_.push_back(path);
    if (!IsOfUse(relative.filename())) return absl::OkStatus();
    if (member.is_link) {
      return Invalid("member ", Quoted(path), " is a link; pack the file itself, as `tar -h` does");
    }
    if (contents_.size() >= kMaxKeptMembers) {
      return absl::ResourceExhaustedError(Text("the archive has more than the limit of ",
                                               kMaxKeptMembers,
                                               " JSON and params files; unpack it yourself"));
    }
    absl::StatusOr<std::string> bytes = member.read();
    if (!bytes.ok()) return WithContext(bytes.status(), Printable(path));
    if (relative.filename() != kNestedArchiveName) {
      contents_[path] = *std::move(bytes);  // As when unpacking, the last of one name counts.
      return absl::OkStatus();
    }
    if (!folder.empty() || !IsArchive(*bytes)) return absl::OkStatus();
    return WithContext(Gather(*bytes, path + '/'), Printable(path));
  }

  const size_t limit_;
  size_t spent_ = 0;
  Contents contents_;
  std::vector<std::string> listed_;
};

Manifest ManifestOf(const std::string& folder, const Contents& contents) {
  for (const std::string& wanted : {folder + "MAR-INF/MANIFEST.json", folder + "MANIFEST.json"}) {
    for (const auto& [path, bytes] : contents) {
      if (absl::EqualsIgnoreCase(path, wanted)) return ParseManifest(bytes);
    }
  }
  return {};
}

// A manifest's names are only ever looked for among `files`.
std::vector<LocatedModel> ModelsIn(const std::string& folder, std::span<const std::string> files,
                                   const Contents& contents) {
  const Listing listing{folder, files, [&](const std::string& name, size_t bytes) {
                          return contents.at(folder + name).substr(0, bytes);
                        }};
  const Manifest manifest = ManifestOf(folder, contents);
  std::optional<LocatedModel> named = FindCheckpointOf(manifest.params, listing);
  if (!named) return FindCheckpoints(listing);
  if (named->files.ok() && std::ranges::count(files, manifest.signature) > 0) {
    named->files->shapes_path = folder + manifest.signature;
  }
  return {*std::move(named)};
}

std::vector<LocatedModel> ModelsIn(const Contents& contents) {
  std::map<std::string, std::vector<std::string>> folders;
  for (const auto& [path, bytes] : contents) {
    const size_t name = path.rfind('/') + 1;
    folders[path.substr(0, name)].push_back(path.substr(name));
  }
  std::vector<LocatedModel> models;
  for (const auto& [folder, files] : folders) {
    std::ranges::move(ModelsIn(folder, files, contents), std::back_inserter(models));
  }
  return models;
}

// The whole checkpoint nearest the top. Those further down are snapshots from training.
absl::StatusOr<LocatedModel> Choose(std::vector<LocatedModel> models) {
  absl::Status first_problem = models[0].files.status();
  std::erase_if(models, [](const LocatedModel& model) { return !model.files.ok(); });
  if (models.empty()) return first_problem;
  const auto depth = [](const LocatedModel& model) {
    return std::ranges::count(model.files->graph_path, '/');
  };
  std::ranges::stable_sort(models, {}, depth);
  if (models.size() > 1 && depth(models[0]) == depth(models[1])) {
    return Invalid("the archive holds several models, such as ",
                   Quoted(models[0].files->graph_path), " and ",
                   Quoted(models[1].files->graph_path), "; unpack it, and each is served");
  }
  return models[0];
}

}  // namespace

absl::StatusOr<UnpackedModel> Unpack(std::string_view archive) {
  if (!IsArchive(archive)) {
    PD_RETURN_IF_ERROR(RefuseForeignFile(archive));
    return Invalid("expected a zip or tar.gz archive, found a file that starts with ",
                   Quoted(archive.substr(0, 16)));
  }
  Gatherer gatherer(archive.size());
  PD_RETURN_IF_ERROR(gatherer.Gather(archive));
  std::vector<LocatedModel> models = ModelsIn(gatherer.contents());
  if (models.empty()) return gatherer.NoModel();
  PD_ASSIGN_OR_RETURN(LocatedModel model, Choose(std::move(models)));
  return UnpackedModel{.files = *std::move(model.files),
                       .contents = std::move(gatherer.contents()),
                       .warnings = std::move(model.warnings)};
}

}  // namespace predictd::mxnet
