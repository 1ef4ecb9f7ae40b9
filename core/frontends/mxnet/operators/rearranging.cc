// Operators that put a tensor's axes or entries in another order, or pad it with its own entries.
#include <algorithm>

#include "core/frontends/mxnet/operators/families.h"
#include "core/graph/indexing.h"

namespace predictd::mxnet {
namespace {

using namespace arrays;

// A transpose whose order follows from the rank. An order that does not fit is an error later.
Layer Permutation(const std::function<Shape(int rank)>& order_for) {
  const auto permute = [=](const PartialShape& from, bool backward) -> PartialShape {
    if (!from) return std::nullopt;
    const Shape order = order_for(from->rank());
    if (order.rank() != from->rank()) return std::nullopt;
    Shape to(order.size(), kOpen);
    for (int axis = 0; axis < order.rank(); ++axis) {
      const std::optional<int> source = FindAxis(from, order[axis]);
      if (!source) return std::nullopt;
      to[backward ? *source : axis] = (*from)[backward ? axis : *source];
    }
    return to;
  };
  return {.lower = [=](const Call& in) { return Transpose(in[0], order_for(in[0].rank())); },
          .hints = {.output = [=](PartialShapes inputs) { return permute(inputs[0], false); },
                    .input = [=](const PartialShape& wanted,
                                 PartialShapes) { return permute(wanted, true); }}};
}

Layer TransposeLayer(Attributes& attributes) {
  return Permutation([axes = attributes.Tuple("axes", Shape())](int rank) {
    if (!axes.empty()) return axes;
    Shape reversed = AxisRange(0, rank);
    std::ranges::reverse(reversed);
    return reversed;
  });
}

Layer SwapAxis(Attributes& attributes) {
  const int64_t dim1 = attributes.Int("dim1", 0);
  const int64_t dim2 = attributes.Int("dim2", 0);
  return Permutation([=](int rank) {
    Shape order = AxisRange(0, rank);
    const std::optional<int> first = FindAxis(order, dim1);
    const std::optional<int> second = FindAxis(order, dim2);
    if (!first || !second) return Shape{dim1, dim2};  // So that the error names the axis.
    std::swap(order[*first], order[*second]);
    return order;
  });
}

Layer Reverse(Attributes& attributes) {
  const Shape axes = attributes.Tuple("axis");
  return Elementwise([axes](Value x) {
    for (const int64_t axis : axes) x = Reversed(x, axis);
    return x;
  });
}

// The other axes keep their order.
Layer MoveAxes(Attributes& attributes) {
  const Shape sources = attributes.Tuple("source");
  const Shape targets = attributes.Tuple("destination");
  if (sources.size() != targets.size()) {
    attributes.Fail(Invalid("cannot move axes ", sources, " to ", targets));
  }
  return Permutation([=](int rank) {
    Shape order(rank, kOpen);
    for (int i = 0; i < sources.rank(); ++i) {
      const std::optional<int> source = FindAxis(order, sources[i]);
      const std::optional<int> target = FindAxis(order, targets[i]);
      // So that the error names the axes.
      if (!source || !target || order[*target] != kOpen) return Joined(sources, targets);
      order[*target] = *source;
    }
    for (int axis = 0; axis < rank; ++axis) {
      auto* const free = std::ranges::find(order, kOpen);
      if (free != order.end() && std::ranges::count(order, axis) == 0) *free = axis;
    }
    return order;
  });
}

Layer NumpyFlip(Attributes& attributes) {
  return Elementwise([axes = attributes.OptionalTuple("axis")](Value x) {
    for (const int64_t axis : axes.value_or(AxisRange(0, x.rank()))) x = Reversed(x, axis);
    return x;
  });
}

Layer Roll(Attributes& attributes) {
  const Shape shifts = attributes.Tuple("shift");
  const std::optional<Shape> axes = attributes.OptionalTuple("axis");
  if (shifts.size() != 1 && (!axes || shifts.size() != axes->size())) {
    attributes.Fail(Invalid("expected one shift, or one for each axis, found ", shifts));
  }
  return Elementwise([=](Value x) {
    if (!axes) return Reshape(Rolled(Flatten(x, 0), 0, shifts[0]), x.shape());
    for (int i = 0; i < axes->rank(); ++i) {
      x = Rolled(x, (*axes)[i], shifts[shifts.size() == 1 ? 0 : i]);
    }
    return x;
  });
}

// Each quarter turn goes from the first axis toward the second.
Layer Rotate(Attributes& attributes) {
  const int64_t turns = (attributes.Int("k", 1) % 4 + 4) % 4;
  const Shape axes = attributes.Tuple("axes", Shape{0, 1});
  if (axes.size() != 2) attributes.Fail(Invalid("expected two axes, found ", axes));
  return LayerOf([=](Value x) {
    const int first = x.Axis(axes[0]);
    const int second = x.Axis(axes[1]);
    if (first == second) return x.builder().Fail(Invalid("expected two axes, found ", axes));
    const Shape swapped = AxisRange(0, x.rank()).With(first, second).With(second, first);
    if (turns >= 2) x = Reversed(x, first);
    if (turns == 1 || turns == 2) x = Reversed(x, second);
    return turns % 2 == 1 ? Transpose(x, swapped) : x;
  });
}

template <bool kToSpace>
Layer MoveBlocks(Attributes& attributes) {
  Layer layer = LayerOf([side = attributes.Count("block_size")](Value x) {
    return kToSpace ? DepthToSpace(x, side, DepthOrder::kBlockFirst) : SpaceToDepth(x, side);
  });
  layer.hints.input = [](const PartialShape&, PartialShapes) { return Shape(4, kOpen); };
  return layer;
}

Layer NumpyPad(Attributes& attributes) {
  const Shape widths = attributes.NestedTuple("pad_width");
  const std::string_view mode = attributes.Choice(
      "mode", {"constant", "edge", "reflect", "symmetric", "maximum", "minimum"}, "constant");
  const double constant = attributes.Float("constant_value", 0);
  attributes.Choice("reflect_type", {"even"}, "even");
  return LayerOf([=](Value x) {
    if (widths.size() != 2 * x.shape().size() ||
        std::ranges::any_of(widths, [](int64_t width) { return width < 0; })) {
      return x.builder().Fail(
          Invalid("expected two widths of 0 or more for each axis, found ", widths));
    }
    for (int axis = 0; axis < widths.rank() / 2; ++axis) {
      const int64_t before = widths[2 * static_cast<size_t>(axis)];
      const int64_t after = widths[2 * static_cast<size_t>(axis) + 1];
      if (before == 0 && after == 0) continue;
      if (mode == "constant") {
        x = PadWith(ScalarLike(x, constant), x, axis, before, after);
      } else if (mode == "maximum" || mode == "minimum") {
        const auto kind = mode == "maximum" ? ops::ReduceKind::kMaximum : ops::ReduceKind::kMinimum;
        x = PadWith(Reduce(kind, x, {axis}, true), x, axis, before, after);
      } else {
        const Continuation mirror =
            mode == "reflect" ? Continuation::kReflect : Continuation::kSymmetric;
        x = PadWithEntries(x, axis, before, after, mode == "edge" ? Continuation::kEdge : mirror);
      }
    }
    return x;
  });
}

using enum Category;

constexpr Operator kRows[] = {
    {"transpose", "_np_transpose", kRearranging, "Reorders the axes.", kData, TransposeLayer},
    {"SwapAxis", "swapaxes _npi_swapaxes", kRearranging, "Exchanges two axes.", kData, SwapAxis},
    {"reverse", "flip", kRearranging, "Reverses the order along axes.", kData, Reverse},
    {"_npi_flip", "", kRearranging, "Reverses the order along axes, as NumPy.", kData, NumpyFlip},
    {"_np_moveaxis", "", kRearranging, "Moves axes to other places.", kData, MoveAxes},
    {"_np_roll", "", kRearranging, "Shifts entries around along axes.", kData, Roll},
    {"_npi_rot90", "", kRearranging, "Turns the plane of two axes by quarters.", kData, Rotate},
    {"depth_to_space", "", kRearranging, "Makes channels blocks of pixels.", kData,
     MoveBlocks<true>},
    {"space_to_depth", "", kRearranging, "Makes blocks of pixels channels.", kData,
     MoveBlocks<false>},
    {"_npi_pad", "", kExpanding, "Pads every axis, as NumPy.", kData, NumpyPad},
};

}  // namespace

std::span<const Operator> RearrangingOperators() { return kRows; }

}  // namespace predictd::mxnet
