// Operators that tell or change a shape or a dtype, and those that make tensors.
#include <algorithm>

#include "core/flow/sized.h"
#include "core/frontends/onnx/operators/common.h"
#include "core/graph/indexing.h"

namespace predictd::onnx {
namespace {

using namespace arrays;

Formula ShapeOf(Attributes& attributes) {
  const int64_t start = attributes.Int("start", 0);
  const int64_t end = attributes.OptionalInt("end").value_or(kMaxRank);
  return [=](const Call& call) {
    const int rank = call[0].rank();
    const auto place = [rank](int64_t axis) {
      return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
    };
    return Integers(call.builder(), Part(call[0].shape(), place(start), place(end)));
  };
}

Formula Size(Attributes& /*none*/) {
  return [](const Call& call) {
    return call.builder().Scalar(static_cast<double>(call[0].shape().elements()), DType::kInt64);
  };
}

Formula ToShape(Attributes& attributes) {
  const bool zero_copies = !attributes.Bool("allowzero", false);
  return [=](const Call& call) {
    const Shape& old = call[0].shape();
    const Shape asked = call.KnownInts(call[1]);
    Shape shape = asked;
    std::optional<int> open;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (asked[axis] == 0 && zero_copies) {
        call.Require(old.HasAxis(axis), "the 0 in ", asked, " has no size to copy from ", old);
        shape[axis] = old[axis];
      } else if (asked[axis] == -1) {
        call.Require(!open, "only one size may be -1, found ", asked);
        open = axis;
        shape[axis] = 1;
      }
    }
    RequireSizes(call, shape);
    if (open) {
      const int64_t rest = shape.elements();
      call.Require(rest != 0 && old.elements() % rest == 0, "cannot reshape ", old, " to ", asked);
      shape[*open] = old.elements() / rest;
    }
    return Reshape(call[0], shape);
  };
}

Formula ToMatrix(Attributes& attributes) {
  const int64_t axis = attributes.Int("axis", 1);
  return [=](const Call& call) {
    const Value x = call[0];
    const int split = axis == x.rank() ? x.rank() : x.Axis(axis);
    return Reshape(x, {x.shape().Product(0, split), x.shape().Product(split, x.rank())});
  };
}

Formula Squeeze(Attributes& attributes) {
  return [given = MovedInts(attributes, "axes", 13, 1)](const Call& call) {
    const Value x = call[0];
    const Shape axes = ResolveAxes(call, given.Find(call).value_or(Shape()), x.rank());
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      const bool goes = axes.empty() ? x.dim(axis) == 1 : std::ranges::count(axes, axis) > 0;
      call.Require(!goes || x.dim(axis) == 1, "cannot squeeze axis ", axis, " of ", x.shape());
      if (!goes) shape.push_back(x.dim(axis));
    }
    return Reshape(x, shape);
  };
}

Formula Unsqueeze(Attributes& attributes) {
  return [given = MovedInts(attributes, "axes", 13, 1)](const Call& call) {
    Shape shape = call[0].shape();
    Shape axes = given.Get(call);
    RequireSizes(call, Shape(shape.size() + axes.size(), 1));
    axes = ResolveAxes(call, axes, shape.rank() + axes.rank());
    std::ranges::sort(axes);
    for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
    return Reshape(call[0], shape);
  };
}

Formula Permute(Attributes& attributes) {
  return [order = attributes.OptionalInts("perm")](const Call& call) {
    Shape reversed = AxisRange(0, call[0].rank());
    std::ranges::reverse(reversed);
    return Transpose(call[0], order.value_or(reversed));
  };
}

Formula Expand(Attributes& /*none*/) {
  return [](const Call& call) {
    const Shape asked = call.KnownInts(call[1]);
    RequireSizes(call, asked);
    const absl::StatusOr<Shape> shape = ops::BroadcastShapes(call[0].shape(), asked);
    if (!shape.ok()) call.Fail(shape.status());
    return Broadcast(call[0], *shape);
  };
}

Formula Repeat(Attributes& /*none*/) {
  return [](const Call& call) { return Tile(call[0], call.KnownInts(call[1])); };
}

DepthOrder ReadDepthOrder(Attributes& attributes) {
  return attributes.Choice("mode", {"DCR", "CRD"}, "DCR") == "DCR" ? DepthOrder::kBlockFirst
                                                                   : DepthOrder::kChannelFirst;
}

Formula ChannelsToBlocks(Attributes& attributes) {
  const int64_t side = ReadCount(attributes, "blocksize");
  const DepthOrder order = ReadDepthOrder(attributes);
  return [=](const Call& call) { return DepthToSpace(call[0], side, order); };
}

