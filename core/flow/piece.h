// One trace of a script, compiled: what a staged run plans, caches and runs.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "core/flow/folding.h"
#include "core/flow/route.h"
#include "core/runtime/staged.h"

namespace predictd::flow {

// What a slot holds during a run. Only a constant's key, and only data's type, can decide a plan.
using Cell = std::variant<Datum, ConstantGraph>;

// Where a run has got to.
struct RunState {
  int place = 0;
  std::vector<Cell> cells;  // By slot. A stored weight's is empty: see `ScriptParts`.
  // For the formula at `place`: see `Replay`.
  std::vector<Tensor> answers;
  std::vector<Tensor> kept;
};

// What all the runs of a script share.
struct ScriptParts {
  Script script;
  std::vector<Cell> weights;  // By slot. Empty for all other slots.

  bool IsWeight(Slot slot) const { return std::holds_alternative<ConstantGraph>(weights[slot]); }
  const Cell& At(const RunState& state, Slot slot) const {
    return IsWeight(slot) ? weights[slot] : state.cells[slot];
  }
};

// Immutable.
struct Piece final : Executable {
  // What a piece takes and gives is a slot's, or else something that the formula has kept.
  struct Held {
    Slot slot = kAbsent;
    int kept = 0;
  };
  struct Computed {
    int output = 0;
  };
  using Source = std::variant<Held, Computed, ConstantGraph>;

  Slots reads;  // All the slots whose contents decided the piece.
  std::vector<Held> arguments;
  std::unique_ptr<const Executable> executable;  // Null if it computes nothing.
  std::vector<std::pair<Slot, Source>> deliveries;
  Slots finished;  // The slots that it is the last to read.
  int stop = 0;

  // Set if it stopped in a formula, whose next trace takes these answers, then that to the
  // question.
  std::optional<Source> question;
  std::vector<Tensor> answers;
  std::vector<Source> kept;

  absl::StatusOr<std::vector<Tensor>> Run(std::span<const Tensor> inputs,
                                          Workspace& workspace) const override;
  Footprint footprint() const override;
  std::vector<std::string> host_nodes() const override;
};

// The piece that starts where `state` stands, at a formula, from the cache or into it.
// `known_reads` are those of pieces that have started there before: without the right ones it
// traces to find them.
absl::StatusOr<std::shared_ptr<const Piece>> FindOrPlanPiece(const ScriptParts& parts,
                                                             const Route& route,
                                                             const RunState& state,
                                                             std::span<const Slots> known_reads,
                                                             const StagingContext& context);

}  // namespace predictd::flow
