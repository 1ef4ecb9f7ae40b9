// Operators that choose, look up or replace entries by the values of another tensor.
#include "core/graph/indexing.h"

#include <algorithm>

#include "core/frontends/mxnet/dtypes.h"
#include "core/frontends/mxnet/operators/families.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;
using ops::IndexMode;

DType SecondDType(std::span<const DType> inputs) { return inputs[1]; }

IndexMode ModeNamed(std::string_view name) {
  if (name == "wrap") return IndexMode::kWrap;
  return name == "clip" ? IndexMode::kClamp : IndexMode::kRefuse;
}

Layer Take(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 0);
  const IndexMode mode = ModeNamed(attributes.Choice("mode", {"clip", "wrap", "raise"}, "clip"));
  return {.lower = [=](const Call& in) { return Gather(in[0], in[1], axis, mode); }};
}

template <IndexMode kMode>
Layer Embedding(Attributes& attributes) {
  const Shape table = {attributes.Count("input_dim"), attributes.Count("output_dim")};
  attributes.Ignore({"dtype", "sparse_grad", "deterministic"});
  const auto output = [width = table[1]](PartialShapes inputs) {
    PartialShape shape = inputs[0];
    if (shape) shape->push_back(width);
    return shape;
  };
  return {.lower = [table](const Call& in) { return Gather(in.Shaped(1, table), in[0], 0, kMode); },
          .hints = {.output = output},
          .dtype = SecondDType};
}

// One entry of `axis` for each index. The indices lack that axis, or have it with size 1.
Layer PickLayer(int64_t axis, bool keep_dims, IndexMode mode) {
  return {.lower = [=](const Call& in) {
    const int counted = in[0].Axis(axis);
    const Shape before = Part(in[0].shape(), 0, counted);
    const Shape after = Part(in[0].shape(), counted + 1);
    const Shape kept = Joined(Joined(before, {1}), after);
    const Value index = in.Shaped(1, in[1].rank() == in[0].rank() ? kept : Joined(before, after));
    const Value picked = GatherElements(in[0], Reshape(index, kept), axis, mode);
    return keep_dims ? picked : AtLeastVector(RemoveAxis(picked, axis));
  }};
}

Layer Pick(Attributes& attributes) {
  // None is refused.
  const int64_t axis = attributes.Has("axis") ? attributes.Int("axis") : attributes.Int("axis", -1);
  const bool keeps_axis = attributes.Bool("keepdims", false);
  return PickLayer(axis, keeps_axis,
                   ModeNamed(attributes.Choice("mode", {"clip", "wrap"}, "clip")));
}

Layer BatchTake(Attributes& /*none*/) { return PickLayer(-1, false, IndexMode::kClamp); }

Layer OneHotLayer(Attributes& attributes) {
  const int64_t depth = attributes.Int("depth");
  const double on = attributes.Float("on_value", 1);
  const double off = attributes.Float("off_value", 0);
  const DType dtype = attributes.OptionalDType("dtype").value_or(DType::kFloat32);
  Layer layer = LayerOf([=](Value indices) {
    GraphBuilder& builder = indices.builder();
    return OneHot(indices, depth, -1, RoundTo(builder.Scalar(on, dtype), dtype),
                  RoundTo(builder.Scalar(off, dtype), dtype));
  });
  layer.dtype = FixedDType(dtype);
  return layer;
}

// Nothing broadcasts, but a vector of conditions chooses whole rows.
Layer Where(Attributes& /*none*/) {
  const auto lower = [](const Call& in) {
    in.StretchAlike(in[0].rank() == in[1].rank() ? 0 : 1);
    const Value x = in[1];
    const Value condition = in[0].rank() == 1 && x.rank() > 1
                                ? AlongAxis(in.Shaped(0, {x.dim(0)}), x, 0)
                                : in.Shaped(0, x.shape());
    return Select(condition, x, in.Shaped(2, x.shape()));
  };
  const auto output = [](PartialShapes inputs) { return Merge(inputs[1], inputs[2]); };
  return {.lower = lower, .hints = {.output = output}, .dtype = SecondDType};
}

Layer NumpyWhere(Attributes& /*none*/) {
  return {.lower = [](const Call& in) { return Select(in[0], in[1], in[2]); },
          .dtype = SecondDType};
}

template <bool kScalarIfTrue>
Layer WhereWithScalar(Attributes& attributes) {
  const auto lower = [number = attributes.Float("scalar", 0)](const Call& in) {
    const Value scalar = ScalarLike(in[1], number);
    return kScalarIfTrue ? Select(in[0], scalar, in[1]) : Select(in[0], in[1], scalar);
  };
  return {.lower = lower, .dtype = SecondDType};
}

