#pragma once

#include "core/backends/cpu/products/conv_geometry.h"

namespace predictd::cpu {

// Some whole output lines of one block of channels.
struct DepthwiseLines {
  const float* padded;  // The lines that they read, each of `x.Reach(x.output)` pixels.
  int64_t lines;
  const float* weights;   // [tap][lane]
  const float* bias;      // Or null.
  const float* residual;  // Or null. May be the output.
  float* output;
  const Activation& activation;
};

void FilterLines(const ConvGeometry& conv, const DepthwiseLines& work);

}  // namespace predictd::cpu
