// Operators that change a tensor's shape or dtype, or stretch it.
#include <algorithm>

#include "core/frontends/mxnet/operators/families.h"
#include "core/frontends/mxnet/operators/reshape_codes.h"
#include "core/graph/indexing.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;

Layer CastLayer(Attributes& attributes) {
  const DType dtype = attributes.RequiredDType("dtype");
  Layer layer = Elementwise([dtype](Value x) { return RoundTo(x, dtype); });
  layer.dtype = FixedDType(dtype);
  return layer;
}

Layer CastStorage(Attributes& attributes) {
  attributes.Ignore({"stype"});
  return Elementwise(Unchanged);
}

// Mixed precision's casts leave integers alone.
Layer CastFloats(Attributes& attributes) {
  const DType dtype = attributes.RequiredDType("dtype");
  Layer layer = Elementwise([=](Value x) { return IsFloat(x.dtype()) ? RoundTo(x, dtype) : x; });
  layer.dtype = [=](std::span<const DType> inputs) {
    return IsFloat(inputs[0]) ? dtype : inputs[0];
  };
  return layer;
}

// A layer with an output for each input.
Layer ForEach(int64_t count, const std::function<Value(Value)>& formula) {
  const auto lower = [=](const Call& in) {
    Results results;
    for (const Value input : in.inputs()) results.push_back(formula(input));
    return results;
  };
  return {.lower = lower,
          .input_count = count,
          .output_count = static_cast<int>(count),
          .all_dtypes = [](std::span<const DType> inputs) {
            return std::vector(inputs.begin(), inputs.end());
          }};
}

// Gives the floats the widest or the narrowest of their dtypes.
Layer CastFloatsAlike(Attributes& attributes) {
  const bool narrows = attributes.Bool("cast_narrow", false);
  Layer layer = ForEach(attributes.Count("num_outputs"), Unchanged);
  layer.all_dtypes = [=](std::span<const DType> inputs) {
    std::optional<DType> chosen;
    for (const DType dtype : inputs) {
      if (IsFloat(dtype) && (!chosen || (dtype < *chosen) == narrows)) chosen = dtype;
    }
    std::vector<DType> dtypes(inputs.begin(), inputs.end());
    std::ranges::replace_if(dtypes, IsFloat, chosen.value_or(DType::kFloat32));
    return dtypes;
  };
  return layer;
}

template <int kRank>
Layer AtLeast(Attributes& attributes) {
  return ForEach(attributes.Count("num_args"), [](Value x) {
    const Value y = WithRank(x, std::min(kRank, 2));
    return y.rank() < kRank ? InsertAxis(y, -1) : y;
  });
}

Layer FirstOfTwo(Attributes& /*none*/) {
  return {.lower = [](const Call& in) { return in.Shaped(0, in[1].shape()); },
          .hints = SameShapes()};
}

// Some neighbouring axes of one input. Either end may be counted from the back.
struct AxisSpan {
  std::optional<int64_t> begin;
  std::optional<int64_t> end;

  std::pair<int, int> In(Value x) const {
    const auto place = [&](int64_t bound) { return bound < 0 ? bound + x.rank() : bound; };
    const int64_t from = place(begin.value_or(0));
    const int64_t to = place(end.value_or(x.rank()));
    if (from >= 0 && from <= to && to <= x.rank()) return {from, to};
    x.builder().Fail(Invalid("no axes ", from, " to ", to, " in ", x.shape()));
    return {0, 0};
  }
};

Layer ReshapeLike(Attributes& attributes) {
  const AxisSpan replaced{attributes.OptionalInt("lhs_begin"), attributes.OptionalInt("lhs_end")};
  const AxisSpan copied{attributes.OptionalInt("rhs_begin"), attributes.OptionalInt("rhs_end")};
  return {.lower = [=](const Call& in) {
    const auto [from, to] = replaced.In(in[0]);
    const auto [first, last] = copied.In(in[1]);
    const Shape front = Joined(Part(in[0].shape(), 0, from), Part(in[1].shape(), first, last));
    return Reshape(in[0], Joined(front, Part(in[0].shape(), to)));
  }};
}

Layer ReshapeLayer(const ReshapeCodes& codes) {
  const auto lower = [codes](const Call& in) {
    absl::StatusOr<Shape> shape = codes.Resolve(in[0].shape());
    return shape.ok() ? Reshape(in[0], *std::move(shape)) : in.builder().Fail(shape.status());
  };
  return {.lower = lower, .hints = {.output = [codes](PartialShapes) { return codes.Hint(); }}};
}

