#include "core/flow/segment.h"

#include <algorithm>

#include "core/flow/machine.h"
#include "core/flow/trace.h"

namespace predictd::flow {
namespace {

std::string WhyItStopped(const Step& step) {
  if (std::holds_alternative<LoopHead>(step.action)) return "is a loop";
  if (std::holds_alternative<Jump>(step.action)) return "branches on the data";
  if (std::holds_alternative<HostStep>(step.action)) return "runs on the host";
  return "has a shape that depends on the data";
}

class ScriptSegment final : public StagedSegment {
 public:
  explicit ScriptSegment(Script script) : parts_{std::move(script)} {
    parts_.weights.resize(parts_.script.slot_count);
    for (const auto& [slot, source] : parts_.script.sources) {
      if (source.weight) {
        parts_.weights[slot] = WeightGraph(source.name, *source.weight);
      } else {
        inputs_.push_back(slot);
      }
    }
    std::ranges::sort(inputs_);
  }

  absl::StatusOr<Graph> Lower(const Signature& signature) const override {
    PD_ASSIGN_OR_RETURN(const Route route, Route::To(parts_.script, signature.outputs));
    PD_ASSIGN_OR_RETURN(const Slots inputs, InputSlots(route, signature));
    GraphBuilder builder;
    const auto read = [&](Slot slot) {
      if (parts_.IsWeight(slot)) {
        return Import(*std::get<ConstantGraph>(parts_.weights[slot]), builder);
      }
      const int index = std::ranges::find(inputs, slot) - inputs.begin();
      builder.set_origin(parts_.script.sources.at(slot).name);
      return builder.Input(index, signature.inputs[index].type);
    };
    Trace trace(route, builder, read);
    PD_ASSIGN_OR_RETURN(const int stop, trace.Run(0, {}));
    if (stop < route.end()) {
      const Step& step = parts_.script.steps[stop];
      return NeedsStages(Text(step.origin, " ", WhyItStopped(step)));
    }
    std::vector<Value> outputs;
    for (const Slot slot : route.outputs()) outputs.push_back(trace.Read(slot));
    return std::move(builder).Finish(outputs);
  }

  absl::StatusOr<std::unique_ptr<const Executable>> Stage(
      const Signature& signature, const StagingContext& context) const override {
    PD_ASSIGN_OR_RETURN(Route route, Route::To(parts_.script, signature.outputs));
    PD_ASSIGN_OR_RETURN(Slots inputs, InputSlots(route, signature));
    return MakeMachine(parts_, std::move(route), signature, std::move(inputs), context);
  }

 private:
  // The slot of each of the signature's inputs, or kAbsent if the route does not need it.
  absl::StatusOr<Slots> InputSlots(const Route& route, const Signature& signature) const {
    Slots slots(signature.inputs.size(), kAbsent);
    for (const Slot slot : inputs_) {
      if (!route.Needs(slot)) continue;
      const std::string& name = parts_.script.sources.at(slot).name;
      const auto given = std::ranges::find(signature.inputs, name, &NamedType::name);
      if (given == signature.inputs.end()) return Invalid("input ", Quoted(name), " is missing");
      if (std::exchange(slots[given - signature.inputs.begin()], slot) != kAbsent) {
        return Invalid("the model has two inputs named ", Quoted(name));
      }
    }
    return slots;
  }

  ScriptParts parts_;
  Slots inputs_;
};

}  // namespace

std::unique_ptr<const Segment> MakeSegment(Script script) {
  return std::make_unique<ScriptSegment>(std::move(script));
}

}  // namespace predictd::flow
