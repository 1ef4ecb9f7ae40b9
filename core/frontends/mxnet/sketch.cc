#include "core/frontends/mxnet/sketch.h"

#include <algorithm>
#include <ranges>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/segment.h"
#include "core/frontends/mxnet/stand_in.h"
#include "core/graph/formulas.h"

namespace predictd::mxnet {
namespace {

using Values = std::vector<std::optional<Value>>;

class Sketch final : public Segment {
 public:
  Sketch(Network network, std::vector<SketchedVariable> variables, std::vector<DType> dtypes,
         TensorNames names)
      : network_(std::move(network)),
        variables_(std::move(variables)),
        dtypes_(std::move(dtypes)),
        names_(std::move(names)) {}

  absl::StatusOr<Graph> Lower(const Signature& signature) const override {
    std::vector<TensorId> outputs;
    std::vector<bool> needed(network_.tensor_count());
    for (const std::string& name : signature.outputs) {
      PD_ASSIGN_OR_RETURN(outputs.emplace_back(), names_.Find(name));
      needed[outputs.back()] = true;
    }
    const std::vector<const Step*> steps = StepsFor(needed);

    GraphBuilder builder;
    Values values(network_.tensor_count());
    for (TensorId id = 0; id < variables_.size(); ++id) {
      if (needed[id]) values[id] = LowerVariable(id, signature, builder);
    }
    PD_RETURN_IF_ERROR(builder.status());
    std::vector<bool> stretchable(network_.tensor_count());
    for (const Step* step : steps) {
      PD_RETURN_IF_ERROR(LowerStep(*step, builder, values, stretchable));
      PD_RETURN_IF_ERROR(WithContext(CheckShaped(step->inputs, values), step->Describe()));
    }
    PD_RETURN_IF_ERROR(CheckShaped(outputs, values));

    std::vector<Value> results;
    results.reserve(outputs.size());
    for (const TensorId id : outputs) results.push_back(Cast(*values[id], dtypes_[id]));
    return std::move(builder).Finish(results);
  }

 private:
  // Also marks what the steps read as needed.
  std::vector<const Step*> StepsFor(std::vector<bool>& needed) const {
    std::vector<const Step*> steps;
    for (const Step& step : std::views::reverse(network_.steps)) {
      const auto end = needed.begin() + step.end_output();
      if (std::find(needed.begin() + step.first_output, end, true) == end) continue;
      steps.push_back(&step);
      for (const TensorId input : step.inputs) needed[input] = true;
    }
    std::ranges::reverse(steps);
    return steps;
  }

  Value LowerVariable(TensorId id, const Signature& signature, GraphBuilder& builder) const {
    const std::string& name = network_.variables[id].name;
    const auto& [is_weight, stored_dtype, shape] = variables_[id];
    const DType dtype = WorkingType(stored_dtype);
    builder.set_origin(name);
    if (is_weight) {
      return IsComplete(shape) ? StandIn(builder, {dtype, *shape})
                               : ShapelessStandIn(builder, dtype);
    }
    const auto given = std::ranges::find(signature.inputs, name, &NamedType::name);
    if (given == signature.inputs.end()) {
      return builder.Fail(Invalid("input ", Quoted(name), " is missing"));
    }
    return builder.Input(given - signature.inputs.begin(), {dtype, given->type.shape});
  }

  absl::Status CheckShaped(std::span<const TensorId> tensors, const Values& values) const {
    for (const TensorId id : tensors) {
      if (id >= variables_.size() || !IsShapeless(*values[id])) continue;
      return Invalid("only the params can tell the shape of ", Quoted(network_.variables[id].name));
    }
    return absl::OkStatus();
  }

  const Network network_;
  const std::vector<SketchedVariable> variables_;
  const std::vector<DType> dtypes_;
  const TensorNames names_;
};

}  // namespace

std::unique_ptr<const Segment> MakeSketch(Network network, std::vector<SketchedVariable> variables,
                                          std::vector<DType> dtypes, TensorNames names) {
  return std::make_unique<Sketch>(std::move(network), std::move(variables), std::move(dtypes),
                                  std::move(names));
}

}  // namespace predictd::mxnet