Layer ClassicReshape(Attributes& attributes) {
  const Shape shape = attributes.Tuple("shape", Shape());
  const bool reverse = attributes.Bool("reverse", false);
  Shape target = attributes.Tuple("target_shape", Shape());
  const bool keep_highest = attributes.Bool("keep_highest", false);
  if (!shape.empty()) return ReshapeLayer({kClassicCodes, shape, reverse});
  if (target.empty()) {
    attributes.Fail(Invalid("attribute 'shape' is required"));
    return {};
  }
  // In the oldest form it is 0 that means "what is left over".
  std::ranges::replace(target, 0, -1);
  if (keep_highest) target[0] = 0;
  return ReshapeLayer({kClassicCodes, target});
}

Layer NumpyReshape(Attributes& attributes) {
  attributes.Choice("order", {"C"}, "C");
  return ReshapeLayer({kNumpyCodes, attributes.Tuple("newshape")});
}

Layer NumpyExtensionReshape(Attributes& attributes) {
  attributes.Choice("order", {"C"}, "C");
  return ReshapeLayer(
      {kNumpyExtensionCodes, attributes.Tuple("newshape"), attributes.Bool("reverse", false)});
}

Layer FlattenLayer(Attributes& /*none*/) {
  const auto output = [](PartialShapes inputs) {
    if (!FindAxis(inputs[0], 0)) return Shape{kOpen, kOpen};
    const Shape row(inputs[0]->begin() + 1, inputs[0]->end());
    return Shape{inputs[0]->front(), Validate(row).ok() ? row.elements() : kOpen};
  };
  return {.lower = [](const Call& in) { return Flatten(in[0], 1); },
          .hints = {.output = output, .input = KeepShape().input}};
}

Layer ExpandDims(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis");
  const auto output = [axis](PartialShapes inputs) -> PartialShape {
    if (!inputs[0]) return std::nullopt;
    Shape shape = *inputs[0];
    const int64_t place = axis < 0 ? axis + shape.rank() + 1 : axis;
    if (place < 0 || place > shape.rank()) return std::nullopt;
    shape.insert(shape.begin() + place, 1);
    return shape;
  };
  return {.lower = [axis](const Call& in) { return InsertAxis(in[0], axis); },
          .hints = {.output = output}};
}

// Without `axes`, every axis of size 1 goes.
Value Squeezed(Value x, const std::optional<Shape>& axes) {
  constexpr int64_t kGone = -1;
  Shape shape = x.shape();
  if (!axes) std::ranges::replace(shape, 1, kGone);
  for (const int64_t axis : axes.value_or(Shape())) {
    const int counted = x.Axis(axis);
    if (!x.builder().ok() || shape[counted] != 1) {
      return x.builder().Fail(Invalid("cannot squeeze axis ", axis, " of ", x.shape()));
    }
    shape[counted] = kGone;
  }
  shape.erase(std::remove(shape.begin(), shape.end(), kGone), shape.end());
  return Reshape(x, std::move(shape));
}

Layer Squeeze(Attributes& attributes) {
  const std::optional<Shape> axes = attributes.OptionalTuple("axis");
  return {.lower = [axes](const Call& in) { return AtLeastVector(Squeezed(in[0], axes)); }};
}

Layer NumpySqueeze(Attributes& attributes) {
  const std::optional<Shape> axes = attributes.OptionalTuple("axis");
  return {.lower = [axes](const Call& in) { return Squeezed(in[0], axes); }};
}

Layer BroadcastTo(Attributes& attributes) {
  const Shape sizes = attributes.Tuple("shape");
  return {.lower = [sizes](const Call& in) {
    if (in[0].rank() != sizes.rank()) return in.Fail("cannot broadcast to ", sizes);
    Shape shape = sizes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == 0) shape[axis] = in[0].dim(axis);
    }
    return Broadcast(in[0], std::move(shape));
  }};
}

Layer BroadcastAxis(Attributes& attributes) {
  const Shape axes = attributes.Tuple("axis", Shape());
  const Shape sizes = attributes.Tuple("size", Shape());
  if (axes.size() != sizes.size()) {
    attributes.Fail(Invalid("expected one size for each axis, found ", sizes, " for ", axes));
  }
  return {.lower = [=](const Call& in) {
    Shape shape = in[0].shape();
    for (int i = 0; i < axes.rank(); ++i) {
      const int axis = in[0].Axis(axes[i]);
      if (in.builder().ok()) shape[axis] = sizes[i];
    }
    return Broadcast(in[0], std::move(shape));
  }};
}

// The shape lines up from the right, and -2 keeps a size.
Layer NumpyBroadcastTo(Attributes& attributes) {
  return LayerOf([sizes = attributes.Tuple("shape", Shape())](Value x) {
    constexpr int64_t kKeep = -2;
    Shape shape = sizes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == kKeep) shape[axis] = x.dim(axis - shape.rank());
    }
    return Broadcast(x, std::move(shape));
  });
}

