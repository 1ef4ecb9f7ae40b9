#include "core/backends/cpu/products/depthwise.h"

#include "core/backends/cpu/products/depthwise_loops.h"
#include "core/backends/cpu/products/direct_conv.h"
#include "core/backends/cpu/products/panels.h"
#include "core/backends/cpu/products/work_split.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

// The 1x1 layer that makes the depthwise one's input.
struct Expansion {
  ConvGeometry conv;
  const float* weights;
  Activation activation;
  int bias_input;  // Or MemoryNeeds::kNone.
  std::vector<int64_t> runs;
};

// A copy should stay in the L1 cache. An expansion repeats the lines that two bands share, so its
// bands are as long as the L2 cache allows.
int64_t CountBands(const ConvGeometry& conv, const ConvGeometry* expansion) {
  constexpr int64_t kCopiedFloats = 4 << 10;
  constexpr int64_t kExpandedFloats = 64 << 10;
  constexpr int64_t kMinLines = 4;
  const int64_t input_lines =
      expansion != nullptr ? kExpandedFloats / (conv.x.input * (expansion->channels + PanelWidth()))
                           : kCopiedFloats / (conv.x.Reach(conv.x.output) * conv.block);
  return DivideUp(conv.y.output, std::max(input_lines / conv.y.stride, kMinLines));
}

// An item is a band of one image's output lines, for some groups of channels. For one group at a
// time, the input that the band reads is copied or computed into a padded buffer,
// [block][line][pixel][lane], and filtered from there.
class Depthwise {
 public:
  Depthwise(const ConvGeometry& conv, const ops::Epilogue& epilogue, const float* weights,
            std::optional<Expansion> expansion)
      : conv_(conv),
        epilogue_(epilogue),
        activation_(Activation::Of(epilogue.activation)),
        weights_(weights),
        expansion_(std::move(expansion)),
        group_blocks_(expansion_ ? DivideUp(PanelWidth(), conv.block) : 1),
        groups_(DivideUp(conv.output_blocks(), group_blocks_)),
        line_step_(conv.x.Reach(conv.x.output) * conv.block),
        bands_(CountBands(conv, expansion_ ? &expansion_->conv : nullptr)),
        shares_(std::min(
            groups_, DivideUp(kItemsPerThread * (ThreadCount() - 1) + 1, conv.images * bands_))) {
    const int64_t lines = conv.y.Reach(DivideUp(conv.y.output, bands_));
    block_step_ = lines * line_step_;
    table_size_ = expansion_ ? lines * conv.x.input : 0;
    buffer_bytes_ = Aligned(group_blocks_ * block_step_ * sizeof(float));
    thread_bytes_ = buffer_bytes_ + Aligned(2 * table_size_ * sizeof(int64_t));
  }

