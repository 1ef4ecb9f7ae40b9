#include "core/image/heat_map.h"

#include <png.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace predictd::image {
namespace {

using Colour = std::array<float, 3>;

constexpr int64_t kLeastSide = 256;
constexpr int64_t kGap = 4;
constexpr float kBrightestGrey = 150;
// A few pixels often far outweigh the rest, so those above this quantile all look the hottest.
constexpr double kHottestQuantile = 0.99;

// From dark red through yellow to white.
Colour Glow(float heat) {
  const auto channel = [&](float start, float end) {
    return 255 * std::clamp((heat - start) / (end - start), 0.0F, 1.0F);
  };
  return {channel(-0.3F, 0.4F), channel(0.35F, 0.85F), channel(0.8F, 1.1F)};
}

// From 0 to 1.
std::vector<float> Levels(const Tensor& heat) {
  std::vector<float> levels(heat.values<float>().begin(), heat.values<float>().end());
  std::vector<float> sorted = levels;
  const auto quantile = sorted.begin() + static_cast<int64_t>(sorted.size() * kHottestQuantile);
  std::ranges::nth_element(sorted, quantile);
  const float hottest = *quantile > 0 ? *quantile : std::ranges::max(levels);
  for (float& level : levels) level = hottest > 0 ? std::min(level / hottest, 1.0F) : 0;
  return levels;
}

// From 0 to 1.
std::vector<float> Greys(const HeatMap& map) {
  const std::span<const float> values = map.picture.values<float>();
  const int64_t pixels = map.heat.shape().elements();
  const int64_t channels = std::ssize(values) / pixels;
  std::vector<double> sums(pixels);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (std::isfinite(values[i]))
      sums[map.has_channels_last ? i / channels : i % pixels] += values[i];
  }
  const auto [least, most] = std::ranges::minmax(sums);
  std::vector<float> greys;
  greys.reserve(pixels);
  for (const double sum : sums) {
    greys.push_back(most > least ? static_cast<float>((sum - least) / (most - least)) : 0);
  }
  return greys;
}

// `corner` is the tile's first byte, in RGB rows of `stride` bytes.
void Paint(const HeatMap& map, int64_t zoom, uint8_t* corner, int64_t stride) {
  const std::vector<float> levels = Levels(map.heat);
  const std::vector<float> greys = Greys(map);
  const Shape& shape = map.heat.shape();
  for (int64_t y = 0; y < shape[0] * zoom; ++y) {
    uint8_t* out = corner + y * stride;
    for (int64_t x = 0; x < shape[1] * zoom; ++x) {
      const int64_t pixel = y / zoom * shape[1] + x / zoom;
      for (const float glow : Glow(levels[pixel])) {
        *out++ =
            static_cast<uint8_t>(std::lerp(greys[pixel] * kBrightestGrey, glow, levels[pixel]));
      }
    }
  }
}

absl::StatusOr<std::string> EncodePng(const Tensor& rgb) {
  png_image png{.version = PNG_IMAGE_VERSION,
                .width = static_cast<png_uint_32>(rgb.shape()[1]),
                .height = static_cast<png_uint_32>(rgb.shape()[0]),
                .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&png, bytes.data(), &size, 0, rgb.bytes().data(), 0, nullptr) ==
      0) {
    return Invalid("cannot make a PNG file: ", static_cast<const char*>(png.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

absl::StatusOr<std::string> DrawHeatMaps(std::span<const HeatMap> maps) {
  const Shape& shape = maps.front().heat.shape();
  const int64_t zoom = 1 + (kLeastSide - 1) / std::max(shape[0], shape[1]);
  const int64_t down = shape[0] * zoom + kGap;
  const int64_t across = shape[1] * zoom + kGap;
  const auto columns = static_cast<int64_t>(std::ceil(std::sqrt(maps.size())));
  const int64_t rows = (std::ssize(maps) + columns - 1) / columns;
  PD_ASSIGN_OR_RETURN(
      Tensor rgb,
      Tensor::Allocate({DType::kUint8, {rows * down - kGap, columns * across - kGap, 3}}));
  const std::span<uint8_t> bytes = rgb.mutable_values<uint8_t>();
  std::ranges::fill(bytes, 255);
  const int64_t stride = rgb.shape()[1] * 3;
  for (int64_t i = 0; i < std::ssize(maps); ++i) {
    Paint(maps[i], zoom, &bytes[i / columns * down * stride + i % columns * across * 3], stride);
  }
  return EncodePng(rgb);
}

}  // namespace predictd::image
