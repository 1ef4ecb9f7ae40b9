#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/runtime/model.h"

namespace predictd {

struct NamedShape {
  std::string name;
  Shape shape;
};

// A model made ready for one device and one signature. It is a cheap, immutable handle: copy it,
// use it from any number of threads, and free handles in any order. It keeps its model and plan
// alive.
class Predictor {
 public:
  // Blocks to plan, unless the model has the plan cached. Inputs may be listed in any order.
  static absl::StatusOr<Predictor> Create(std::shared_ptr<const Model> model,
                                          const std::shared_ptr<const Device>& device,
                                          Signature signature);

  // A predictor for other input shapes, with this one's device, outputs and weights. Inputs that
  // are not listed keep their shapes. This one is unchanged, whatever the result.
  absl::StatusOr<Predictor> Reshape(std::span<const NamedShape> shapes) const;

  // As `Create` and `Reshape`, but they never plan or wait: nothing comes back unless the plan is
  // cached. The blocking forms then give the plan or the error.
  static std::optional<Predictor> CreateIfPlanned(std::shared_ptr<const Model> model,
                                                  const Device& device, Signature signature);
  std::optional<Predictor> ReshapeIfPlanned(std::span<const NamedShape> shapes) const;

  // `inputs` follow `signature().inputs`, and the results follow `outputs()`. Blocks.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const;
  // Uses a workspace of its own, which costs an allocation and its page faults on every call.
  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs) const;

  const std::shared_ptr<const Model>& model() const { return model_; }
  const Device& device() const;
  // Normalised: see `Model::Normalize`.
  const Signature& signature() const;
  const std::vector<NamedType>& outputs() const;

  // Whether it plans as it runs, because the model has loops, lists or shapes that depend on its
  // data. Then only a run tells the outputs' types, and `outputs()` shows them as empty vectors.
  bool is_staged() const;

  // OK if it is proven that row i of every output is what the model gives for row i of the inputs
  // alone, with rows along axis 0; otherwise why not. Requests may be joined along axis 0 when this
  // holds for each one's predictor and for the joined one.
  const absl::Status& row_independence() const;

  // See `Executable::host_nodes`.
  std::vector<std::string> host_nodes() const;

 private:
  Predictor(std::shared_ptr<const Model> model, std::shared_ptr<const Plan> plan)
      : model_(std::move(model)), plan_(std::move(plan)) {}

  absl::StatusOr<Signature> SignatureWith(std::span<const NamedShape> shapes) const;

  std::shared_ptr<const Model> model_;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace predictd
