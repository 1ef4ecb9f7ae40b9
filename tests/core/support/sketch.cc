#include "tests/core/support/sketch.h"

#include <cmath>

#include "core/runtime/constant_cache.h"
#include "core/runtime/memory_plan.h"
#include "tests/support/status.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

class FormulaSegment final : public Segment {
 public:
  explicit FormulaSegment(std::function<Value(Value)> formula) : formula_(std::move(formula)) {}

  absl::StatusOr<Graph> Lower(const Signature& signature) const override {
    GraphBuilder builder;
    builder.set_origin("layer");
    const Value y = formula_(builder.Input(0, signature.inputs[0].type));
    return std::move(builder).Finish({&y, 1});
  }

 private:
  std::function<Value(Value)> formula_;
};

}  // namespace

ops::Window SquareWindow(int64_t stride, int64_t padding, int axes, int64_t dilation) {
  return {Shape(axes, stride), Shape(axes, dilation), Shape(axes, padding), Shape(axes, padding)};
}

Value Sketch::Input(const Shape& shape) { return Input(RandomTensor(shape, seed_++)); }

Value Sketch::Input(const Tensor& tensor) {
  inputs_.push_back(tensor);
  return builder_.Input(static_cast<int>(inputs_.size()) - 1, tensor.type());
}

Value Sketch::Weight(const Shape& shape, double low, double high) {
  const uint32_t seed = seed_++;
  const Tensor drawn = RandomTensor(shape, seed, low, high);
  if (stored_ == nullptr) return builder_.Weight(drawn);
  return builder_.Weight(stored_->try_emplace({seed, Text(shape)}, drawn).first->second);
}

Value Sketch::Conv(Value x, int64_t filters, int64_t kernel, int64_t stride, int64_t groups) {
  const Shape shape = {filters, x.dim(1) / groups, kernel, kernel};
  const double bound = std::sqrt(3.0 / static_cast<double>(shape.Product(1, 4)));
  return builder_.Add(ops::Conv{SquareWindow(stride, kernel / 2), groups},
                      {x, Weight(shape, -bound, bound)});
}

Value Sketch::BatchNorm(Value x) {
  const Value scale = Apply(ops::UnaryKind::kRsqrt, Weight({x.dim(1)}, 0.5, 2));
  const Value scaled = x * AlongAxis(scale, x, 1);
  return scaled + AlongAxis(Weight({x.dim(1)}), x, 1);
}

Graph Sketch::Finish(const std::vector<Value>& outputs) {
  return Must(std::move(builder_).Finish(outputs));
}

std::string KernelNames(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) {
    if (NeedsKernel(node)) names += Text(names.empty() ? "" : " ", NameOf(node.op));
  }
  return names;
}

absl::StatusOr<std::vector<Tensor>> RunOn(const Device& device, const Graph& graph,
                                          std::span<const Tensor> inputs,
                                          const CompileOptions& options) {
  ConstantCache constants;
  PD_ASSIGN_OR_RETURN(const auto executable, device.Compile(graph, constants, options));
  const auto workspace = device.NewWorkspace();
  std::vector<Tensor> poison;
  for (const Tensor& input : inputs) {
    poison.push_back(MakeTensor(input.shape(), std::vector<double>(input.shape().elements(), NAN),
                                input.dtype()));
  }
  executable->Run(poison, *workspace).IgnoreError();
  return executable->Run(inputs, *workspace);
}

std::shared_ptr<const Model> FormulaModel(std::function<Value(Value)> formula,
                                          const ModelOptions& options) {
  Program program{.inputs = {{"x"}}, .outputs = {{"y"}}};
  program.segment = std::make_unique<FormulaSegment>(std::move(formula));
  return std::make_shared<Model>(std::move(program), options);
}

Signature SignatureOfX(const Shape& shape) { return {.inputs = {{"x", {DType::kFloat32, shape}}}}; }

}  // namespace predictd::test
