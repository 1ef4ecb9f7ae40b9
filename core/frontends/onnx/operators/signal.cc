// Fourier transforms, and the windows and filters that go with them.
#include <numbers>

#include "core/frontends/onnx/operators/common.h"
#include "core/graph/fourier.h"

namespace predictd::onnx {
namespace {

using namespace arrays;
using ops::UnaryKind;

// Of a signal [..., n, 1 or 2].
bool IsReal(Value signal) { return signal.dim(-1) == 1; }

Value AsPairs(Value signal) { return WithLength(signal, -1, 2); }

Value Spectrum(Value signal, bool is_one_sided) {
  if (is_one_sided && IsReal(signal)) return RealDft(RemoveAxis(signal, -1));
  const Value all = Dft(AsPairs(signal));
  return is_one_sided ? Slice(all, -2, 0, signal.dim(-2) / 2 + 1) : all;
}

Value SignalOf(const Call& call) {
  const Value x = call[0];
  call.Require(x.rank() >= 2 && IsFloat(x.dtype()) && (x.dim(-1) == 1 || x.dim(-1) == 2),
               "expected floats whose last axis has 1 or 2 parts, found ", x.type());
  return Widen(x);
}

int64_t KnownLength(const Call& call, int slot, int64_t fallback) {
  const int64_t length = call.Has(slot) ? call.KnownInt(call[slot]) : fallback;
  call.Require(length >= 1, "expected a length of 1 or more, found ", length);
  RequireSizes(call, {length});
  return length;
}

Formula Transform(Attributes& attributes) {
  const bool is_inverse = attributes.Bool("inverse", false);
  const bool is_one_sided = attributes.Bool("onesided", false);
  const int64_t fixed_axis = attributes.version() < 20 ? attributes.Int("axis", 1) : -2;
  return [=](const Call& call) {
    Value x = SignalOf(call);
    const int axis = x.Axis(call.Has(2) ? call.KnownInt(call[2]) : fixed_axis);
    call.Require(axis != x.rank() - 1, "the last axis holds the parts of each number");
    x = MoveAxis(x, axis, -2);
    if (is_inverse && is_one_sided) {
      x = InsertAxis(InverseRealDft(AsPairs(x), KnownLength(call, 1, 2 * (x.dim(-2) - 1))), -1);
    } else {
      x = WithLength(x, -2, KnownLength(call, 1, x.dim(-2)));
      x = is_inverse ? InverseDft(AsPairs(x)) : Spectrum(x, is_one_sided);
    }
    return Cast(MoveAxis(x, -2, axis), call[0].dtype());
  };
}

Formula ShortTimeTransform(Attributes& attributes) {
  const bool is_one_sided = attributes.Bool("onesided", true);
  return [=](const Call& call) {
    GraphBuilder& builder = call.builder();
    // PyTorch has exported real signals without their last axis.
    const Value x = call[0].rank() == 2 ? InsertAxis(Widen(call[0]), 2) : SignalOf(call);
    RequireRank(call, "a signal", x, 3);
    const int64_t step = KnownLength(call, 1, 1);
    const int64_t length = KnownLength(call, 3, call.Has(2) ? call[2].dim(0) : x.dim(1));
    call.Require(length <= x.dim(1), "a frame of ", length, " is longer than the signal");
    const Value starts = Iota(builder, (x.dim(1) - length) / step + 1) * static_cast<double>(step);
    Value frames =
        Gather(x, InsertAxis(starts, 1) + Iota(builder, length), 1, ops::IndexMode::kClamp);
    if (call.Has(2)) {
      RequireShape(call, "a window", call[2], {length});
      frames = frames * InsertAxis(Widen(call[2]), 1);
    }
    return Cast(Spectrum(frames, is_one_sided), call[0].dtype());
  };
}

DType ReadOutputType(Attributes& attributes) {
  return ReadDType(attributes, "output_datatype").value_or(DType::kFloat32);
}

// a0 - a1 cos(t) + a2 cos(2t), over one turn.
Formula CosineWindow(Attributes& attributes, double a0, double a1, double a2) {
  const bool is_periodic = attributes.Bool("periodic", true);
  const DType dtype = ReadOutputType(attributes);
  return [=](const Call& call) {
    const int64_t size = call.KnownInt(call[0]);
    RequireSizes(call, {size});
    const Value angles = Cast(Iota(call.builder(), size), DType::kFloat64) *
                         (2 * std::numbers::pi) /
                         static_cast<double>(is_periodic ? size : size - 1);
    return Cast(Apply(UnaryKind::kCos, angles * 2) * a2 - Apply(UnaryKind::kCos, angles) * a1 + a0,
                dtype);
  };
}

Formula Hann(Attributes& attributes) { return CosineWindow(attributes, 0.5, 0.5, 0); }
Formula Blackman(Attributes& attributes) { return CosineWindow(attributes, 0.42, 0.5, 0.08); }

Formula Hamming(Attributes& attributes) {
  if (attributes.version() < 29) return CosineWindow(attributes, 25.0 / 46, 21.0 / 46, 0);
  const double alpha = attributes.Float("alpha", 0.54);
  return CosineWindow(attributes, alpha, attributes.Float("beta", 0.46), 0);
}

// Triangles whose corners are evenly spaced in mels, and then rounded down to whole bins.
Formula MelWeightMatrix(Attributes& attributes) {
  return [dtype = ReadOutputType(attributes)](const Call& call) {
    constexpr double kKnee = 700;  // Hertz.
    const auto number = [&](int slot) { return Cast(AsScalar(call, call[slot]), DType::kFloat64); };
    const auto count = [&](int64_t n) { return Cast(Iota(call.builder(), n), DType::kFloat64); };
    const int64_t bands = KnownLength(call, 0, 1);
    const int64_t length = KnownLength(call, 1, 1);
    const Value low = Apply(UnaryKind::kLog1p, number(3) / kKnee);
    const Value high = Apply(UnaryKind::kLog1p, number(4) / kKnee);
    const Value mels = count(bands + 2) * ((high - low) / static_cast<double>(bands + 2)) + low;
    const Value hertz = Apply(UnaryKind::kExpm1, mels) * kKnee;
    const Value corners = Apply(UnaryKind::kFloor, hertz * (number(1) + 1) / number(2));
    const Value left = Slice(corners, 0, 0, bands);
    const Value peak = Slice(corners, 0, 1, bands);
    const Value right = Slice(corners, 0, 2, bands);
    const Value bin = InsertAxis(count(length / 2 + 1), 1);
    const Value one = ScalarLike(bin, 1);
    const Value slopes = Minimum((bin - left) / Maximum(peak - left, one),
                                 (right - bin) / Maximum(right - peak, one));
    return Cast(Select(Equal(bin, peak), one, Apply(UnaryKind::kRelu, slopes)), dtype);
  };
}

using enum Category;
constexpr GradientSupport kZero = GradientSupport::kZero;

constexpr Operator kRows[] = {
    {"DFT", kSignal, "The discrete Fourier transform, or its inverse.", "input dft_length? axis?",
     Transform},
    {"STFT", kSignal, "The Fourier transform of each frame of a signal.",
     "signal frame_step window? frame_length?", ShortTimeTransform},
    {"HannWindow", kSignal, "A Hann window.", "size", Hann, kZero},
    {"HammingWindow", kSignal, "A Hamming window.", "size", Hamming, kZero},
    {"BlackmanWindow", kSignal, "A Blackman window.", "size", Blackman, kZero},
    {"MelWeightMatrix", kSignal, "The weights that turn a spectrum into mel bands.",
     "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz", MelWeightMatrix,
     kZero},
};

}  // namespace

std::span<const Operator> SignalOperators() { return kRows; }

}  // namespace predictd::onnx
