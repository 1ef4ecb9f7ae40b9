// How ONNX's convolutions and pools slide a kernel over images [N, C, spatial...].
#pragma once

#include <cstdint>

#include "core/frontends/onnx/operators/common.h"

namespace predictd::onnx {

// Each field has one entry for each spatial axis.
struct Placement {
  Shape extent;
  Shape kernel;
  ops::Window window;
  Shape overhang;  // As in ops::Pool.
  Shape places;

  // The int64 pixel that each tap reads at each place, as [taps, places] with all three flattened.
  // The padding is one more pixel, after the last.
  Value Pixels(GraphBuilder& builder) const;
  // What the taps read of `images`, as [N, C, taps, places].
  Value Patches(Value images, Value padding) const;
};

// The attributes. An empty list stands for its default.
struct Sliding {
  enum AutoPad : uint8_t { kExplicit, kSameUpper, kSameLower, kValid };

  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads;
  AutoPad auto_pad = kExplicit;
  bool rounds_up = false;

  // `ReadSteps` reads strides, dilations and pads alone.
  static Sliding ReadSteps(Attributes& attributes);
  static Sliding ReadForConv(Attributes& attributes);
  static Sliding ReadForPool(Attributes& attributes);

  bool pads_itself() const { return auto_pad == kSameUpper || auto_pad == kSameLower; }
  // The share of `total` padding that goes before an axis.
  int64_t PadBefore(int64_t total) const {
    return auto_pad == kSameUpper ? total / 2 : total - total / 2;
  }

  // The checked attributes for a kernel, before any automatic padding.
  ops::Window WindowFor(const Call& call, const Shape& taps) const;
  Placement Place(const Call& call, const Shape& extent, const Shape& taps) const;
};

// How far a kernel reaches along one axis.
inline int64_t SpanOf(int64_t kernel, int64_t dilation) { return (kernel - 1) * dilation + 1; }

// The shape after its first two axes. There must be some.
Shape SpatialAxes(const Call& call, Value x);

}  // namespace predictd::onnx
