#include "core/flow/machine.h"

#include <algorithm>
#include <utility>

#include "core/base/mutex.h"
#include "core/flow/trace.h"
#include "core/runtime/interpreter.h"

namespace predictd::flow {
namespace {

// Traces from one place read other slots only if they stop elsewhere or take another branch.
constexpr size_t kMaxReadListsPerPlace = 8;
constexpr size_t kBytesPerSlot = 64;

size_t BytesOf(const Cell& cell) {
  const Datum* datum = std::get_if<Datum>(&cell);
  if (const Tensor* tensor = std::get_if<Tensor>(datum)) return tensor->bytes().size();
  const auto* object = std::get_if<std::shared_ptr<Object>>(datum);
  return object != nullptr && *object != nullptr ? (*object)->bytes() : 0;
}

class Machine final : public Executable {
 public:
  Machine(const ScriptParts& parts, Route route, std::vector<std::string> output_names,
          Slots inputs, StagingContext context)
      : parts(parts),
        route(std::move(route)),
        output_names(std::move(output_names)),
        context(std::move(context)),
        inputs_(std::move(inputs)) {}

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const override;

  Footprint footprint() const override { return {kBytesPerSlot * parts.script.slot_count}; }
  std::vector<std::string> host_nodes() const override { return host_nodes_; }

  RunState Start(std::span<const Tensor> inputs) const {
    RunState state{.place = route.Next(0), .cells = std::vector<Cell>(parts.script.slot_count)};
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (inputs_[index] != kAbsent) state.cells[inputs_[index]] = inputs[index];
    }
    return state;
  }

  // A piece depends only on its inputs' types, so their elements are left unwritten.
  absl::Status PlanFirstPiece(const Signature& signature) {
    std::vector<Tensor> blanks;
    for (const NamedType& input : signature.inputs) {
      PD_ASSIGN_OR_RETURN(blanks.emplace_back(), Tensor::Allocate(input.type));
    }
    const RunState state = Start(blanks);
    if (!std::holds_alternative<Formula>(parts.script.steps[state.place].action)) {
      return absl::OkStatus();
    }
    PD_ASSIGN_OR_RETURN(const auto piece, PieceAt(state));
    host_nodes_ = piece->host_nodes();
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const Piece>> PieceAt(const RunState& state) const
      ABSL_LOCKS_EXCLUDED(mutex_) {
    ReadLists known;
    {
      const MutexLock lock(mutex_);
      known = read_lists_[state.place];
    }
    const std::span<const Slots> lists = known ? *known : std::span<const Slots>();
    PD_ASSIGN_OR_RETURN(auto piece, FindOrPlanPiece(parts, route, state, lists, context));
    if (std::ranges::find(lists, piece->reads) == lists.end()) {
      auto longer = std::make_shared<std::vector<Slots>>(1, piece->reads);
      std::copy_n(lists.begin(), std::min(lists.size(), kMaxReadListsPerPlace - 1),
                  std::back_inserter(*longer));
      const MutexLock lock(mutex_);
      read_lists_[state.place] = std::move(longer);
    }
    return piece;
  }

  const ScriptParts& parts;
  const Route route;
  const std::vector<std::string> output_names;
  const StagingContext context;

 private:
  using ReadLists = std::shared_ptr<const std::vector<Slots>>;

  const Slots inputs_;
  std::vector<std::string> host_nodes_;
  mutable Mutex mutex_;
  mutable absl::flat_hash_map<int, ReadLists> read_lists_ ABSL_GUARDED_BY(mutex_);  // By place.
};

// One run.
class Runner {
 public:
  Runner(const Machine& machine, std::span<const Tensor> inputs, Workspace& workspace)
      : machine_(machine),
        route_(machine.route),
        workspace_(workspace),
        max_bytes_(machine.context.options.max_scratch_bytes),
        iterations_(workspace, machine.context.options.max_loop_iterations),
        state_(machine.Start(inputs)),
        charged_(state_.cells.size()) {}

