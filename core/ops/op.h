// The core ops. Each is a plain value with a name, a shape rule (`Infer`), its attributes as a
// tuple (`Fields`) and, unless it mixes the rows of a batch, a row rule (`KeepsRows`).
//
// Each has one output.
#pragma once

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

using Op =
    std::variant<ops::Input, ops::Constant, ops::Iota, ops::Unary, ops::Binary, ops::Chain,
                 ops::Select, ops::Cast, ops::Reduce, ops::Softmax, ops::TopIndices,
                 ops::CumulativeSum, ops::Normalize, ops::Reshape, ops::Broadcast, ops::Transpose,
                 ops::Slice, ops::Concat, ops::Gather, ops::GatherElements, ops::Scatter,
                 ops::MatMul, ops::Conv, ops::Pool, ops::Resample, ops::SampleBilinear,
                 ops::PoolRegions, ops::SpreadRegions, ops::SuppressOverlaps, ops::Recurrence,
                 ops::ToBlocks, ops::FromBlocks, ops::If, ops::Loop, ops::Result>;

std::string_view NameOf(const Op& op);

// The op's result type, which has passed `Validate`.
absl::StatusOr<TensorType> Infer(const Op& op, ops::InputTypes inputs);

// Whether it is one of the ops of control.h.
bool IsControl(const Op& op);

bool KeepsRows(const Op& op, const ops::RowFlow& flow);

// Equal for ops of one kind with equal attributes.
Fingerprint FingerprintOf(const Op& op);

}  // namespace predictd
