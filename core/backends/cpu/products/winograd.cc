#include "core/backends/cpu/products/winograd.h"

#include "core/backends/cpu/products/panels.h"
#include "core/backends/cpu/products/winograd_transforms.h"
#include "core/backends/cpu/products/work_split.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

// Cycles of one core for one image. Tile 1 is the direct convolution.
double EstimateCycles(const ConvGeometry& conv, int tile) {
  // From main memory. The weights of a whole network seldom fit a cache.
  constexpr double kWeightsPerCycle = 1.1;
  constexpr double kCyclesPerTransformedVector = 3.5;
  // Many processors take two turns over an AVX-512 vector.
  const auto lanes = static_cast<double>(std::min<int64_t>(VectorLanes(), 8));
  const auto terms = static_cast<double>((tile + 2) * (tile + 2));
  const auto tiles =
      static_cast<double>(DivideUp(conv.y.output, tile) * DivideUp(conv.x.output, tile));
  const double weights = terms * static_cast<double>(conv.channels * conv.filters);
  const double product = weights * std::max(tiles / (2 * lanes), 1 / kWeightsPerCycle);
  const double vectors = terms * tiles * static_cast<double>(conv.channels + conv.filters) / lanes;
  return product + (tile == 1 ? 0 : vectors * kCyclesPerTransformedVector);
}

// Few enough that a band's patches stay in the L2 cache, and enough to reuse each weight.
int64_t MaxBandTiles(const WinogradTiling& tiling) {
  constexpr int64_t kPatchFloats = 48 << 10;
  return std::clamp<int64_t>(kPatchFloats / (tiling.terms() * tiling.conv.channels), 30, 96);
}

class Winograd {
 public:
  Winograd(const WinogradTiling& tiling, const ops::Epilogue& epilogue, const float* weights)
      : tiling_(tiling),
        epilogue_(epilogue),
        activation_(Activation::Of(epilogue.activation)),
        weights_(weights),
        split_({.rows = tiling.conv.images * tiling.tiles_per_image(),
                .panels = PanelCount(tiling.conv.filters),
                .depth = tiling.terms() * tiling.conv.channels,
                .max_band_rows = MaxBandTiles(tiling),
                .prepares_bands = true}),
        patch_step_(TermStep(tiling.conv.channels)),
        sum_step_(TermStep(PanelWidth())),
        thread_bytes_(Aligned(tiling.terms() * (patch_step_ + sum_step_) * sizeof(float))) {
    for (int64_t block = 0; block < tiling.conv.input_blocks(); ++block) {
      runs_.push_back(block * split_.largest_band() * tiling.conv.block);
    }
  }

  size_t thread_bytes() const { return thread_bytes_; }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelEach(split_.items(), [&](int64_t item, int thread) {
      auto* scratch = reinterpret_cast<float*>(buffers.MemoryOf(thread));
      ComputeBand(buffers, split_.Rows(item), split_.Panels(item), scratch);
    });
    return absl::OkStatus();
  }

 private:
  // An odd number of cache lines keeps the terms out of each other's cache sets.
  int64_t TermStep(int64_t floats_per_tile) const {
    return (DivideUp(split_.largest_band() * floats_per_tile, 16) | 1) * 16;
  }

  void ComputeBand(const Buffers& buffers, Range tiles, Range panels, float* patches) const {
    const ConvGeometry& conv = tiling_.conv;
    const int64_t width = PanelWidth();
    float* sums = patches + tiling_.terms() * patch_step_;
    TransformPatches(tiling_, tiles, buffers.in(0),
                     {patches, patch_step_, split_.largest_band() * conv.block});
    const TileOutput output{buffers.out(), BiasOf(epilogue_, buffers),
                            ResidualOf(epilogue_, buffers), activation_};
    const EvenRows patch_rows(tiles.size(), conv.block);
    const EvenRows sum_rows(tiles.size(), width);
    const float* weights = weights_ + panels.begin * tiling_.terms() * conv.channels * width;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t filters = std::min(width, conv.filters - panel * width);
      for (int term = 0; term < tiling_.terms(); ++term, weights += conv.channels * width) {
        Multiply({patches + term * patch_step_, patch_rows.offsets(), runs_, conv.block},
                 {weights, filters}, {0, 1}, {sums + term * sum_step_, sum_rows.offsets().data()});
      }
      FinishTiles(tiling_, tiles, {panel * width, panel * width + filters}, sums, sum_step_,
                  output);
    }
  }

  WinogradTiling tiling_;
  ops::Epilogue epilogue_;
  Activation activation_;
  const float* weights_;
  WorkSplit split_;
  int64_t patch_step_;
  int64_t sum_step_;
  size_t thread_bytes_;
  std::vector<int64_t> runs_;
};

}  // namespace

std::optional<int> ChooseWinogradTile(const ConvGeometry& geometry) {
  const auto suits = [](const ConvGeometry::Axis& axis) {
    return axis.kernel == 3 && axis.stride == 1;
  };
  if (geometry.groups != 1 || !geometry.has_whole_blocks() || !suits(geometry.y) ||
      !suits(geometry.x)) {
    return std::nullopt;
  }
  const int best =
      std::ranges::min({1, 2, 4}, {}, [&](int tile) { return EstimateCycles(geometry, tile); });
  return best == 1 ? std::nullopt : std::optional(best);
}

absl::StatusOr<Kernel> WinogradKernel(const ConvGeometry& geometry, int tile,
                                      const KernelRequest& request) {
  const WinogradTiling tiling{geometry, tile};
  const auto pack = [&](const float* stored, float* to) {
    // Each filter is 9 * channels deep, in the order in which it is stored.
    const int64_t depth = geometry.channels * geometry.taps();
    std::vector<float> taps(depth * PanelWidth());
    for (int64_t panel = 0; panel < PanelCount(geometry.filters); ++panel) {
      PackPanel({stored, depth, geometry.filters, 1, depth}, panel, taps.data());
      TransformFilters(tiling, taps.data(),
                       to + panel * tiling.terms() * geometry.channels * PanelWidth());
    }
  };
  PD_ASSIGN_OR_RETURN(
      const float* weights,
      PackedInput(request, 1, Fingerprint::Of(absl::string_view("winograd"), tile),
                  PackedFloats(tiling.terms() * geometry.channels, geometry.filters), pack));
  const ops::Epilogue& epilogue = request.node.As<ops::Conv>()->epilogue;
  Winograd winograd(tiling, epilogue, weights);
  const size_t thread_bytes = winograd.thread_bytes();
  return Kernel{std::move(winograd), ProductNeeds(epilogue, 0), thread_bytes, /*packed_input=*/1};
}

}  // namespace predictd::cpu
