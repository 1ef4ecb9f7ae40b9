#include "core/ops/window.h"

#include <algorithm>

namespace predictd::ops {
namespace {

// Keeps the products and sums below within int64_t, and each number within oneDNN's int.
constexpr int64_t kMaxSetting = int64_t{1} << 28;

absl::Status CheckSetting(const char* name, const Shape& values, int axes, int64_t least) {
  const bool in_range = std::all_of(values.begin(), values.end(), [&](int64_t value) {
    return value >= least && value <= kMaxSetting;
  });
  if (values.rank() == axes && in_range) return absl::OkStatus();
  return Invalid("expected a ", name, " of ", axes, " numbers from ", least, " to ", kMaxSetting,
                 ", found ", values);
}

}  // namespace

absl::StatusOr<Shape> Window::Places(const Shape& extent, const Shape& kernel) const {
  const int axes = extent.rank();
  if (axes < 1 || axes > 3) return Invalid("expected 1 to 3 spatial axes, found ", axes);
  PD_RETURN_IF_ERROR(CheckSetting("kernel", kernel, axes, 1));
  PD_RETURN_IF_ERROR(WithContext(Validate(kernel), "the kernel"));
  PD_RETURN_IF_ERROR(CheckSetting("stride", stride, axes, 1));
  PD_RETURN_IF_ERROR(CheckSetting("dilation", dilation, axes, 1));
  PD_RETURN_IF_ERROR(CheckSetting("padding", pad_before, axes, 0));
  PD_RETURN_IF_ERROR(CheckSetting("padding", pad_after, axes, 0));
  Shape places(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t span = (kernel[axis] - 1) * dilation[axis] + 1;
    const int64_t padded = pad_before[axis] + extent[axis] + pad_after[axis];
    if (span > padded) {
      return Invalid("the input is too small: a kernel of ", kernel, " spans ", span,
                     " along spatial axis ", axis, ", but ", extent, " has only ", padded,
                     " with its padding");
    }
    places[axis] = (padded - span) / stride[axis] + 1;
  }
  return places;
}

}  // namespace predictd::ops