  absl::StatusOr<std::vector<Tensor>> Run() && {
    while (state_.place < route_.end()) {
      const Step& step = route_.script().steps[state_.place];
      const auto take = [&](const auto& action) { return Take(action, step); };
      PD_ASSIGN_OR_RETURN(const int next, std::visit(take, step.action));
      if (held_bytes_ > max_bytes_) {
        return WithContext(HostCall({}, max_bytes_).CheckRoom(held_bytes_), ToString(step.origin));
      }
      came_from_ = std::exchange(state_.place, route_.Next(next));
    }
    std::vector<Tensor> outputs;
    for (const Slot slot : route_.outputs()) {
      absl::StatusOr<Tensor> output = TensorOf(At(slot));
      const std::string& name = machine_.output_names[outputs.size()];
      if (!output.ok()) return WithContext(output.status(), Text("output ", Quoted(name)));
      outputs.push_back(*std::move(output));
    }
    return outputs;
  }

 private:
  const Cell& At(Slot slot) const { return machine_.parts.At(state_, slot); }

  // A request may have decided a constant's size, so the run's limit holds for it too.
  absl::StatusOr<Datum> DatumOf(Cell cell) const {
    if (const auto* constant = std::get_if<ConstantGraph>(&cell)) {
      return Evaluate(**constant, max_bytes_);
    }
    return std::get<Datum>(std::move(cell));
  }

  absl::StatusOr<Tensor> TensorOf(const Cell& cell) const {
    PD_ASSIGN_OR_RETURN(Datum datum, DatumOf(cell));
    if (Tensor* tensor = std::get_if<Tensor>(&datum)) return std::move(*tensor);
    return Invalid("expected a tensor, found ", ToString(datum));
  }

  void Store(Slot slot, Cell cell) {
    held_bytes_ -= charged_[slot];
    charged_[slot] = BytesOf(cell);
    held_bytes_ += charged_[slot];
    state_.cells[slot] = std::move(cell);
  }

  // Done before a step runs, so that it may find itself an object's only owner.
  void ReleaseInputs(const Step& step, int next) {
    for (const Slot slot : step.inputs) {
      if (slot != kAbsent && !route_.IsLive(slot, next)) Store(slot, Datum());
    }
  }

  // Each gives the next place.
  absl::StatusOr<int> Take(const Formula& /*unused*/, const Step& /*unused*/) {
    PD_RETURN_IF_ERROR(workspace_.CheckInterrupt());
    PD_ASSIGN_OR_RETURN(const auto piece, machine_.PieceAt(state_));
    std::vector<Tensor> arguments;
    for (const Piece::Held held : piece->arguments) {
      arguments.push_back(std::get<Tensor>(std::get<Datum>(Fetch(held, {}))));
    }
    PD_ASSIGN_OR_RETURN(const std::vector<Tensor> results, piece->Run(arguments, workspace_));

    std::vector<Cell> delivered;
    for (const auto& [slot, source] : piece->deliveries)
      delivered.push_back(Fetch(source, results));
    std::vector<Tensor> kept;
    for (const Piece::Source& source : piece->kept) {
      PD_ASSIGN_OR_RETURN(kept.emplace_back(), TensorOf(Fetch(source, results)));
    }
    state_.answers = piece->answers;
    if (piece->question) {
      PD_ASSIGN_OR_RETURN(state_.answers.emplace_back(),
                          TensorOf(Fetch(*piece->question, results)));
    }
    state_.kept = std::move(kept);
    for (const Slot slot : piece->finished) Store(slot, Datum());
    for (size_t index = 0; index < delivered.size(); ++index) {
      Store(piece->deliveries[index].first, std::move(delivered[index]));
    }
    return piece->stop;
  }

  Cell Fetch(const Piece::Source& source, std::span<const Tensor> results) const {
    if (const auto* held = std::get_if<Piece::Held>(&source)) {
      return held->slot == kAbsent ? Cell(state_.kept[held->kept]) : At(held->slot);
    }
    if (const auto* computed = std::get_if<Piece::Computed>(&source)) {
      return results[computed->output];
    }
    return std::get<ConstantGraph>(source);
  }