Layer BroadcastLike(Attributes& attributes) {
  const Shape own = attributes.Tuple("lhs_axes", Shape());
  const Shape theirs = attributes.Tuple("rhs_axes", Shape());
  if (own.size() != theirs.size()) {
    attributes.Fail(Invalid("expected as many lhs_axes as rhs_axes, found ", own, " and ", theirs));
  }
  return {.lower = [=](const Call& in) {
    if (own.empty() && in[0].rank() != in[1].rank()) return in.Fail("expected equal ranks");
    Shape shape = in[own.empty() ? 1 : 0].shape();
    for (int i = 0; i < own.rank(); ++i) {
      const int axis = in[0].Axis(own[i]);
      if (in.builder().ok()) shape[axis] = in[1].dim(theirs[i]);
    }
    return Broadcast(in[0], std::move(shape));
  }};
}

// Gives each entry of `axis` `count` times in a row.
Value Replicate(Value x, int64_t axis, int64_t count) {
  const int counted = x.Axis(axis);
  const Value thin = InsertAxis(x, counted + 1);
  if (!x.builder().ok()) return thin;
  const Value copies = Broadcast(thin, thin.shape().With(counted + 1, count));
  if (!x.builder().ok()) return copies;
  return Reshape(copies, x.shape().With(counted, x.dim(counted) * count));
}

Layer Repeat(Attributes& attributes) {
  const int64_t count = attributes.Int("repeats");
  const std::optional<int64_t> axis = attributes.OptionalInt("axis");
  return {.lower = [=](const Call& in) {
    return Replicate(axis ? in[0] : Flatten(in[0], 0), axis.value_or(0), count);
  }};
}

Layer TileLayer(Attributes& attributes) {
  const Shape counts = attributes.Tuple("reps");
  return {.lower = [counts](const Call& in) {
    const Shape ones(std::max(in[0].rank() - counts.rank(), 0), 1);
    return Tile(arrays::WithRank(in[0], counts.rank()), arrays::Joined(ones, counts));
  }};
}

using enum Category;

constexpr Operator kRows[] = {
    {"Cast", "cast _npi_cast _npx_cast", kShapeAndType, "Converts to another dtype.", kData,
     CastLayer},
    {"cast_storage", "", kShapeAndType, "The data: every tensor is dense here.", kData,
     CastStorage},
    {"amp_cast", "", kShapeAndType, "Converts floats to another dtype.", kData, CastFloats},
    {"amp_multicast", "", kShapeAndType, "Converts floats to one dtype.", kData, CastFloatsAlike},
    {"_identity_with_attr_like_rhs", "", kShapeAndType, "lhs, which has the shape of rhs.", kLhsRhs,
     FirstOfTwo},
    {"reshape_like", "_npx_reshape_like", kShapeAndType, "Reshapes to another tensor's sizes.",
     kLhsRhs, ReshapeLike},
    {"Reshape", "reshape", kShapeAndType, "Reshapes, with the codes 0, -1, -2, -3 and -4.", kData,
     ClassicReshape},
    {"_np_reshape", "", kShapeAndType, "Reshapes, as NumPy.", kData, NumpyReshape},
    {"_npx_reshape", "_npi_reshape", kShapeAndType, "Reshapes, with the codes -1 to -6.", kData,
     NumpyExtensionReshape},
    {"Flatten", "flatten _npx_batch_flatten", kShapeAndType, "Merges all axes but the first.",
     kData, FlattenLayer},
    {"expand_dims", "_npi_expand_dims", kShapeAndType, "Inserts an axis of size 1.", kData,
     ExpandDims},
    {"squeeze", "", kShapeAndType, "Removes axes of size 1, down to one axis.", kData, Squeeze},
    {"_np_squeeze", "", kShapeAndType, "Removes axes of size 1, as NumPy.", kData, NumpySqueeze},
    {"_np_atleast_1d", "", kShapeAndType, "Makes scalars vectors.", kData, AtLeast<1>},
    {"_np_atleast_2d", "", kShapeAndType, "Gives each input two axes or more.", kData, AtLeast<2>},
    {"_np_atleast_3d", "", kShapeAndType, "Gives each input three axes or more.", kData,
     AtLeast<3>},

    {"broadcast_to", "", kExpanding, "Stretches axes of size 1 to a shape.", kData, BroadcastTo},
    {"broadcast_axis", "broadcast_axes", kExpanding, "Stretches chosen axes of size 1.", kData,
     BroadcastAxis},
    {"_npi_broadcast_to", "", kExpanding, "Stretches to a shape, as NumPy.", kData,
     NumpyBroadcastTo},
    {"broadcast_like", "", kExpanding, "Stretches to another tensor's sizes.", kLhsRhs,
     BroadcastLike},
    {"repeat", "_np_repeat", kExpanding, "Repeats each element along an axis.", kData, Repeat},
    {"tile", "_npi_tile", kExpanding, "Repeats the whole tensor along each axis.", kData,
     TileLayer},
};

}  // namespace

std::span<const Operator> ShapeOperators() { return kRows; }

}  // namespace predictd::mxnet