  size_t thread_bytes() const { return thread_bytes_; }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelEach(conv_.images * bands_ * shares_, [&](int64_t item, int thread) {
      std::byte* scratch = buffers.MemoryOf(thread);
      const Range lines = PartOf({0, conv_.y.output}, item / shares_ % bands_, bands_);
      const int64_t first = lines.begin * conv_.y.stride;
      RunBand(buffers,
              {.image = item / (shares_ * bands_),
               .lines = lines,
               .padded_lines = {first, first + conv_.y.Reach(lines.size())},
               .buffer = reinterpret_cast<float*>(scratch),
               .tables = reinterpret_cast<int64_t*>(scratch + buffer_bytes_)},
              PartOf({0, groups_}, item % shares_, shares_));
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kItemsPerThread = 7;

  struct Band {
    int64_t image;
    Range lines;
    Range padded_lines;
    float* buffer;
    int64_t* tables;  // Where each pixel is in the expansion's input, and then in the buffer.
  };

  void RunBand(const Buffers& buffers, const Band& band, Range groups) const {
    const int64_t pixels = expansion_ ? PrepareExpansion(band) : 0;
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      const Range blocks{group * group_blocks_,
                         std::min((group + 1) * group_blocks_, conv_.output_blocks())};
      if (expansion_) {
        Expand(buffers, band, blocks, pixels);
      } else {
        Copy(buffers, band, blocks.begin);
      }
      for (int64_t block = blocks.begin; block < blocks.end; ++block) {
        Filter(buffers, band, block, band.buffer + (block - blocks.begin) * block_step_);
      }
    }
  }

  void Copy(const Buffers& buffers, const Band& band, int64_t block) const {
    const float* plane =
        buffers.in(0) + (band.image * conv_.input_blocks() + block) * conv_.input_plane();
    for (int64_t i = 0; i < band.padded_lines.size(); ++i) {
      conv_.CopyPaddedLine(plane, band.padded_lines.begin + i, band.buffer + i * line_step_);
    }
  }

  // Writes the padding and the tables, and gives the number of real pixels.
  int64_t PrepareExpansion(const Band& band) const {
    const int64_t block = conv_.block;
    const int64_t width = line_step_ / block;
    int64_t pixels = 0;
    for (int64_t i = 0; i < band.padded_lines.size(); ++i) {
      const int64_t y = band.padded_lines.begin + i - conv_.y.pad_before;
      const int64_t before =
          y >= 0 && y < conv_.y.input ? std::min(conv_.x.pad_before, width) : width;
      const int64_t real = std::min(conv_.x.input, width - before);
      for (int64_t part = 0; part < group_blocks_; ++part) {
        float* line = band.buffer + part * block_step_ + i * line_step_;
        std::fill_n(line, before * block, 0.0F);
        std::fill(line + (before + real) * block, line + line_step_, 0.0F);
      }
      int64_t* from = band.tables + pixels;
      int64_t* to = from + table_size_;
      const int64_t source = y * conv_.x.input * block;
      const int64_t target = i * line_step_ + before * block;
      for (int64_t x = 0; x < real; ++x) {
        from[x] = source + x * block;
        to[x] = target + x * block;
      }
      pixels += real;
    }
    return pixels;
  }

  void Expand(const Buffers& buffers, const Band& band, Range blocks, int64_t pixels) const {
    if (pixels == 0) return;
    const auto& [conv, weights, activation, bias_input, runs] = *expansion_;
    const int64_t first = blocks.begin * conv.block;
    const int64_t filters = blocks.size() * conv.block;
    Multiply({buffers.in(0) + band.image * conv.input_blocks() * conv.input_plane(),
              std::span(band.tables, pixels), runs, conv.block},
             {weights + first * conv.input_blocks() * conv.block, filters},
             {0, PanelCount(filters)},
             {.data = band.buffer,
              .rows = band.tables + table_size_,
              .block = conv.block,
              .block_step = block_step_,
              .bias = bias_input == MemoryNeeds::kNone ? nullptr : buffers.in(bias_input) + first,
              .activation = activation});
  }

  void Filter(const Buffers& buffers, const Band& band, int64_t block, const float* padded) const {
    const int64_t at = (band.image * conv_.output_blocks() + block) * conv_.output_plane() +
                       band.lines.begin * conv_.x.output * conv_.block;
    const float* bias = BiasOf(epilogue_, buffers);
    const float* residual = ResidualOf(epilogue_, buffers);
    FilterLines(conv_, {.padded = padded,
                        .lines = band.lines.size(),
                        .weights = weights_ + block * conv_.taps() * conv_.block,
                        .bias = bias != nullptr ? bias + block * conv_.block : nullptr,
                        .residual = residual != nullptr ? residual + at : nullptr,
                        .output = buffers.out() + at,
                        .activation = activation_});
  }

  ConvGeometry conv_;
  ops::Epilogue epilogue_;
  Activation activation_;
  const float* weights_;
  std::optional<Expansion> expansion_;
  int64_t group_blocks_;
  int64_t groups_;
  int64_t line_step_;
  int64_t bands_;
  int64_t shares_;
  int64_t block_step_ = 0;
  int64_t table_size_ = 0;
  size_t buffer_bytes_ = 0;
  size_t thread_bytes_ = 0;
};

absl::StatusOr<Kernel> MakeDepthwise(const ConvGeometry& conv, const KernelRequest& request,
                                     std::optional<Expansion> expansion) {
  const auto pack = [&](const float* stored, float* to) {
    for (int64_t channel = 0; channel < conv.channels; ++channel) {
      float* lane = to + channel / conv.block * conv.taps() * conv.block + channel % conv.block;
      for (int64_t tap = 0; tap < conv.taps(); ++tap) lane[tap * conv.block] = *stored++;
    }
  };
  PD_ASSIGN_OR_RETURN(
      const float* weights,
      PackedInput(request, 1, Fingerprint::Of(absl::string_view("depthwise"), conv.block),
                  conv.channels * conv.taps(), pack));
  const ops::Epilogue& epilogue = request.node.As<ops::Conv>()->epilogue;
  Depthwise depthwise(conv, epilogue, weights, std::move(expansion));
  const size_t thread_bytes = depthwise.thread_bytes();
  return Kernel{std::move(depthwise), ProductNeeds(epilogue, 0), thread_bytes, /*packed_input=*/1};
}

bool CanExpand(const ConvGeometry& conv) {
  // A deeper layer's input would not stay in the cache from one group to the next.
  constexpr int64_t kMaxChannels = 256;
  const auto is_pointwise = [](const ConvGeometry::Axis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && !axis.reads_padding();
  };
  return conv.groups == 1 && !conv.has_plain_input && conv.channels <= kMaxChannels &&
         is_pointwise(conv.y) && is_pointwise(conv.x);
}

bool RepeatsLittle(const ConvGeometry& conv, const ConvGeometry& expansion) {
  // About what it costs to write an element out to a further cache and read it again.
  constexpr int64_t kSparedMultiplyAdds = 32;
  const int64_t repeated_lines =
      (CountBands(conv, &expansion) - 1) * (conv.y.kernel - conv.y.stride);
  return repeated_lines * expansion.channels <= kSparedMultiplyAdds * conv.y.input;
}

}  // namespace

