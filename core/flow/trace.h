// Lowers a stretch of a script to one graph.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/flow/folding.h"
#include "core/flow/route.h"
#include "core/graph/table_budget.h"

namespace predictd::flow {

// What a formula has asked for in data so far, in the order in which it asked. It must ask the same
// when it is lowered again, so its questions may not depend on how its inputs were computed.
struct Replay {
  std::vector<Tensor> answers;  // To `Call::Known`.
  std::vector<Value> kept;      // By `Call::Keep`.
};

// It goes on through formulas, copies and branches that constants decide. It stops at a host step,
// a loop's head, a condition that is data, and a formula that must know data. For one thread.
class Trace final : private Elements {
 public:
  // Gives what a slot held when the trace began, or fails the builder. Asked once for each slot.
  using Reader = absl::FunctionRef<Value(Slot)>;
  // What a slot holds now: a value, or what another slot held when the trace began.
  using Binding = std::variant<Value, Slot>;

  // All three must outlive this.
  Trace(const Route& route, GraphBuilder& builder, Reader read)
      : route_(route), builder_(builder), read_(read), folder_(builder) {}

  // Gives the place of the step that it stopped before, or the route's end. `replay` is for the
  // formula at `start`, if an earlier trace stopped in it.
  absl::StatusOr<int> Run(int start, Replay replay);

  // What the formula in which it stopped must know, and what that formula had asked before.
  const std::optional<Value>& question() const { return question_; }
  const Replay& replay() const { return replay_; }

  const std::map<Slot, Binding>& written() const { return written_; }
  Folder& folder() { return folder_; }

  Value Read(Slot slot);

 private:
  std::optional<Tensor> Find(Value value) override;
  Value Keep(Value value) override;

  // Both give the next place, or nothing if the trace stops here.
  absl::StatusOr<std::optional<int>> Take(int place);
  absl::StatusOr<std::optional<int>> TakeJump(const Step& step, int place);
  void TakeCopy(const Step& step);
  absl::Status TakeFormula(const Step& step);

  const Route& route_;
  GraphBuilder& builder_;
  Reader read_;
  Folder folder_;
  TableBudget tables_;
  std::map<Slot, Binding> written_;
  std::unordered_map<Slot, Value> imported_;
  std::unordered_map<NodeId, Tensor> answered_;  // Data whose elements an earlier formula was told.

  Replay replay_;
  size_t next_answer_ = 0;
  size_t next_kept_ = 0;
  std::optional<Value> question_;
};

// Whether the condition of a branch or a loop holds.
absl::StatusOr<bool> IsTrue(const Tensor& condition);

}  // namespace predictd::flow