Layer WhereWithScalars(Attributes& attributes) {
  Layer layer =
      Elementwise([x = attributes.Float("x", 0), y = attributes.Float("y", 0)](Value condition) {
        return Select(condition, condition.builder().Scalar(x), condition.builder().Scalar(y));
      });
  layer.dtype = FixedDType(DType::kFloat32);
  return layer;
}

// MXNet counts the coordinates along the first axis.
Value CoordinatesLast(Value indices, const Shape& data) {
  if (indices.rank() >= 2 && indices.dim(0) >= 1 && indices.dim(0) <= data.rank()) {
    return MoveAxis(indices, 0, -1);
  }
  return indices.builder().Fail(
      Invalid("expected indices with two or more axes, the first of which ", "counts 1 to ",
              data.rank(), " coordinates"));
}

Layer GatherNdLayer(Attributes& /*none*/) {
  return {.lower = [](const Call& in) {
    return GatherNd(in[0], CoordinatesLast(in[1], in[0].shape()), IndexMode::kFromEnd);
  }};
}

template <bool kAdds>
Layer ScatterNdLayer(Attributes& attributes) {
  const Shape shape = attributes.Tuple("shape");
  attributes.Fail(Validate(shape));
  const auto lower = [=](const Call& in) {
    const Value coordinates = CoordinatesLast(in[1], shape);
    if (!in.builder().ok()) return coordinates;
    const Shape entry = Part(shape, static_cast<int>(in[1].dim(0)));
    const Value data = in.Shaped(0, Joined(Part(in[1].shape(), 1), entry));
    return ScatterNd(Full(in.builder(), {data.dtype(), shape}, 0), coordinates, data,
                     IndexMode::kFromEnd,
                     kAdds ? Combination(ops::BinaryKind::kAdd) : std::nullopt);
  };
  return {.lower = lower, .hints = {.output = [=](PartialShapes) { return PartialShape(shape); }}};
}

Layer IndexCopy(Attributes& /*none*/) {
  const auto lower = [](const Call& in) {
    if (in[1].rank() != 1) return in.Fail("expected a vector of indices");
    const Value rows = in.Shaped(2, Joined(in[1].shape(), Part(in[0].shape(), 1)));
    return Scatter(in[0], in[1], rows, 0, IndexMode::kRefuse);
  };
  return {.lower = lower, .hints = {.output = KeepShape().output}};
}

// The first size plays no part, and may be given as -1.
Shape ReadRavelledShape(Attributes& attributes) {
  Shape shape = attributes.Tuple("shape");
  if (shape.empty()) attributes.Fail(Invalid("attribute 'shape' cannot be empty"));
  if (!shape.empty()) shape[0] = 1;
  attributes.Fail(Validate(shape));
  return shape;
}

// This and the next reach no memory through their indices, so as in MXNet any value will do.
Layer Ravel(Attributes& attributes) {
  return LayerOf([shape = ReadRavelledShape(attributes)](Value x) {
    if (x.rank() < 2 || x.dim(0) != shape.rank()) {
      return x.builder().Fail(Invalid("expected ", shape.rank(), " rows of coordinates"));
    }
    const Value strides = AlongAxis(Integers(x.builder(), RowMajorStrides(shape)), x, 0);
    return Cast(SumOver(Cast(x, DType::kInt64) * strides, {0}), x.dtype());
  });
}

Layer Unravel(Attributes& attributes) {
  return LayerOf([shape = ReadRavelledShape(attributes)](Value x) {
    Value rest = InsertAxis(Cast(x, DType::kInt64), 0);
    std::vector<Value> rows(shape.size(), rest);
    for (int axis = shape.rank() - 1; axis > 0; --axis) {
      const Value size = ScalarLike(rest, static_cast<double>(shape[axis]));
      rows[axis] = Apply(ops::BinaryKind::kRemainder, rest, size);
      rest = rest / size;
    }
    rows[0] = rest;
    return Cast(Concat(rows, 0), x.dtype());
  });
}

Layer DiagLayer(int64_t offset, int64_t row_axis, int64_t column_axis) {
  return LayerOf([=](Value x) {
    if (x.rank() == 1) return DiagonalMatrices(x, offset);
    return Diagonal(x, offset, row_axis, column_axis);
  });
}

Layer Diag(Attributes& attributes) {
  const int64_t offset = attributes.Int("k", 0);
  const int64_t row_axis = attributes.Int("axis1", 0);
  return DiagLayer(offset, row_axis, attributes.Int("axis2", 1));
}

Layer DiagFlat(Attributes& attributes) {
  return LayerOf(
      [k = attributes.Int("k", 0)](Value x) { return DiagonalMatrices(Flatten(x, 0), k); });
}

