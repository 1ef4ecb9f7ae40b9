#include "core/backends/cpu/products/direct_conv.h"

#include "core/backends/cpu/products/panels.h"
#include "core/backends/cpu/products/work_split.h"
#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

// The floats of one input pixel, as the product reads it. A plain input is interleaved first.
int64_t PixelFloats(const ConvGeometry& conv) {
  return conv.has_plain_input ? conv.channels : conv.block;
}

int64_t Depth(const ConvGeometry& conv) {
  return conv.input_blocks() * conv.taps() * PixelFloats(conv);
}

int64_t Panels(const ConvGeometry& conv) { return PanelCount(conv.output_blocks() * conv.block); }

bool NeedsCopy(const ConvGeometry& conv) {
  return conv.has_plain_input || conv.y.reads_padding() || conv.x.reads_padding();
}

// The pixels of a band may belong to several images. If the input is padded or plain, the lines
// that they read are copied first, to [block][line][pixel][lane]; lines are counted through the
// padded images one after another.
class DirectConv {
 public:
  DirectConv(const ConvGeometry& conv, const ops::Epilogue& epilogue, const float* weights)
      : conv_(conv),
        epilogue_(epilogue),
        activation_(Activation::Of(epilogue.activation)),
        weights_(weights),
        copies_(NeedsCopy(conv)),
        split_({.rows = conv.images * conv.output_pixels(),
                .panels = Panels(conv),
                .depth = Depth(conv),
                // Neighbouring bands copy some of the same lines.
                .max_band_rows = std::max(kMaxPassRows, copies_ ? 4 * conv.x.output : 0),
                .prepares_bands = copies_}),
        image_lines_(conv.y.Reach(conv.y.output)),
        line_step_((copies_ ? conv.x.Reach(conv.x.output) : conv.x.input) * PixelFloats(conv)),
        block_step_(copies_ ? MostLines() * line_step_ : conv.input_plane()),
        image_step_(copies_ ? image_lines_ * line_step_ : conv.input_blocks() * block_step_),
        copy_bytes_(copies_ ? Aligned(conv.input_blocks() * block_step_ * sizeof(float)) : 0) {
    for (int64_t block = 0; block < conv.input_blocks(); ++block) {
      for (int64_t y = 0; y < conv.y.kernel; ++y) {
        runs_.push_back(block * block_step_ + y * line_step_);
      }
    }
  }

  size_t thread_bytes() const { return copy_bytes_; }

  absl::Status operator()(const Buffers& buffers) const {
    ParallelEach(split_.items(), [&](int64_t item, int thread) {
      const Range band = split_.Rows(item);
      const float* source = buffers.in(0);
      int64_t skipped = 0;
      if (copies_) {
        auto* copy = reinterpret_cast<float*>(buffers.MemoryOf(thread));
        const Range lines{FirstLine(band.begin), FirstLine(band.end - 1) + conv_.y.kernel};
        Copy(source, lines, copy);
        source = copy;
        skipped = lines.begin * line_step_;
      }
      const int64_t passes = DivideUp(band.size(), kMaxPassRows);
      for (int64_t pass = 0; pass < passes; ++pass) {
        Compute(buffers, source, skipped, PartOf(band, pass, passes), split_.Panels(item));
      }
    });
    return absl::OkStatus();
  }

 private:
  int64_t FirstLine(int64_t pixel) const {
    const int64_t line = pixel / conv_.x.output;
    return line / conv_.y.output * image_lines_ + line % conv_.y.output * conv_.y.stride;
  }

  int64_t MostLines() const {
    const int64_t further_lines = DivideUp(split_.largest_band() - 1, conv_.x.output);
    const int64_t further_images =
        std::min(DivideUp(further_lines, conv_.y.output), conv_.images - 1);
    const int64_t seam = std::max<int64_t>(conv_.y.kernel - conv_.y.stride, 0);
    return std::min(conv_.y.Reach(further_lines + 1) + further_images * seam,
                    conv_.images * image_lines_);
  }

  void Copy(const float* input, Range lines, float* copy) const {
    for (int64_t block = 0; block < conv_.input_blocks(); ++block) {
      float* to = copy + block * block_step_;
      int64_t image = lines.begin / image_lines_;
      int64_t line = lines.begin % image_lines_;
      for (int64_t left = lines.size(); left > 0; --left, to += line_step_) {
        if (conv_.has_plain_input) {
          InterleaveLine(input + image * conv_.channels * conv_.input_pixels(), line, to);
        } else {
          const int64_t plane = image * conv_.input_blocks() + block;
          conv_.CopyPaddedLine(input + plane * conv_.input_plane(), line, to);
        }
        if (++line == image_lines_) {
          line = 0;
          ++image;
        }
      }
    }
  }

