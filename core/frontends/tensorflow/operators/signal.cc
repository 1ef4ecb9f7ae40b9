// Fourier transforms, audio features, and what other operators do to complex numbers. A complex
// tensor is floats with a last axis of pairs.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/frontends/tensorflow/operators/rows.h"
#include "core/graph/fourier.h"

namespace predictd::tensorflow::operators {
namespace {

Value Pairs(const Call& call, int slot) {
  const Value x = call[slot];
  call.Require(IsFloat(x.dtype()) && x.rank() > 0 && x.dim(-1) == 2,
               "expected complex numbers as a last axis of two floats, found ", x.type());
  return x;
}

Value SquaredMagnitude(Value pairs) {
  const Value real = Apply(UnaryKind::kSquare, RealPart(pairs));
  return real + Apply(UnaryKind::kSquare, ImaginaryPart(pairs));
}

Value Magnitude(Value pairs) { return Apply(UnaryKind::kSqrt, SquaredMagnitude(pairs)); }

Value Angle(Value pairs) {
  const Value real = RealPart(pairs);
  return Apply(BinaryKind::kAtan2, ImaginaryPart(pairs), real);
}

Value Exponential(Value pairs) {
  const Value angle = ImaginaryPart(pairs);
  const Value cosine = Apply(UnaryKind::kCos, angle);
  const Value direction = Complex(cosine, Apply(UnaryKind::kSin, angle));
  return direction * Apply(UnaryKind::kExp, Slice(pairs, -1, 0, 1));
}

Value Quotient(Value a, Value b) {
  const Value product = ComplexProduct(a, Conjugate(b));
  return product / InsertAxis(SquaredMagnitude(b), -1);
}

template <Value (*kFunction)(Value)>
Value OfPairs(const Call& call) {
  return kFunction(Pairs(call, 0));
}

template <Value (*kFunction)(Value, Value)>
Value OfTwoPairs(const Call& call) {
  return kFunction(Pairs(call, 0), Like(Pairs(call, 1), call[0]));
}

Value ComplexOp(const Call& call) { return Complex(call[0], Like(call[1], call[0])); }

// Along the axis that is `back` places before the last of the complex tensor.
Value TransformAlong(Value pairs, int back, bool inverse) {
  const Value lines = MoveAxis(pairs, -2 - back, -2);
  return MoveAxis(inverse ? InverseDft(lines) : Dft(lines), -2, -2 - back);
}

template <int kAxes, bool kInverse>
Value Fft(const Call& call) {
  Value pairs = Pairs(call, 0);
  for (int back = 0; back < kAxes; ++back) pairs = TransformAlong(pairs, back, kInverse);
  return pairs;
}

// Cuts the last axes of `x`, but for the `spare` last of all, to `lengths`.
Value CutTo(const Call& call, Value x, const Shape& lengths, int spare) {
  for (int i = 0; i < lengths.rank(); ++i) {
    const int axis = i - lengths.rank() - spare;
    call.Require(lengths[i] > 0 && x.dim(axis) >= lengths[i], "expected last axes of at least ",
                 lengths, ", and none empty, found ", Part(x.shape(), 0, x.rank() - spare));
    x = Slice(x, axis, 0, lengths[i]);
  }
  return x;
}

template <int kAxes>
Value RealFft(const Call& call) {
  Value pairs = RealDft(CutTo(call, call[0], KnownVector(call, call[1], "lengths", kAxes), 0));
  for (int back = 1; back < kAxes; ++back) pairs = TransformAlong(pairs, back, /*inverse=*/false);
  return pairs;
}

template <int kAxes>
Value InverseRealFft(const Call& call) {
  const Shape lengths = KnownVector(call, call[1], "lengths", kAxes);
  Value pairs = CutTo(call, Pairs(call, 0), lengths.With(kAxes - 1, lengths.back() / 2 + 1), 1);
  for (int back = 1; back < kAxes; ++back) pairs = TransformAlong(pairs, back, /*inverse=*/true);
  return InverseRealDft(pairs, lengths.back());
}

Value Counting(const Call& call, int64_t count) {
  return Cast(Iota(call.builder(), count), DType::kFloat64);
}

// From [samples, channels] to [channels, frames, bins], under a periodic Hann window.
Formula AudioSpectrogram(Attributes& attributes) {
  const int64_t size = attributes.Int("window_size");
  const int64_t stride = attributes.Int("stride");
  const bool is_squared = attributes.Bool("magnitude_squared", false);
  attributes.Require(size >= 2 && size <= INT32_MAX && stride >= 1,
                     "expected a window of 2 or more and a positive stride, found ", size, " and ",
                     stride);
  return [=](const Call& call) {
    RequireRank(call, call[0], 2, "samples");
    const int64_t frames = call[0].dim(0) < size ? 0 : 1 + (call[0].dim(0) - size) / stride;
    const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
    if (frames == 0)
      return Full(call.builder(), {DType::kFloat32, {call[0].dim(1), 0, length / 2 + 1}}, 0);
    const Value starts = InsertAxis(Iota(call.builder(), frames), 1) * static_cast<double>(stride);
    const Value places = starts + Iota(call.builder(), size);
    const Value samples = Gather(Transpose(call[0], {1, 0}), places, 1, IndexMode::kClamp);
    const Value angles = Counting(call, size) * (2 * std::numbers::pi / static_cast<double>(size));
    const Value window = Like(Apply(UnaryKind::kCos, angles) * -0.5 + 0.5, samples);
    const Value spectrum = RealDft(WithLength(samples * window, -1, length));
    return is_squared ? SquaredMagnitude(spectrum) : Magnitude(spectrum);
  };
}

// From a spectrogram of squared magnitudes to cepstral coefficients on the mel scale.
class Mfcc {
 public:
  explicit Mfcc(Attributes& attributes)
      : highest_(attributes.Float("upper_frequency_limit", 4000)),
        lowest_(attributes.Float("lower_frequency_limit", 20)),
        bands_(attributes.Int("filterbank_channel_count", 40)),
        coefficients_(attributes.Int("dct_coefficient_count", 13)) {
    attributes.Require(lowest_ >= 0 && highest_ > lowest_,
                       "expected rising frequency limits from 0 on, found ", lowest_, " and ",
                       highest_);
    attributes.Require(coefficients_ >= 1 && coefficients_ <= bands_,
                       "expected from 1 coefficient to as many as the ", bands_,
                       " channels, found ", coefficients_);
  }

