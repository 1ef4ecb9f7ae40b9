// Draws which parts of a picture matter.
#pragma once

#include <span>
#include <string>

#include "core/tensor/tensor.h"

namespace predictd::image {

struct HeatMap {
  Tensor heat;     // float32 [height, width], finite and not negative.
  Tensor picture;  // float32, of any range: [height, width, channels] or [channels, height, width].
  bool has_channels_last = false;
};

// A PNG file with the maps side by side, each over its picture in grey. They have one size, which
// is not empty; small ones are enlarged.
absl::StatusOr<std::string> DrawHeatMaps(std::span<const HeatMap> maps);

}  // namespace predictd::image
