#pragma once

#include <algorithm>
#include <optional>

#include "core/backends/cpu/kernel.h"
#include "core/backends/cpu/products/multiply.h"

namespace predictd::cpu {

// A two-dimensional, undilated convolution with constant weights and a blocked result: what the
// back end's own convolutions take.
struct ConvGeometry {
  // Nothing for any other.
  static std::optional<ConvGeometry> Of(const KernelRequest& request);

  struct Axis {
    int64_t input;
    int64_t output;
    int64_t kernel;
    int64_t stride;
    int64_t pad_before;

    // How much of the padded input `outputs` neighbouring outputs read.
    int64_t Reach(int64_t outputs) const { return (outputs - 1) * stride + kernel; }
    bool reads_padding() const { return pad_before > 0 || Reach(output) > input; }
  };

  int64_t images;
  int64_t channels;
  int64_t filters;
  int64_t groups;
  Axis y;
  Axis x;
  int block;
  bool has_plain_input;

  int64_t taps() const { return y.kernel * x.kernel; }
  int64_t input_blocks() const { return DivideUp(channels, block); }
  int64_t output_blocks() const { return DivideUp(filters, block); }
  int64_t input_pixels() const { return y.input * x.input; }
  int64_t output_pixels() const { return y.output * x.output; }
  // In floats, for one block of one image.
  int64_t input_plane() const { return input_pixels() * block; }
  int64_t output_plane() const { return output_pixels() * block; }
  bool has_whole_blocks() const {
    return !has_plain_input && channels % block == 0 && filters % block == 0;
  }

  // Whether each thread can afford a copy of what a few output lines read.
  bool CanCopyLines(int64_t floats_per_pixel) const;
  // Writes line `line` of a block of the padded input, of `x.Reach(x.output)` pixels.
  void CopyPaddedLine(const float* plane, int64_t line, float* to) const;
};

}  // namespace predictd::cpu
