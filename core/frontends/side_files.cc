#include "core/frontends/side_files.h"

#include <algorithm>
#include <iterator>

#include "core/base/labels.h"
#include "core/frontends/mxnet/companions.h"

namespace predictd {
namespace {

absl::Status AddLabels(const std::string& path, std::string_view text, Program& program) {
  PD_ASSIGN_OR_RETURN(program.labels, ParseLabels(text));
  std::vector<LabelledOutput> outputs;
  outputs.reserve(program.outputs.size());
  for (const TensorSpec& output : program.outputs) outputs.push_back({output.name, output.shape});
  std::ranges::move(DoubtsAboutLabels(path, program.labels, outputs),
                    std::back_inserter(program.warnings));
  return absl::OkStatus();
}

}  // namespace

void AddSideFiles(const ModelFiles& files, const mxnet::FileReader& read, Program& program) {
  for (const auto& [path, add] : {std::pair(files.shapes_path, &mxnet::AddInputShapes),
                                  std::pair(files.labels_path, &AddLabels)}) {
    if (path.empty()) continue;
    const absl::StatusOr<std::string> bytes = read(path);
    const absl::Status status = bytes.ok() ? add(path, *bytes, program) : bytes.status();
    if (status.ok()) continue;
    program.warnings.push_back(Text(Quoted(path), " is not used: ", status.message()));
  }
}

}  // namespace predictd