  void InterleaveLine(const float* image, int64_t line, float* to) const {
    std::fill_n(to, line_step_, 0.0F);
    const int64_t y = line - conv_.y.pad_before;
    if (y < 0 || y >= conv_.y.input) return;
    const int64_t channels = conv_.channels;
    const int64_t real = std::min(conv_.x.input, line_step_ / channels - conv_.x.pad_before);
    for (int64_t channel = 0; channel < channels; ++channel) {
      const float* from = image + channel * conv_.input_pixels() + y * conv_.x.input;
      float* lane = to + conv_.x.pad_before * channels + channel;
#pragma GCC unroll 4
      for (int64_t x = 0; x < real; ++x) lane[x * channels] = from[x];
    }
  }

  // `source` lacks its first `skipped` floats.
  void Compute(const Buffers& buffers, const float* source, int64_t skipped, Range pixels,
               Range panels) const {
    RowTable from;
    RowTable to;
    const int64_t pixel_step = conv_.x.stride * PixelFloats(conv_);
    for (int64_t row = 0; row < pixels.size();) {
      const int64_t image = (pixels.begin + row) / conv_.output_pixels();
      const int64_t pixel = (pixels.begin + row) % conv_.output_pixels();
      const int64_t x = pixel % conv_.x.output;
      const int64_t in = image * image_step_ - skipped +
                         pixel / conv_.x.output * conv_.y.stride * line_step_ + x * pixel_step;
      const int64_t out =
          image * conv_.output_blocks() * conv_.output_plane() + pixel * conv_.block;
      const int64_t count = std::min(conv_.x.output - x, pixels.size() - row);
      for (int64_t i = 0; i < count; ++i, ++row) {
        from[row] = in + i * pixel_step;
        to[row] = out + i * conv_.block;
      }
    }
    Multiply(
        {source, std::span(from).first(pixels.size()), runs_, conv_.x.kernel * PixelFloats(conv_)},
        {weights_, conv_.filters}, panels,
        {.data = buffers.out(),
         .rows = to.data(),
         .block = conv_.block,
         .block_step = conv_.output_plane(),
         .bias = BiasOf(epilogue_, buffers),
         .residual = ResidualOf(epilogue_, buffers),
         .activation = activation_});
  }

  ConvGeometry conv_;
  ops::Epilogue epilogue_;
  Activation activation_;
  const float* weights_;
  bool copies_;
  WorkSplit split_;
  int64_t image_lines_;
  // In the input, or in its copy.
  int64_t line_step_;
  int64_t block_step_;
  int64_t image_step_;
  size_t copy_bytes_;
  std::vector<int64_t> runs_;
};

}  // namespace

bool SuitsDirectConv(const ConvGeometry& geometry) {
  return geometry.groups == 1 && (!geometry.has_plain_input || geometry.input_blocks() == 1) &&
         (!NeedsCopy(geometry) ||
          geometry.CanCopyLines(geometry.input_blocks() * PixelFloats(geometry)));
}

absl::StatusOr<const float*> PackedDirectWeights(const ConvGeometry& geometry,
                                                 const KernelRequest& request) {
  const int64_t lanes = PixelFloats(geometry);
  const int64_t taps = geometry.taps();
  const auto pack = [&](const float* stored, float* to) {
    const int64_t width = PanelWidth();
    for (int64_t panel = 0; panel < Panels(geometry); ++panel) {
      for (int64_t channel = 0; channel < geometry.channels; channel += lanes) {
        const int64_t real = std::min(lanes, geometry.channels - channel);
        for (int64_t tap = 0; tap < taps; ++tap, to += lanes * width) {
          PackPanel({.data = stored + channel * taps + tap,
                     .depth = real,
                     .columns = geometry.filters,
                     .depth_step = taps,
                     .column_step = geometry.channels * taps},
                    panel, to);
          std::fill(to + real * width, to + lanes * width, 0.0F);
        }
      }
    }
  };
  return PackedInput(request, 1,
                     Fingerprint::Of(absl::string_view("direct"), lanes, geometry.block),
                     Panels(geometry) * Depth(geometry) * PanelWidth(), pack);
}

absl::StatusOr<Kernel> DirectConvKernel(const ConvGeometry& geometry,
                                        const KernelRequest& request) {
  const ops::Epilogue& epilogue = request.node.As<ops::Conv>()->epilogue;
  PD_ASSIGN_OR_RETURN(const float* weights, PackedDirectWeights(geometry, request));
  DirectConv conv(geometry, epilogue, weights);
  const size_t thread_bytes = conv.thread_bytes();
  return Kernel{std::move(conv), ProductNeeds(epilogue, 0), thread_bytes, /*packed_input=*/1};
}

}  // namespace predictd::cpu
