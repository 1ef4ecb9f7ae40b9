#include "core/frontends/mxnet/metadata.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/frontends/mxnet/dtypes.h"

namespace predictd::mxnet {
namespace {

static_assert(kOpen == TensorSpec::kAnySize);

template <typename T>
std::vector<T> OfInputs(const Step& step, const std::vector<T>& of_tensors) {
  std::vector<T> picked;
  picked.reserve(step.inputs.size());
  for (const TensorId input : step.inputs) picked.push_back(of_tensors[input]);
  return picked;
}

// What takes the place of an open size, on even axes and on odd ones.
using StandIns = std::array<int64_t, 2>;

// The step's output shapes, or nothing if it cannot be lowered.
std::vector<Shape> TryLowering(const Step& step, PartialShapes shapes,
                               std::span<const DType> dtypes, StandIns stand_ins) {
  GraphBuilder builder;
  std::vector<Value> inputs;
  for (int slot = 0; slot < shapes.size(); ++slot) {
    Shape shape = shapes[slot].value_or(Shape());
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kOpen) shape[axis] = stand_ins[axis % 2];
    }
    inputs.push_back(builder.Input(slot, {WorkingType(dtypes[slot]), std::move(shape)}));
  }
  if (!builder.ok()) return {};
  const Results results = step.layer.lower(Call(builder, *step.op, inputs));
  std::vector<Shape> outputs;
  for (int output = 0; builder.ok() && output < step.layer.output_count; ++output) {
    outputs.push_back(results[output].shape());
  }
  return outputs;
}

// Spares operators a second shape rule: a size that comes out the same for very different inputs
// does not depend on them. The stand-ins have many divisors, so that splits take them.
std::vector<PartialShape> ShapesByTrial(const Step& step, PartialShapes shapes,
                                        std::span<const DType> dtypes) {
  const auto has_rank = [](const PartialShape& shape) { return shape.has_value(); };
  constexpr int kMaxOutputs = 1024;
  const bool is_cheap =
      step.op->category != Category::kControlFlow && step.layer.output_count <= kMaxOutputs;
  if (!is_cheap || !std::ranges::all_of(shapes, has_rank)) return {};
  const bool is_exact = std::ranges::all_of(shapes, IsComplete);
  const std::vector<Shape> large = TryLowering(step, shapes, dtypes, {840, 840});
  std::vector<PartialShape> outputs(large.begin(), large.end());
  if (is_exact || large.empty()) return outputs;
  constexpr StandIns kOthers[] = {{48, 48}, {1, 1}, {24, 840}, {840, 24}};
  for (const StandIns& stand_ins : kOthers) {
    const std::vector<Shape> other = TryLowering(step, shapes, dtypes, stand_ins);
    if (other.empty() && stand_ins == kOthers[0]) return {};  // One trial alone shows nothing.
    for (size_t i = 0; i < other.size(); ++i) {
      PartialShape& shape = outputs[i];
      if (other[i].rank() != large[i].rank()) shape.reset();
      for (int axis = 0; shape && axis < shape->rank(); ++axis) {
        if (other[i][axis] != large[i][axis] || large[i][axis] == 0) (*shape)[axis] = kOpen;
      }
    }
  }
  return outputs;
}

// A request may overrule `__shape__`, so only the weights are certain.
std::vector<PartialShape> ShapesOf(const Weights& weights) {
  std::vector<PartialShape> shapes(weights.size());
  for (size_t id = 0; id < weights.size(); ++id) {
    if (weights[id]) shapes[id] = weights[id]->tensor.shape();
  }
  return shapes;
}

// Hints multiply sizes as lowering does, so they may only be given shapes that a tensor could have.
bool IsPossible(const PartialShape& hint) {
  if (!hint) return false;
  Shape least = *hint;
  std::ranges::replace(least, kOpen, 1);
  return Validate(least).ok();
}

