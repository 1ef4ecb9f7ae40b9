// Gradients of a model's outputs with respect to its inputs and weights. `ComputeGradients` does it
// all; a caller with a scheduler of its own runs the three steps below it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/model.h"

namespace predictd {

// What becomes of one gradient.
enum class GradientMode : uint8_t {
  kNull,   // It is not computed, and the buffer is left alone.
  kWrite,  // It replaces what the buffer holds.
  kAdd,    // It is added to what the buffer holds.
};

// "null", "write" or "add".
std::string_view ToString(GradientMode mode);
absl::StatusOr<GradientMode> ParseGradientMode(std::string_view text);

struct GradientTarget {
  std::string name;  // Of an input or a weight.
  GradientMode mode = GradientMode::kWrite;
  // Has the dtype and shape of what it is the gradient for. It is changed in place, so the caller's
  // copies of the tensor see the result. If it is absent, kWrite and kAdd set it to the gradient.
  std::optional<Tensor> buffer;
};

struct GradientQuery {
  std::vector<NamedTensor> inputs;
  // Any float tensors of the model. If empty, those that `output_gradients` names, or else the
  // model's own float outputs.
  std::vector<std::string> outputs;
  // Each is named as its output, and has its type. An output without one gets ones.
  std::vector<NamedTensor> output_gradients;
  // In place of `output_gradients`, for a single output: 1 for this class in each row, and 0 for
  // the others. The classes lie along `ClassAxis`.
  std::optional<int64_t> class_index;
  std::vector<GradientTarget> targets;
};

// The last axis, but for trailing axes of size 1 after axis 1, as in [N, classes, 1, 1]. `shape` is
// not a scalar's.
int ClassAxis(const Shape& shape);

// Fills the buffers of `query.targets`, and gives the outputs. No buffer changes if it fails.
// Blocks.
absl::StatusOr<std::vector<NamedTensor>> ComputeGradients(
    const std::shared_ptr<const Model>& model, const std::shared_ptr<const Device>& device,
    GradientQuery& query);

// A query as an ordinary run of a Predictor. It is never joined with other runs, or cut into parts.
struct GradientRun {
  Signature signature;              // Normalised.
  std::vector<NamedTensor> inputs;  // In the signature's order.
};

// The first step: checks the whole query, and makes the outputs' gradients. It lowers the model,
// but plans nothing.
absl::StatusOr<GradientRun> PrepareGradients(const Model& model, const GradientQuery& query);

// The last step. `results` are the run's, which end with a gradient for each of `targets` whose
// mode is not kNull.
absl::Status DeliverGradients(std::span<const Tensor> results, std::span<GradientTarget> targets);

}  // namespace predictd