Formula BlocksToChannels(Attributes& attributes) {
  const int64_t side = ReadCount(attributes, "blocksize");
  const DepthOrder order = ReadDepthOrder(attributes);
  return [=](const Call& call) {
    const Value y = SpaceToDepth(call[0], side);
    if (order == DepthOrder::kBlockFirst) return y;
    const Value split = Reshape(y, {y.dim(0), side * side, call[0].dim(1), y.dim(2), y.dim(3)});
    return Reshape(MoveAxis(split, 1, 2), y.shape());
  };
}

// These bear only on the 8-bit floats.
void IgnoreRounding(Attributes& attributes) {
  attributes.Ignore("saturate");
  attributes.Ignore("round_mode");
}

Formula CastTo(Attributes& attributes) {
  IgnoreRounding(attributes);
  const DType dtype = ReadRequiredDType(attributes, "to");
  return [=](const Call& call) { return Cast(call[0], dtype); };
}

Formula CastLike(Attributes& attributes) {
  IgnoreRounding(attributes);
  return [](const Call& call) { return Cast(call[0], call[1].dtype()); };
}

Formula BitCast(Attributes& attributes) {
  const DType to = ReadRequiredDType(attributes, "to");
  return [=](const Call& call) {
    const DType from = call[0].dtype();
    call.Require(SizeOf(from) == SizeOf(to), from, " and ", to, " differ in size");
    if (from != to && (IsFloat(from) || IsFloat(to))) {
      call.Fail(Unsupported("reading the bits of ", from, " as ", to, " is not supported"));
    }
    return Cast(call[0], to);
  };
}

Formula ConstantOfShape(Attributes& attributes) {
  return [value = attributes.OptionalTensor("value")](const Call& call) {
    GraphBuilder& builder = call.builder();
    const Shape shape = call.KnownInts(call[0]);
    RequireSizes(call, shape);
    return Broadcast(value ? AsScalar(call, builder.Literal(*value)) : builder.Scalar(0), shape);
  };
}

Formula EyeLike(Attributes& attributes) {
  const std::optional<DType> dtype = ReadDType(attributes, "dtype");
  const int64_t diagonal = attributes.Int("k", 0);
  return [=](const Call& call) {
    const Value x = call[0];
    RequireRank(call, "an input", x, 2);
    const Value numbers = DiagonalNumbers(call.builder(), x.dim(0), x.dim(1));
    return Cast(Equal(numbers, Integers(call.builder(), {diagonal})), dtype.value_or(x.dtype()));
  };
}

Formula Range(Attributes& attributes) {
  attributes.Ignore("stash_type");  // Floats are counted in float64.
  return [](const Call& call) {
    const DType dtype = call[0].dtype();
    const auto term = [&](int slot) {
      return Cast(call[slot], IsFloat(dtype) ? DType::kFloat64 : dtype);
    };
    return Cast(flow::Range(call, term(0), term(1), term(2)), dtype);
  };
}

using enum Category;
constexpr GradientSupport kZero = GradientSupport::kZero;

constexpr Operator kRows[] = {
    {"Shape", kShapeAndType, "The sizes of some or all axes.", "data", ShapeOf, kZero},
    {"Size", kShapeAndType, "The number of elements.", "data", Size, kZero},
    {"Reshape", kShapeAndType, "The same elements in another shape.", "data shape", ToShape},
    {"Flatten", kShapeAndType, "Makes a matrix, split at an axis.", "input", ToMatrix},
    {"Squeeze", kShapeAndType, "Removes axes of size 1.", "data axes?", Squeeze},
    {"Unsqueeze", kShapeAndType, "Adds axes of size 1.", "data axes?", Unsqueeze},
    {"Cast", kShapeAndType, "Converts to a dtype.", "input", CastTo},
    {"CastLike", kShapeAndType, "Converts to another's dtype.", "input target_type", CastLike},
    {"BitCast", kShapeAndType, "Reads integers' bits as other integers.", "input", BitCast, kZero},
    {"Expand", kExpanding, "Broadcasts against a shape.", "input shape", Expand},
    {"Tile", kExpanding, "Repeats the whole along each axis.", "input repeats", Repeat},
    {"Transpose", kRearranging, "Reorders the axes.", "data", Permute},
    {"DepthToSpace", kRearranging, "Spreads channels over pixels.", "input", ChannelsToBlocks},
    {"SpaceToDepth", kRearranging, "Gathers pixels into channels.", "input", BlocksToChannels},
    {"ConstantOfShape", kCreation, "Fills a shape with a value.", "input", ConstantOfShape, kZero},
    {"EyeLike", kCreation, "A matrix with ones on one diagonal.", "input", EyeLike, kZero},
    {"Range", kCreation, "Evenly spaced numbers.", "start limit delta", Range},
};

}  // namespace

std::span<const Operator> ShapeOperators() { return kRows; }

}  // namespace predictd::onnx