template <bool kSum>
Layer NumpyDiagonal(Attributes& attributes) {
  const int64_t offset = attributes.Int("offset", 0);
  const int64_t row_axis = attributes.Int("axis1", 0);
  const int64_t column_axis = attributes.Int("axis2", 1);
  return LayerOf([=](Value x) {
    const Value diagonal = Diagonal(x, offset, row_axis, column_axis);
    return kSum ? SumOver(diagonal, {-1}) : diagonal;
  });
}

// A vector counts as every row of a square matrix.
Layer LowerTriangle(Attributes& attributes) {
  return LayerOf([k = attributes.Int("k", 0)](Value x) {
    return Triangle(x.rank() == 1 ? Broadcast(x, {x.dim(0), x.dim(0)}) : x, k, /*lower=*/true);
  });
}

constexpr Slot kTableIndices[] = {{"a"}, {"indices"}};
constexpr Slot kDataIndices[] = {{"data"}, {"indices"}};
constexpr Slot kDataIndex[] = {{"data"}, {"index"}};
constexpr Slot kDataWeight[] = {{"data"}, {"weight", Slot::kWeight}};
constexpr Slot kIndices[] = {{"indices"}};
constexpr Slot kCondition[] = {{"condition"}};
constexpr Slot kConditionX[] = {{"condition"}, {"x"}};
constexpr Slot kConditionXY[] = {{"condition"}, {"x"}, {"y"}};
constexpr Slot kOldIndexNew[] = {{"old_tensor"}, {"index_vector"}, {"new_tensor"}};

using enum Category;

constexpr Operator kRows[] = {
    {"Embedding", "_npx_embedding", kNeuralNetwork, "Looks up rows; indices are clamped.",
     kDataWeight, Embedding<IndexMode::kClamp>},
    {"_contrib_SparseEmbedding", "", kNeuralNetwork, "Looks up rows; a bad index is an error.",
     kDataWeight, Embedding<IndexMode::kRefuse>},

    {"take", "_npi_take", kIndexing, "Looks up entries along an axis.", kTableIndices, Take},
    {"batch_take", "", kIndexing, "Takes one entry of each row.", kTableIndices, BatchTake},
    {"pick", "choose_element_0index _npx_pick", kIndexing, "Takes one entry along an axis.",
     kDataIndex, Pick},
    {"one_hot", "_npx_one_hot", kIndexing, "Marks each index in a new last axis.", kIndices,
     OneHotLayer, kPlainNames, kZeroGradient},
    {"where", "", kIndexing, "x where the condition holds, and y elsewhere.", kConditionXY, Where},
    {"_npi_where", "", kIndexing, "x or y by a condition, broadcast.", kConditionXY, NumpyWhere},
    {"_npi_where_lscalar", "", kIndexing, "A scalar where the condition holds.", kConditionX,
     WhereWithScalar<true>},
    {"_npi_where_rscalar", "", kIndexing, "A scalar where the condition fails.", kConditionX,
     WhereWithScalar<false>},
    {"_npi_where_scalar2", "", kIndexing, "One of two scalars by a condition.", kCondition,
     WhereWithScalars, kPlainNames, kZeroGradient},
    {"gather_nd", "_npi_gather_nd _npx_gather_nd", kIndexing, "Looks up entries by coordinates.",
     kDataIndices, GatherNdLayer},
    {"scatter_nd", "", kIndexing, "Writes entries into zeros by coordinates.", kDataIndices,
     ScatterNdLayer<false>},
    {"_backward_gather_nd", "", kIndexing, "Adds entries into zeros by coordinates.", kDataIndices,
     ScatterNdLayer<true>},
    {"_contrib_index_copy", "", kIndexing, "Replaces chosen rows.", kOldIndexNew, IndexCopy},
    {"_ravel_multi_index", "ravel_multi_index", kIndexing, "Turns coordinates into flat indices.",
     kData, Ravel, kPlainNames, kZeroGradient},
    {"_unravel_index", "unravel_index", kIndexing, "Turns flat indices into coordinates.", kData,
     Unravel, kPlainNames, kZeroGradient},
    {"diag", "_np_diag", kIndexing, "Takes a diagonal, or makes a vector one.", kData, Diag},
    {"_np_diagflat", "", kIndexing, "Makes all the entries a diagonal.", kData, DiagFlat},
    {"_np_diagonal", "", kIndexing, "Takes a diagonal of two axes.", kData, NumpyDiagonal<false>},
    {"_np_trace", "", kReduce, "Sums a diagonal of two axes.", kData, NumpyDiagonal<true>},
    {"_npi_tril", "", kIndexing, "Zeros what lies above a diagonal.", kData, LowerTriangle},
};

}  // namespace

std::span<const Operator> IndexingOperators() { return kRows; }

}  // namespace predictd::mxnet