bool SuitsDepthwise(const ConvGeometry& geometry) {
  return geometry.groups == geometry.channels && geometry.groups == geometry.filters &&
         geometry.has_whole_blocks() && geometry.CanCopyLines(geometry.block);
}

absl::StatusOr<Kernel> DepthwiseKernel(const ConvGeometry& geometry, const KernelRequest& request) {
  return MakeDepthwise(geometry, request, std::nullopt);
}

MaybeFusion FuseDepthwise(const KernelRequest& request, std::span<const int> uses) {
  const std::optional<ConvGeometry> conv = ConvGeometry::Of(request);
  if (!conv || !SuitsDepthwise(*conv)) return std::nullopt;
  const NodeId source = request.node.inputs[0];
  const KernelRequest before = request.For(source);
  const std::optional<ConvGeometry> pointwise = ConvGeometry::Of(before);
  if (uses[source] != 1 || before.node.is_constant() || !pointwise || !CanExpand(*pointwise) ||
      !RepeatsLittle(*conv, *pointwise)) {
    return std::nullopt;
  }
  const ops::Epilogue& epilogue = before.node.As<ops::Conv>()->epilogue;
  if (epilogue.has_residual) return std::nullopt;

  Fusion fusion{.absorbed = {source}, .inputs = request.node.inputs};
  fusion.inputs[0] = before.node.inputs[0];
  Expansion expansion{.conv = *pointwise,
                      .activation = Activation::Of(epilogue.activation),
                      .bias_input = MemoryNeeds::kNone};
  PD_ASSIGN_OR_RETURN(expansion.weights, PackedDirectWeights(*pointwise, before));
  if (epilogue.has_bias) {
    expansion.bias_input = static_cast<int>(fusion.inputs.size());
    fusion.inputs.push_back(before.node.inputs[ops::Epilogue::kBiasInput]);
  }
  for (int64_t block = 0; block < pointwise->input_blocks(); ++block) {
    expansion.runs.push_back(block * pointwise->input_plane());
  }
  PD_ASSIGN_OR_RETURN(fusion.kernel, MakeDepthwise(*conv, request, std::move(expansion)));
  return fusion;
}

}  // namespace predictd::cpu
