// Writes a Script: what the ONNX and TensorFlow front ends make of a file.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/flow/script.h"

namespace predictd::flow {

// It keeps the first error, such as that the script is too long or too deep, and from then on calls
// no callback and yields slots that mean nothing. So a front end that inlines functions need only
// stop when `ok()` is false. For one thread.
class ScriptBuilder {
 public:
  // A slot that a branch or a loop made means nothing outside it, but any from outside may be used
  // within. An operator that changes nothing needs no step: use its input's slot.
  using Branch = std::function<absl::StatusOr<Slots>()>;
  using LoopPart = std::function<absl::StatusOr<Slots>(const Slots& states)>;

  // These two may be called anywhere, and their slots used anywhere. `name` is what requests and
  // gradients call it.
  Slot Input(std::string name);
  Slot Constant(std::string name, Tensor value);

  // `inputs` may hold kAbsent. A step runs only if a requested output depends on its results, so
  // one that changes an object must hand on a token that its readers take, as TensorFlow's "flow"
  // is.
  Slots Apply(Origin origin, Formula formula, Slots inputs, int output_count);
  Slots OnHost(Origin origin, HostStep step, Slots inputs, int output_count);

  // `condition` has one element of any dtype. The branches give equally many results, of any types.
  Slots If(Origin origin, Slot condition, const Branch& then_branch, const Branch& else_branch);

  // Runs `body` for as long as `condition` gives one true element, and gives the last states. The
  // body gives the next states, whose types may change. It may use what the condition made. A state
  // that it hands back as it is stays a constant if it was one.
  Slots While(Origin origin, const Slots& first_states, const LoopPart& condition,
              const LoopPart& body);

  // Lets a Signature ask for `slot`, which is outside every branch and loop. A slot may have
  // several names. The first slot to get a name keeps it.
  void Name(std::string name, Slot slot);

  void Fail(const absl::Status& error) { status_.Update(error); }
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

  absl::StatusOr<Script> Finish() &&;

 private:
  Slots NewSlots(size_t count);
  Slots Add(Origin origin, Action action, Slots inputs, int output_count);
  int Emit(Origin origin, Action action, Slots inputs, Slots outputs);
  // Runs one of the callbacks. Gives `count` slots, or any number if that is left out.
  Slots Nested(const Origin& origin, const Branch& write, std::optional<size_t> count);

  Script script_;
  std::vector<int> owners_;  // The heads of the branches and loops that are being written.
  absl::Status status_;
};

}  // namespace predictd::flow
