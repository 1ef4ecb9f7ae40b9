// The families of rows, and what their formulas share.
//
// A row's `outputs` are words such as "y", "output[num]" and "idx:out_idx=int32". In brackets is
// the attribute that counts the output. After the colon, which stands for ":T" where it is left
// out, comes a dtype, or the attribute that holds one and then its default.
#pragma once

#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/flow/operator.h"
#include "core/graph/arrays.h"
#include "core/graph/indexing.h"

namespace predictd::tensorflow::operators {

using namespace arrays;
using flow::Attributes;
using flow::Call;
using flow::Formula;
using flow::Operator;
using ops::BinaryKind;
using ops::IndexMode;
using ops::ReduceKind;
using ops::UnaryKind;

std::span<const Operator> BlockRows();
std::span<const Operator> BoxRows();
std::span<const Operator> ElementwiseRows();
std::span<const Operator> ImageRows();
std::span<const Operator> IndexingRows();
std::span<const Operator> LayerRows();
std::span<const Operator> ProductRows();
std::span<const Operator> ReductionRows();
std::span<const Operator> ShapeRows();
std::span<const Operator> SignalRows();
std::span<const Operator> SlicingRows();
std::span<const Operator> WindowRows();

// What `row` does when the type attributes `complex_types` name complex dtypes, given what it does
// when they name those of the parts. Empty if it takes no complex numbers.
Formula OnComplexNumbers(const Operator& row, std::span<const std::string> complex_types,
                         Formula on_parts);

// The `configure` of an operator that has no attributes but types.
template <auto kLower>
Formula Plain(Attributes& /*none*/) {
  return kLower;
}

// An attribute that says how many outputs a node has.
inline constexpr int64_t kMaxOutputs = 1 << 16;
int64_t OutputCount(Attributes& attributes, std::string_view name);

// Whether the dtypes differ at most in width. TF.js files narrow their constants, so the inputs of
// a node may.
bool AreOfOneKind(DType a, DType b);
// `x` in the dtype of `like`, if the two are of one kind.
Value Like(Value x, Value like);
// Each in the widest dtype of its kind among them.
std::vector<Value> Alike(std::vector<Value> values);

// For the core ops that take only float32. Wide integers, which would lose digits, stay as they
// are.
Value AsFloat32(Value x);

Value Number(Value like, int64_t number);
// The extremes of the dtype of `like`. Those of floats are finite.
Value Lowest(Value like);
Value Highest(Value like);
Value ZerosLike(Value x);
Value Clamped(Value x, double low, double high);
Value Both(Value a, Value b);

// The elements of a vector, which must have `count` of them if that is given. `role` names it.
Shape KnownVector(const Call& call, Value vector, std::string_view role, int count = -1);
// The same for a shape, which is validated.
Shape KnownShape(const Call& call, Value vector);
// Of a matrix [count, 2] that holds widths of 0 or more, row after row.
Shape KnownWidths(const Call& call, Value matrix, int count, std::string_view role);
// Pads the axes from `first_axis` on. `widths` has a pair for each.
Value Padded(Value x, Value filler, int first_axis, const Shape& widths);

void RequireRank(const Call& call, Value x, int rank, std::string_view role);
void RequireShape(const Call& call, Value x, const Shape& shape, std::string_view role);
// The one element of `x`, without axes.
Value ScalarOf(const Call& call, Value x, std::string_view role);

// Where images have their channels. The core's have them on axis 1.
struct Layout {
  bool channels_last = true;

  // From 'data_format', for images with that many spatial axes.
  static Layout Read(Attributes& attributes, int spatial_axes = 2);

  int channel_axis() const { return channels_last ? -1 : 1; }
  Value ToCore(Value x) const { return channels_last ? MoveAxis(x, -1, 1) : x; }
  Value FromCore(Value x) const { return channels_last ? MoveAxis(x, 1, -1) : x; }
  // For a list with an entry for each of two or more axes.
  Shape ToCore(Shape list) const;
};

// A vector with one entry for each of `axis` of `x`, in its dtype and shaped to broadcast.
Value PerChannel(const Call& call, Value vector, Value x, int axis, std::string_view role);

// scale * (x - mean) / sqrt(variance + epsilon) + offset, as one product and one sum. The four
// vectors are the inputs from `first_slot` on, in the order scale, offset, mean, variance.
Value NormalizeWithStatistics(const Call& call, Value x, int axis, int first_slot, double epsilon);

// The steps that a fused operator takes after its product, whose channels are on axis 1. Their
// arguments are the inputs from slot 2 on, and are laid out as `layout` says.
using FusedSteps = std::function<Value(const Call&, Value product)>;
FusedSteps ReadFusedSteps(Attributes& attributes, Layout layout);

}  // namespace predictd::tensorflow::operators
