#include "core/flow/trace.h"

#include <algorithm>

#include "core/tensor/convert.h"

namespace predictd::flow {
namespace {

constexpr size_t kMaxInputsListed = 6;
// One formula may unroll into many thousands, so a small file could otherwise fill the memory.
constexpr NodeId kMaxNodes = 1 << 21;

// "node 'fc1' (MatMul) with float32[1,5], float32[2,4]".
std::string DescribeCall(const Step& step, std::span<const std::optional<Value>> inputs) {
  if (inputs.empty()) return ToString(step.origin);
  const auto type = [](const std::optional<Value>& input) {
    return input ? ToString(input->type()) : "nothing";
  };
  return Text(step.origin, " with ",
              CommaList(inputs.first(std::min(inputs.size(), kMaxInputsListed)), type),
              inputs.size() > kMaxInputsListed ? ", ..." : "");
}

absl::Status AskedDifferently() {
  return absl::InternalError("it asked for other data when it was lowered again");
}

}  // namespace

absl::StatusOr<bool> IsTrue(const Tensor& condition) {
  if (condition.shape().elements() != 1) {
    return Invalid("expected a condition with one element, found ", condition.type());
  }
  bool holds = false;
  ConvertElements(condition.dtype(), condition.bytes().data(), DType::kBool, &holds, 1);
  return holds;
}

absl::StatusOr<int> Trace::Run(int start, Replay replay) {
  replay_ = std::move(replay);
  int place = route_.Next(start);
  while (place < route_.end()) {
    PD_ASSIGN_OR_RETURN(const std::optional<int> next, Take(place));
    if (!next) break;
    place = route_.Next(*next);
  }
  return place;
}

Value Trace::Read(Slot slot) {
  if (const auto binding = written_.find(slot); binding != written_.end()) {
    if (const Value* value = std::get_if<Value>(&binding->second)) return *value;
    slot = std::get<Slot>(binding->second);
  }
  const auto imported = imported_.find(slot);
  if (imported != imported_.end()) return imported->second;
  return imported_.emplace(slot, read_(slot)).first->second;
}

absl::StatusOr<std::optional<int>> Trace::Take(int place) {
  const Step& step = route_.script().steps[place];
  if (std::holds_alternative<Jump>(step.action)) return TakeJump(step, place);
  if (std::holds_alternative<Copy>(step.action)) {
    TakeCopy(step);
    return place + 1;
  }
  if (!std::holds_alternative<Formula>(step.action)) return std::nullopt;
  PD_RETURN_IF_ERROR(TakeFormula(step));
  if (question_) return std::nullopt;
  replay_ = {};
  return place + 1;
}

absl::StatusOr<std::optional<int>> Trace::TakeJump(const Step& step, int place) {
  const int target = std::get<Jump>(step.action).target;
  if (step.inputs.empty()) return target;
  const Value condition = Read(step.inputs[0]);
  if (!builder_.ok()) return WithContext(builder_.status(), ToString(step.origin));
  if (!condition.node().is_constant()) return std::nullopt;
  const absl::StatusOr<Tensor> elements = folder_.Evaluate(condition.id());
  const absl::StatusOr<bool> holds = elements.ok() ? IsTrue(*elements) : elements.status();
  if (!holds.ok()) return WithContext(holds.status(), ToString(step.origin));
  return *holds ? place + 1 : target;
}

void Trace::TakeCopy(const Step& step) {
  std::vector<std::pair<Slot, Binding>> copies;
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    if (!route_.Needs(step.outputs[index])) continue;
    const auto source = written_.find(step.inputs[index]);
    copies.emplace_back(step.outputs[index],
                        source == written_.end() ? Binding(step.inputs[index]) : source->second);
  }
  for (const auto& [slot, binding] : copies) written_.insert_or_assign(slot, binding);
}

absl::Status Trace::TakeFormula(const Step& step) {
  absl::InlinedVector<std::optional<Value>, 6> inputs;
  for (const Slot slot : step.inputs) {
    inputs.push_back(slot == kAbsent ? std::nullopt : std::optional(Read(slot)));
  }
  if (!builder_.ok()) return WithContext(builder_.status(), ToString(step.origin));

  builder_.set_origin(step.origin.name);
  next_answer_ = next_kept_ = 0;
  Results results;
  try {
    const Call call(builder_, inputs, *this);
    results = std::get<Formula>(step.action)(call);
    call.Require(results.size() >= step.outputs.size(), "expected at most ", results.size(),
                 " outputs, found ", step.outputs.size());
    call.Require(std::ranges::all_of(results, [](Value value) { return value.id() < kMaxNodes; }),
                 "the model unrolls into more than the limit of ", kMaxNodes, " operations");
    for (const Value result : results) tables_.ChargeUpTo(result);
    call.Require(builder_.ok());
    if (next_answer_ < replay_.answers.size() || next_kept_ < replay_.kept.size()) {
      call.Fail(AskedDifferently());
    }
  } catch (const Call::Abandoned&) {
    return WithContext(builder_.status(), DescribeCall(step, inputs));  // OK for a question.
  }
  for (size_t index = 0; index < step.outputs.size(); ++index) {
    written_.insert_or_assign(step.outputs[index], results[index]);
  }
  return absl::OkStatus();
}

std::optional<Tensor> Trace::Find(Value value) {
  if (value.node().is_constant()) {
    absl::StatusOr<Tensor> elements = folder_.Evaluate(value.id());
    if (elements.ok()) return *std::move(elements);
    builder_.Fail(elements.status());
    return std::nullopt;
  }
  if (next_answer_ == replay_.answers.size()) {
    const auto answered = answered_.find(value.id());
    if (answered == answered_.end()) {
      question_ = value;
      return std::nullopt;
    }
    // A trace that starts at this formula will count this among its questions.
    replay_.answers.push_back(answered->second);
  }
  const Tensor& answer = replay_.answers[next_answer_++];
  if (answer.type() != value.type()) {
    builder_.Fail(AskedDifferently());
    return std::nullopt;
  }
  return answered_.insert_or_assign(value.id(), answer).first->second;
}

Value Trace::Keep(Value value) {
  if (!builder_.ok() || value.node().is_constant()) return value;
  if (next_kept_ == replay_.kept.size()) replay_.kept.push_back(value);
  const Value kept = replay_.kept[next_kept_++];
  return kept.type() == value.type() ? kept : builder_.Fail(AskedDifferently());
}

}  // namespace predictd::flow
