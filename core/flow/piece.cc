#include "core/flow/piece.h"

#include <algorithm>
#include <bit>

#include "core/flow/trace.h"
#include "core/runtime/interpreter.h"
#include "core/runtime/plan_cache.h"

namespace predictd::flow {
namespace {

// An estimate of what a piece keeps for each tensor that passes through it.
constexpr size_t kBytesPerTensor = 512;

Fingerprint Extended(const Fingerprint& key, Slot slot, const Cell& cell) {
  if (const auto* constant = std::get_if<ConstantGraph>(&cell)) {
    return Fingerprint::Of(key, slot, 'c', *ResultOf(**constant).constant_key);
  }
  const Tensor* data = std::get_if<Tensor>(&std::get<Datum>(cell));
  return data ? Fingerprint::Of(key, slot, 'd', data->type()) : Fingerprint::Of(key, slot, 'o');
}

// A trace depends on nothing but this, so two that agree here are the same. Slots that it does not
// read are left out, or else every size found earlier in the run would multiply its plans.
Signature KeyOf(const Route& route, const RunState& state, const Slots& reads) {
  Fingerprint key = Fingerprint::Of(route.outputs(), state.place);
  for (const Slot slot : reads) key = Extended(key, slot, state.cells[slot]);
  for (const Tensor& kept : state.kept) key = Fingerprint::Of(key, 'k', kept.type());
  for (const Tensor& answer : state.answers) {
    const absl::string_view contents(reinterpret_cast<const char*>(answer.bytes().data()),
                                     answer.bytes().size());
    key = Fingerprint::Of(key, 'a', answer.type(), contents);
  }
  const auto letters = std::bit_cast<std::array<char, sizeof(key)>>(key);
  return {.outputs = {std::string(letters.begin(), letters.end())}};
}

std::shared_ptr<const Piece> PieceOf(const std::shared_ptr<const Plan>& plan) {
  return {plan, static_cast<const Piece*>(plan->executable.get())};
}

class PiecePlanner {
 public:
  PiecePlanner(const ScriptParts& parts, const Route& route, const RunState& state)
      : parts_(parts), route_(route), state_(state), trace_(route, builder_, read_) {}

  absl::Status RunTrace() {
    Replay replay{.answers = state_.answers};
    for (int index = 0; index < std::ssize(state_.kept); ++index) {
      replay.kept.push_back(NewArgument({.kept = index}, state_.kept[index].type()));
    }
    PD_ASSIGN_OR_RETURN(piece_->stop, trace_.Run(state_.place, std::move(replay)));
    return absl::OkStatus();
  }

  const Slots& reads() const { return piece_->reads; }

  absl::StatusOr<std::unique_ptr<const Piece>> Compile(const StagingContext& context) && {
    PD_RETURN_IF_ERROR(ListDeliveries());
    if (trace_.question()) {
      PD_ASSIGN_OR_RETURN(piece_->question, SourceOf(*trace_.question()));
      piece_->answers = trace_.replay().answers;
      for (const Value kept : trace_.replay().kept) {
        PD_ASSIGN_OR_RETURN(Piece::Source source, SourceOf(kept));
        piece_->kept.push_back(std::move(source));
      }
    }
    if (!outputs_.empty()) {
      PD_ASSIGN_OR_RETURN(Graph graph, std::move(builder_).Finish(outputs_));
      PD_ASSIGN_OR_RETURN(piece_->executable,
                          CompileWithControl(*context.device, std::move(graph), context.constants,
                                             context.options));
    }
    return std::move(piece_);
  }

 private:
  Value NewArgument(Piece::Held held, const TensorType& type) {
    piece_->arguments.push_back(held);
    return builder_.Input(static_cast<int>(piece_->arguments.size()) - 1, type);
  }

  Value Read(Slot slot) {
    if (!parts_.IsWeight(slot)) piece_->reads.push_back(slot);
    const Cell& cell = parts_.At(state_, slot);
    if (const auto* constant = std::get_if<ConstantGraph>(&cell)) {
      return Import(**constant, builder_);
    }
    const auto& datum = std::get<Datum>(cell);
    if (const Tensor* data = std::get_if<Tensor>(&datum)) return NewArgument({slot}, data->type());
    return builder_.Fail(Invalid("expected a tensor, found ", ToString(datum)));
  }

  absl::StatusOr<Piece::Source> SourceOf(Value value) {
    if (value.node().is_constant()) return trace_.folder().Export(value.id());
    if (const auto* input = value.node().As<ops::Input>()) return piece_->arguments[input->index];
    const auto [output, is_new] = output_numbers_.try_emplace(value.id(), outputs_.size());
    if (is_new) outputs_.push_back(value);
    return Piece::Computed{output->second};
  }

  absl::Status ListDeliveries() {
    piece_->finished = piece_->reads;
    for (const auto& [slot, binding] : trace_.written()) {
      const Slot* source = std::get_if<Slot>(&binding);
      if (source != nullptr) piece_->finished.push_back(*source);
      if (!route_.IsLive(slot, piece_->stop)) continue;
      PD_ASSIGN_OR_RETURN(Piece::Source delivered, source != nullptr
                                                       ? Piece::Source(Piece::Held{*source})
                                                       : SourceOf(std::get<Value>(binding)));
      piece_->deliveries.emplace_back(slot, std::move(delivered));
    }
    std::erase_if(piece_->finished, [&](Slot slot) { return route_.IsLive(slot, piece_->stop); });
    return absl::OkStatus();
  }

  const ScriptParts& parts_;
  const Route& route_;
  const RunState& state_;
  std::unique_ptr<Piece> piece_ = std::make_unique<Piece>();
  GraphBuilder builder_;
  const std::function<Value(Slot)> read_ = [this](Slot slot) { return Read(slot); };
  Trace trace_;
  std::vector<Value> outputs_;
  std::unordered_map<NodeId, int> output_numbers_;
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> Piece::Run(std::span<const Tensor> inputs,
                                               Workspace& workspace) const {
  if (executable == nullptr) return std::vector<Tensor>();
  return executable->Run(inputs, workspace);
}

Footprint Piece::footprint() const {
  Footprint cost = executable ? executable->footprint() : Footprint();
  cost.own_bytes += kBytesPerTensor * (1 + reads.size() + deliveries.size());
  for (const Tensor& answer : answers) cost.own_bytes += answer.bytes().size();
  return cost;
}

std::vector<std::string> Piece::host_nodes() const {
  return executable ? executable->host_nodes() : std::vector<std::string>();
}

absl::StatusOr<std::shared_ptr<const Piece>> FindOrPlanPiece(const ScriptParts& parts,
                                                             const Route& route,
                                                             const RunState& state,
                                                             std::span<const Slots> known_reads,
                                                             const StagingContext& context) {
  for (const Slots& reads : known_reads) {
    const auto plan = context.pieces.Find(*context.device, KeyOf(route, state, reads));
    if (plan != nullptr) return PieceOf(plan);
  }
  PiecePlanner planner(parts, route, state);
  PD_RETURN_IF_ERROR(planner.RunTrace());
  const Signature key = KeyOf(route, state, planner.reads());
  const auto compile = [&]() -> PlanCache::Result {
    auto plan = std::make_shared<Plan>(Plan{.device = context.device, .signature = key});
    PD_ASSIGN_OR_RETURN(plan->executable, std::move(planner).Compile(context));
    return plan;
  };
  PD_ASSIGN_OR_RETURN(const auto plan, context.pieces.GetOrBuild(*context.device, key, compile));
  return PieceOf(plan);
}

}  // namespace predictd::flow
