// What passes between the graphs of a run, and the steps that the host takes on it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor/views.h"

namespace predictd::flow {

// A value that is not a tensor, such as a list. It lasts one run, on one thread.
class Object {
 public:
  virtual ~Object() = default;

  // With its article, for messages: "a TensorList".
  virtual std::string kind() const = 0;
  // All that it holds, its own bookkeeping included. Asked after every step, so it must be cheap.
  virtual size_t bytes() const = 0;
};

// The first stands for an absent input.
using Datum = std::variant<std::monostate, Tensor, std::shared_ptr<Object>>;

// "float32[2,3]", "a TensorList" or "nothing".
std::string ToString(const Datum& datum);

// The inputs of one host step. Their tensors are shared: never write to them.
class HostCall {
 public:
  HostCall(std::span<Datum> inputs, size_t max_bytes) : inputs_(inputs), max_bytes_(max_bytes) {}

  int size() const { return static_cast<int>(inputs_.size()); }
  bool Has(int slot) const { return slot < size() && inputs_[slot].index() != 0; }
  // `slot` must be less than `size()`.
  const Datum& operator[](int slot) const { return inputs_[slot]; }

  absl::StatusOr<Tensor> TensorAt(int slot) const;
  // Of an integer tensor of any shape, and of one with exactly one element.
  absl::StatusOr<Shape> IntsAt(int slot) const;
  absl::StatusOr<int64_t> IntAt(int slot) const;

  // Moves the object out. If its use count is then 1, nothing else will ever see it, and the step
  // may change it in place of a copy. `expected` names T for the message: "a TensorList".
  template <typename T>
  absl::StatusOr<std::shared_ptr<T>> Take(int slot, std::string_view expected) const {
    auto* object = slot < size() ? std::get_if<std::shared_ptr<Object>>(&inputs_[slot]) : nullptr;
    std::shared_ptr<T> taken = object ? std::dynamic_pointer_cast<T>(*object) : nullptr;
    if (taken == nullptr) return Mismatch(slot, expected);
    *object = nullptr;
    return taken;
  }

  // To be asked before making anything whose size the inputs decide.
  absl::Status CheckRoom(double bytes) const;
  // Both check the shape and the room. Every part has the type `entry`; a null one stands for
  // zeros.
  absl::StatusOr<Tensor> Zeros(const TensorType& type) const;
  absl::StatusOr<Tensor> Stack(std::span<const Tensor* const> parts, const TensorType& entry) const;

 private:
  absl::Status Mismatch(int slot, std::string_view expected) const;

  std::span<Datum> inputs_;
  size_t max_bytes_;
};

// Gives at least as many results as its node has outputs. The node's name is added to an error. May
// be called on several threads at once.
using HostStep = std::function<absl::StatusOr<std::vector<Datum>>(const HostCall&)>;

// An int32 or int64 scalar.
Tensor IntScalar(int64_t number, DType dtype);

}  // namespace predictd::flow
