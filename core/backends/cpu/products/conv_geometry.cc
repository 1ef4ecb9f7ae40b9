#include "core/backends/cpu/products/conv_geometry.h"

#include "core/backends/cpu/threads.h"

namespace predictd::cpu {

std::optional<ConvGeometry> ConvGeometry::Of(const KernelRequest& request) {
  const auto* op = request.node.As<ops::Conv>();
  if (op == nullptr || request.node.type.dtype != DType::kFloat32) return std::nullopt;
  const Shape& input = request.input(0).shape;
  const Shape& weights = request.input(1).shape;
  const int block = op->output_block;
  // Other blocks come only from the GPU's passes.
  if ((block != 8 && block != 16) || block % VectorLanes() != 0 ||
      (op->input_block != block && op->input_block != ops::kPlain) ||
      op->window.dilation != Shape{1, 1} || input.elements() == 0 || !request.CanPack(1)) {
    return std::nullopt;
  }
  const auto axis = [&](int index) {
    return Axis{.input = input[2 + index],
                .output = request.node.type.shape[2 + index],
                .kernel = weights[2 + index],
                .stride = op->window.stride[index],
                .pad_before = op->window.pad_before[index]};
  };
  const ConvGeometry geometry{.images = input[0],
                              .channels = weights[1] * op->groups,
                              .filters = weights[0],
                              .groups = op->groups,
                              .y = axis(0),
                              .x = axis(1),
                              .block = block,
                              .has_plain_input = op->input_block == ops::kPlain};
  // A padded copy would be mostly what the kernel steps over.
  const auto leaps = [](const Axis& along) { return along.stride > 2 * along.kernel; };
  if (leaps(geometry.y) || leaps(geometry.x)) return std::nullopt;
  return geometry;
}

bool ConvGeometry::CanCopyLines(int64_t floats_per_pixel) const {
  constexpr int64_t kLines = 5;
  constexpr double kMaxFloats = 2 << 20;
  const auto lines = static_cast<double>(y.Reach(std::min(kLines, images * y.output)));
  const double floats = lines * static_cast<double>(x.Reach(x.output)) * floats_per_pixel;
  // Each thread has its own copy. Unless they are small, together they may only match the input.
  const auto input = static_cast<double>(images * channels * input_pixels());
  return floats <= std::clamp(input / ThreadCount(), kMaxFloats / 4, kMaxFloats);
}

void ConvGeometry::CopyPaddedLine(const float* plane, int64_t line, float* to) const {
  const int64_t width = x.Reach(x.output);
  const int64_t source = line - y.pad_before;
  const int64_t before = source >= 0 && source < y.input ? std::min(x.pad_before, width) : width;
  const int64_t real = std::min(x.input, width - before);
  std::fill_n(to, before * block, 0.0F);
  if (real > 0) std::copy_n(plane + source * x.input * block, real * block, to + before * block);
  std::fill(to + (before + real) * block, to + width * block, 0.0F);
}

}  // namespace predictd::cpu
