// The core ops. Each is a plain value with a name, a shape rule (`Infer`), its attributes as a
// tuple (`Fields`) and, unless it mixes the rows of a batch, a row rule (`KeepsRows`).
//
// Each has one output.
#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <variant>

#include "core/ops/blocks.h"
#include "core/ops/boxes.h"
#include "core/ops/control.h"
#include "core/ops/conv.h"
#include "core/ops/elementwise.h"
#include "core/ops/gather.h"
#include "core/ops/leaves.h"
#include "core/ops/matmul.h"
#include "core/ops/movement.h"
#include "core/ops/pool.h"
#include "core/ops/recurrence.h"
#include "core/ops/reduce.h"
#include "core/ops/sampling.h"

namespace predictd {

using OpKinds =
    std::variant<ops::Input, ops::Constant, ops::Iota, ops::Unary, ops::Binary, ops::Chain,
                 ops::Select, ops::Cast, ops::Reduce, ops::Softmax, ops::TopIndices,
                 ops::CumulativeSum, ops::Normalize, ops::Reshape, ops::Broadcast, ops::Transpose,
                 ops::Slice, ops::Concat, ops::Gather, ops::GatherElements, ops::Scatter,
                 ops::MatMul, ops::Conv, ops::Pool, ops::Resample, ops::SampleBilinear,
                 ops::PoolRegions, ops::SpreadRegions, ops::SuppressOverlaps, ops::Recurrence,
                 ops::ToBlocks, ops::FromBlocks, ops::If, ops::Loop, ops::Result>;

// One of those. Copying, moving or destroying so wide a variant takes a second to compile, so that
// is done in op.cc alone.
class Op : public OpKinds {
 public:
  Op();
  template <typename Kind>
    requires requires { Kind::kName; }
  Op(Kind kind) : Op(IndexOf<Kind>(static_cast<OpKinds*>(nullptr)), &kind) {}
  Op(const Op& other);
  Op(Op&& other) noexcept;
  Op& operator=(const Op& other);
  Op& operator=(Op&& other) noexcept;
  ~Op();

 private:
  template <typename Kind, typename... Kinds>
  static consteval size_t IndexOf(std::variant<Kinds...>* /*for its types*/) {
    constexpr bool kMatches[] = {std::same_as<Kind, Kinds>...};
    size_t index = 0;
    while (!kMatches[index]) ++index;
    return index;
  }

  // Moves from `kind`, which is alternative number `index`.
  Op(size_t index, void* kind);
};

std::string_view NameOf(const Op& op);

// The op's result type, which has passed `Validate`.
absl::StatusOr<TensorType> Infer(const Op& op, ops::InputTypes inputs);

// Whether it is one of the ops of control.h.
bool IsControl(const Op& op);

bool KeepsRows(const Op& op, const ops::RowFlow& flow);

// Equal for ops of one kind with equal attributes.
Fingerprint FingerprintOf(const Op& op);

}  // namespace predictd