  Value operator()(const Call& call) const {
    RequireRank(call, call[0], 3, "a spectrogram");
    const Value magnitudes = Apply(UnaryKind::kSqrt, call[0]);
    const Value energies = MatMul(magnitudes, Like(Filters(call), magnitudes));
    const Value logs = Apply(UnaryKind::kLog, Clamped(energies, 1e-12, INFINITY));
    const auto bands = static_cast<double>(bands_);
    const Value phases = (InsertAxis(Counting(call, bands_), 1) + 0.5) * (std::numbers::pi / bands);
    const Value cosines = Apply(UnaryKind::kCos, phases * Counting(call, coefficients_));
    return MatMul(logs, Like(cosines * std::sqrt(2 / bands), logs));
  }

 private:
  static constexpr double kKnee = 700;  // Hz. The mel scale is log(1 + f / kKnee), up to a factor.

  // [bins, bands]: triangles that are evenly spaced in mels.
  Value Filters(const Call& call) const {
    const int64_t bins = call[0].dim(2);
    const double rate = call.KnownFloat(call[1]);
    call.Require(bins >= 2 && rate > 0,
                 "expected 2 or more bins and a positive sample rate, found ", bins, " and ", rate);
    const double bin_width = 0.5 * rate / static_cast<double>(bins - 1);
    const double last_bin = std::floor(highest_ / bin_width);
    call.Require(last_bin < static_cast<double>(bins), "the upper limit of ", highest_,
                 " Hz is above half the sample rate of ", rate);
    const double low = std::log1p(lowest_ / kKnee);
    const double spacing = (std::log1p(highest_ / kKnee) - low) / (static_cast<double>(bands_) + 1);
    const Value bin = InsertAxis(Counting(call, bins), 1);
    const Value band = (Apply(UnaryKind::kLog1p, bin * (bin_width / kKnee)) - low) / spacing - 1;
    const Value distance = Abs(band - Counting(call, bands_));
    const Value is_used = LessEqual(ScalarLike(bin, std::floor(1.5 + lowest_ / bin_width)), bin);
    return Apply(UnaryKind::kRelu, Number(distance, 1) - distance) * is_used;
  }

  double highest_;
  double lowest_;
  int64_t bands_;
  int64_t coefficients_;
};

Formula MfccOp(Attributes& attributes) { return Mfcc(attributes); }

// Lets a formula be run on other inputs than its node's.
class ElementsOf final : public flow::Elements {
 public:
  explicit ElementsOf(const Call& call) : call_(call) {}
  std::optional<Tensor> Find(Value value) override { return call_.Known(value); }
  Value Keep(Value value) override { return call_.Keep(value); }

