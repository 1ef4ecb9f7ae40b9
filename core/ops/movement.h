// Ops that move elements without computing on them. They take every dtype.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "core/ops/rules.h"

namespace predictd::ops {

// What becomes of a gradient that reaches a Reshape.
enum class GradientFlow : uint8_t { kPass, kStop, kRefuse };

// Free when run: the result is a view. So it also serves to mark a value for the gradient pass,
// which comes before any pass that drops reshapes.
struct Reshape {
  static constexpr std::string_view kName = "Reshape";
  Shape shape;
  GradientFlow gradient = GradientFlow::kPass;

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  static bool KeepsRows(const RowFlow& flow);
  auto Fields() const { return std::tie(shape, gradient); }
};

// Stretches to `shape` as NumPy does.
struct Broadcast {
  static constexpr std::string_view kName = "Broadcast";
  Shape shape;

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  static bool KeepsRows(const RowFlow& flow) { return BroadcastKeepsRows(flow); }
  auto Fields() const { return std::tie(shape); }
};

// Axis i of the result is axis `order[i]` of the input.
struct Transpose {
  static constexpr std::string_view kName = "Transpose";
  Shape order;

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  bool KeepsRows(const RowFlow& flow) const;
  auto Fields() const { return std::tie(order); }
};

// Entries `begin`, `begin + step`, ... of `axis`: `count` in all, each of which must exist.
struct Slice {
  static constexpr std::string_view kName = "Slice";
  int axis = 0;
  int64_t begin = 0;
  int64_t count = 0;
  int64_t step = 1;  // May be negative.

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  bool KeepsRows(const RowFlow& flow) const { return AxisOpKeepsRows(flow, axis); }
  auto Fields() const { return std::tie(axis, begin, count, step); }
};

// Joins one or more inputs that agree in all but `axis`.
struct Concat {
  static constexpr std::string_view kName = "Concat";
  int axis = 0;

  absl::StatusOr<TensorType> Infer(InputTypes inputs) const;
  bool KeepsRows(const RowFlow& flow) const { return AxisOpKeepsRows(flow, axis); }
  auto Fields() const { return std::tie(axis); }
};

}  // namespace predictd::ops
