#include "core/runtime/recorder.h"

namespace predictd {
namespace {

class RecordedExecutable final : public Executable {
 public:
  RecordedExecutable(std::unique_ptr<const Executable> real, std::shared_ptr<Recording> recording)
      : real_(std::move(real)), recording_(std::move(recording)) {}

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const override {
    if (!recording_->inputs) recording_->inputs.emplace(inputs.begin(), inputs.end());
    return real_->Run(inputs, workspace);
  }

  Footprint footprint() const override { return real_->footprint(); }

 private:
  std::unique_ptr<const Executable> real_;
  std::shared_ptr<Recording> recording_;
};

class Recorder final : public Device {
 public:
  Recorder(const Device& real, Recordings& recordings) : real_(real), recordings_(recordings) {}

  std::string name() const override { return real_.name(); }

  absl::StatusOr<std::unique_ptr<const Executable>> Compile(
      Graph graph, ConstantCache& constants, const CompileOptions& options) const override {
    recordings_.push_back(std::make_shared<Recording>(Recording{graph}));
    PD_ASSIGN_OR_RETURN(auto executable, real_.Compile(std::move(graph), constants, options));
    return std::make_unique<RecordedExecutable>(std::move(executable), recordings_.back());
  }

  std::unique_ptr<Workspace> NewWorkspace() const override { return real_.NewWorkspace(); }

 private:
  const Device& real_;
  Recordings& recordings_;
};

}  // namespace

std::shared_ptr<const Device> NewRecorder(const Device& device, Recordings& recordings) {
  return std::make_shared<Recorder>(device, recordings);
}

}  // namespace predictd