 private:
  const Call& call_;
};

// For an operator that treats the two parts alike and apart. Its inputs and results that are floats
// are the complex ones.
Formula OnEachPart(Formula formula) {
  return [formula = std::move(formula)](const Call& call) {
    ElementsOf elements(call);
    const auto on_part = [&](int part) {
      std::vector<std::optional<Value>> inputs;
      inputs.reserve(call.size());
      for (int slot = 0; slot < call.size(); ++slot) {
        inputs.emplace_back(IsFloat(call[slot].dtype()) ? Entry(Pairs(call, slot), -1, part)
                                                        : call[slot]);
      }
      return formula(Call(call.builder(), inputs, elements));
    };
    Results results = on_part(0);
    const Results imaginary = on_part(1);
    for (size_t i = 0; i < results.size(); ++i) {
      if (IsFloat(results[i].dtype())) results[i] = Complex(results[i], imaginary[i]);
    }
    return results;
  };
}

Formula ComplexCast(std::span<const std::string> complex_types, Formula cast) {
  const bool from_complex = std::ranges::count(complex_types, "SrcT") > 0;
  const bool to_complex = std::ranges::count(complex_types, "DstT") > 0;
  return [=, cast = std::move(cast)](const Call& call) {
    if (from_complex) Pairs(call, 0);
    const Value y = cast(call)[0];
    if (!from_complex) return Complex(y, Number(y, 0));
    if (to_complex) return y;
    return y.dtype() == DType::kBool ? Maximum(RealPart(y), ImaginaryPart(y)) : RealPart(y);
  };
}

constexpr auto kTreatPartsAlike = std::to_array<std::string_view>(
    {"AddN",       "AddV2", "BroadcastTo", "ConcatV2",  "Cumsum",       "EnsureShape",
     "ExpandDims", "Fill",  "GatherNd",    "GatherV2",  "Mean",         "MirrorPad",
     "Neg",        "Pack",  "Pad",         "PadV2",     "Rank",         "Reshape",
     "ReverseV2",  "Roll",  "Select",      "SelectV2",  "Shape",        "Size",
     "Slice",      "Split", "SplitV",      "Squeeze",   "StopGradient", "StridedSlice",
     "Sub",        "Sum",   "Tile",        "Transpose", "Unpack",       "ZerosLike"});

using enum Category;

constexpr std::string_view kSpectrum = "output:Tcomplex=complex64";
constexpr std::string_view kSignalOutput = "output:Treal=float32";
constexpr std::string_view kPart = "output:Tout=float32";

constexpr Operator kRows[] = {
    {"Complex", kSignal, "Joins real and imaginary parts.", "real imag", Plain<ComplexOp>,
     GradientSupport::kFull, "out:Tout=complex64"},
    {"Real", kSignal, "The real part.", "input", Plain<OfPairs<RealPart>>, GradientSupport::kFull,
     kPart},
    {"Imag", kSignal, "The imaginary part.", "input", Plain<OfPairs<ImaginaryPart>>,
     GradientSupport::kFull, kPart},
    {"Angle", kSignal, "The argument.", "input", Plain<OfPairs<Angle>>, GradientSupport::kFull,
     kPart},
    {"ComplexAbs", kSignal, "The magnitude.", "x", Plain<OfPairs<Magnitude>>,
     GradientSupport::kFull, "y:Tout=float32"},
    {"Conj", kSignal, "The conjugate.", "input", Plain<OfPairs<Conjugate>>, GradientSupport::kFull,
     "output:T=complex64"},
    {"FFT", kSignal, "The Fourier transform of the last axis.", "input", Plain<Fft<1, false>>,
     GradientSupport::kFull, kSpectrum},
    {"FFT2D", kSignal, "FFT of the last two axes.", "input", Plain<Fft<2, false>>,
     GradientSupport::kFull, kSpectrum},
    {"IFFT", kSignal, "The inverse of FFT.", "input", Plain<Fft<1, true>>, GradientSupport::kFull,
     kSpectrum},
    {"IFFT2D", kSignal, "The inverse of FFT2D.", "input", Plain<Fft<2, true>>,
     GradientSupport::kFull, kSpectrum},
    {"RFFT", kSignal, "The half spectrum of a real last axis.", "input fft_length",
     Plain<RealFft<1>>, GradientSupport::kFull, kSpectrum},
    {"RFFT2D", kSignal, "RFFT of the last two axes.", "input fft_length", Plain<RealFft<2>>,
     GradientSupport::kFull, kSpectrum},
    {"IRFFT", kSignal, "The inverse of RFFT.", "input fft_length", Plain<InverseRealFft<1>>,
     GradientSupport::kFull, kSignalOutput},
    {"IRFFT2D", kSignal, "The inverse of RFFT2D.", "input fft_length", Plain<InverseRealFft<2>>,
     GradientSupport::kFull, kSignalOutput},
    {"AudioSpectrogram", kSignal, "The spectrum of each window of a sound.", "input",
     AudioSpectrogram, GradientSupport::kFull, "spectrogram:float32"},
    {"Mfcc", kSignal, "Mel-frequency cepstral coefficients.", "spectrogram sample_rate", MfccOp,
     GradientSupport::kFull, "output:float32"},
};

}  // namespace

std::span<const Operator> SignalRows() { return kRows; }

Formula OnComplexNumbers(const Operator& row, std::span<const std::string> complex_types,
                         Formula on_parts) {
  if (row.category == kSignal) return on_parts;
  if (row.name == "Cast") return ComplexCast(complex_types, std::move(on_parts));
  if (row.name == "Mul") return OfTwoPairs<ComplexProduct>;
  if (row.name == "RealDiv") return OfTwoPairs<Quotient>;
  if (row.name == "Exp") return OfPairs<Exponential>;
  if (row.name == "ConjugateTranspose") {
    return [transpose = OnEachPart(std::move(on_parts))](const Call& call) {
      return Conjugate(transpose(call)[0]);
    };
  }
  if (std::ranges::count(kTreatPartsAlike, row.name) == 0) return {};
  return OnEachPart(std::move(on_parts));
}

}  // namespace predictd::tensorflow::operators