// A shape for each tensor that suits its consumers.
std::vector<PartialShape> WantedShapes(const Network& network,
                                       const std::vector<PartialShape>& certain) {
  std::vector<PartialShape> shapes(network.tensor_count());
  for (const Step& step : std::views::reverse(network.steps)) {
    const ShapeHints& hints = step.layer.hints;
    if (!hints.input && !hints.each_input) continue;
    const PartialShape& output = shapes[step.first_output];
    const std::vector<PartialShape> inputs = OfInputs(step, certain);
    const std::vector<PartialShape> of_slots =
        hints.input ? std::vector{hints.input(output, inputs)} : hints.each_input(output, inputs);
    for (size_t slot = 0; slot < step.inputs.size(); ++slot) {
      const PartialShape& wanted = of_slots[std::min(slot, of_slots.size() - 1)];
      if (!wanted || step.op->slot(slot).role != Slot::kData) continue;
      PartialShape& shape = shapes[step.inputs[slot]];
      // A layer that flattens asks for a matrix, but also takes the images that another needs.
      if (shape && shape->rank() > wanted->rank()) continue;
      if (PartialShape merged = Merge(wanted, shape); IsPossible(merged)) shape = std::move(merged);
    }
  }
  return shapes;
}

TensorSpec InputSpec(const Variable& variable, const PartialShape& wanted) {
  PartialShape declared = variable.shape;
  // The batch size with which a model was saved binds no request.
  if (declared && declared->rank() > 1) declared->front() = kOpen;
  return {variable.name, variable.dtype, Merge(declared, wanted).value_or(Shape{kOpen})};
}

}  // namespace

std::vector<DType> InferDTypes(const Network& network, const Weights& weights) {
  std::vector<DType> dtypes;
  dtypes.reserve(network.tensor_count());
  for (size_t id = 0; id < weights.size(); ++id) {
    dtypes.push_back(weights[id] ? weights[id]->stored_dtype : network.variables[id].dtype);
  }
  return InferDTypes(network, std::move(dtypes));
}

std::vector<DType> InferDTypes(const Network& network, std::vector<DType> dtypes) {
  for (const Step& step : network.steps) {
    const std::vector<DType> inputs = OfInputs(step, dtypes);
    const Layer& layer = step.layer;
    if (layer.all_dtypes) {
      std::ranges::copy(layer.all_dtypes(inputs), std::back_inserter(dtypes));
      continue;
    }
    const DType usual = inputs.empty() ? DType::kFloat32 : inputs[0];
    dtypes.resize(step.end_output(), layer.dtype ? layer.dtype(inputs) : usual);
  }
  return dtypes;
}

std::vector<PartialShape> CertainShapes(const Network& network, std::vector<PartialShape> shapes,
                                        const std::vector<DType>& dtypes) {
  shapes.resize(network.tensor_count());
  for (const Step& step : network.steps) {
    const std::vector<PartialShape> inputs = OfInputs(step, shapes);
    if (!step.layer.hints.output) {
      std::ranges::move(ShapesByTrial(step, inputs, OfInputs(step, dtypes)),
                        shapes.begin() + step.first_output);
      continue;
    }
    PartialShape shape = step.layer.hints.output(inputs);
    if (IsPossible(shape)) shapes[step.first_output] = std::move(shape);
  }
  return shapes;
}

std::vector<PartialShape> SuitableShapes(const Network& network,
                                         std::vector<PartialShape> certain) {
  const std::vector<DType> dtypes(network.tensor_count(), DType::kFloat32);
  return WantedShapes(network, CertainShapes(network, std::move(certain), dtypes));
}

Program DescribeProgram(const Network& network, const Weights& weights, const TensorNames& names) {
  const std::vector<DType> dtypes = InferDTypes(network, weights);
  const std::vector<PartialShape> certain = CertainShapes(network, ShapesOf(weights), dtypes);
  const std::vector<PartialShape> wanted = WantedShapes(network, certain);
  Program program{.platform = "mxnet_mxnet"};
  for (size_t id = 0; id < weights.size(); ++id) {
    if (weights[id]) {
      program.stored_weight_bytes += weights[id]->tensor.type().bytes();
      continue;
    }
    const Variable& variable = network.variables[id];
    program.inputs.push_back(InputSpec(variable, wanted[id]));
    if (IsComplete(variable.shape)) {
      program.declared_inputs.push_back({variable.name, {variable.dtype, *variable.shape}});
    }
  }
  if (program.declared_inputs.size() < program.inputs.size()) program.declared_inputs.clear();
  for (size_t i = 0; i < network.heads.size(); ++i) {
    const TensorId head = network.heads[i];
    program.outputs.push_back(
        {names.head_names()[i], dtypes[head], certain[head].value_or(Shape{kOpen})});
  }
  return program;
}

}  // namespace predictd::mxnet