  absl::StatusOr<int> Take(const HostStep& action, const Step& step) {
    const absl::Status status = RunOnHost(action, step);
    if (!status.ok()) return WithContext(status, ToString(step.origin));
    return state_.place + 1;
  }

  absl::Status RunOnHost(const HostStep& action, const Step& step) {
    const int next = state_.place + 1;
    std::vector<Datum> inputs(step.inputs.size());
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (step.inputs[index] == kAbsent) continue;
      PD_ASSIGN_OR_RETURN(inputs[index], DatumOf(At(step.inputs[index])));
    }
    ReleaseInputs(step, next);
    PD_ASSIGN_OR_RETURN(std::vector<Datum> results, action(HostCall(inputs, max_bytes_)));
    if (results.size() < step.outputs.size()) {
      return Invalid("expected at most ", results.size(), " outputs, found ", step.outputs.size());
    }
    // An object that stays in its slot may have grown.
    for (const Slot slot : step.inputs) {
      if (slot != kAbsent && charged_[slot] > 0) Store(slot, std::move(state_.cells[slot]));
    }
    for (size_t index = 0; index < step.outputs.size(); ++index) {
      const Slot slot = step.outputs[index];
      if (route_.IsLive(slot, next)) Store(slot, std::move(results[index]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int> Take(Copy /*unused*/, const Step& step) {
    std::vector<Cell> copies(step.inputs.size());
    for (size_t index = 0; index < copies.size(); ++index) {
      if (route_.Needs(step.outputs[index])) copies[index] = At(step.inputs[index]);
    }
    ReleaseInputs(step, state_.place + 1);
    for (size_t index = 0; index < copies.size(); ++index) {
      Store(step.outputs[index], std::move(copies[index]));
    }
    return state_.place + 1;
  }

  absl::StatusOr<int> Take(Jump jump, const Step& step) {
    if (step.inputs.empty()) return jump.target;
    const absl::StatusOr<Tensor> condition = TensorOf(At(step.inputs[0]));
    const absl::StatusOr<bool> holds = condition.ok() ? IsTrue(*condition) : condition.status();
    if (!holds.ok()) return WithContext(holds.status(), ToString(step.origin));
    const int next = *holds ? state_.place + 1 : jump.target;
    ReleaseInputs(step, next);
    return next;
  }

  absl::StatusOr<int> Take(LoopHead /*unused*/, const Step& step) {
    const absl::Status counted =
        came_from_ >= state_.place ? iterations_.Count() : absl::OkStatus();
    if (!counted.ok()) return WithContext(counted, ToString(step.origin));
    for (const Slot slot : step.inputs) {
      if (!std::holds_alternative<ConstantGraph>(state_.cells[slot])) continue;
      PD_ASSIGN_OR_RETURN(Datum data, DatumOf(state_.cells[slot]));
      Store(slot, std::move(data));
    }
    return state_.place + 1;
  }

  const Machine& machine_;
  const Route& route_;
  Workspace& workspace_;
  const size_t max_bytes_;
  IterationCounter iterations_;
  RunState state_;
  std::vector<size_t> charged_;  // By slot. The caller's inputs cost nothing.
  size_t held_bytes_ = 0;
  int came_from_ = -1;
};

absl::StatusOr<std::vector<Tensor>> Machine::Run(std::span<const Tensor> inputs,
                                                 Workspace& workspace) const {
  PD_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, Runner(*this, inputs, workspace).Run());
  PD_RETURN_IF_ERROR(DetachFrom(inputs, outputs));
  return outputs;
}

}  // namespace

absl::StatusOr<std::unique_ptr<const Executable>> MakeMachine(const ScriptParts& parts, Route route,
                                                              const Signature& signature,
                                                              Slots inputs,
                                                              const StagingContext& context) {
  auto machine = std::make_unique<Machine>(parts, std::move(route), signature.outputs,
                                           std::move(inputs), context);
  PD_RETURN_IF_ERROR(machine->PlanFirstPiece(signature));
  return machine;
}

}  // namespace predictd::flow
