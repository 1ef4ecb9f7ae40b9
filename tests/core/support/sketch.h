// Small graphs and models for tests.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/graph/formulas.h"
#include "core/runtime/model.h"

namespace predictd::test {

// The same number along each of `axes` spatial axes.
ops::Window SquareWindow(int64_t stride, int64_t padding, int axes = 2, int64_t dilation = 1);

// By seed and shape.
using StoredWeights = std::map<std::pair<uint32_t, std::string>, Tensor>;

// A graph being drawn, with seeded random inputs and weights. Sketches that borrow the same
// `stored` share their weights, as the graphs of one model do.
class Sketch {
 public:
  explicit Sketch(uint32_t seed = 1, StoredWeights* stored = nullptr)
      : seed_(seed), stored_(stored) {}

  Value Input(const Shape& shape);
  Value Input(const Tensor& tensor);
  Value Weight(const Shape& shape, double low = -1, double high = 1);

  // Keeps the size of a 2-D image if `stride` is 1. The weights are scaled to keep its magnitude
  // too.
  Value Conv(Value x, int64_t filters, int64_t kernel, int64_t stride = 1, int64_t groups = 1);
  Value BatchNorm(Value x);

  Graph Finish(const std::vector<Value>& outputs);
  const std::vector<Tensor>& inputs() const { return inputs_; }

 private:
  GraphBuilder builder_;
  std::vector<Tensor> inputs_;
  uint32_t seed_;
  StoredWeights* stored_;
};

// The names of the ops that would run, such as "Conv FromBlocks".
std::string KernelNames(const Graph& graph);

// Compiles `graph` and runs it twice in one workspace. The first run is on NaN, and leaves it there
// for anything that reads what it did not write. On a GPU the second is captured.
absl::StatusOr<std::vector<Tensor>> RunOn(const Device& device, const Graph& graph,
                                          std::span<const Tensor> inputs,
                                          const CompileOptions& options = {});

// A model whose output "y" is `formula` of its float32 input "x".
std::shared_ptr<const Model> FormulaModel(std::function<Value(Value)> formula,
                                          const ModelOptions& options = {});
Signature SignatureOfX(const Shape& shape);

}  // namespace predictd::test
