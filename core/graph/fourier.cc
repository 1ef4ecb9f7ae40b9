#include "core/graph/fourier.h"

#include <array>
#include <bit>
#include <numbers>

#include "core/graph/arrays.h"
#include "core/graph/contractions.h"
#include "core/graph/indexing.h"

namespace predictd {
namespace {

using namespace arrays;
using ops::IndexMode;
using ops::UnaryKind;

// Up to these lengths a transform is one product, with a matrix of at most 4 MiB.
constexpr int64_t kMaxDirect = 128;
constexpr int64_t kMaxDirectReal = 1024;
// Keeps the squares of places within int64_t.
constexpr int64_t kMaxLength = int64_t{1} << 26;

bool IsLength(GraphBuilder& builder, int64_t length) {
  if (length < 1 || length > kMaxLength) {
    builder.Fail(Invalid("expected a transform of 1 to ", kMaxLength, " points, found ", length));
  }
  return builder.ok();
}

// The pairs exp(-2 pi i * steps / period), for int64 steps.
Value Roots(Value steps, int64_t period, DType dtype) {
  const Value angles = Cast(Iota(steps.builder(), period), DType::kFloat64) *
                       (-2 * std::numbers::pi / static_cast<double>(period));
  const Value circle = Complex(Apply(UnaryKind::kCos, angles), Apply(UnaryKind::kSin, angles));
  return Gather(Cast(circle, dtype), steps, 0, IndexMode::kWrap);
}

// Entry [j, k] is root number j * k.
Value RootTable(Value like, int64_t rows, int64_t columns, int64_t period) {
  GraphBuilder& builder = like.builder();
  return Roots(InsertAxis(Iota(builder, rows), 1) * Iota(builder, columns), period, like.dtype());
}

// Multiplies the last `axes` axes of `x`, as one, by `matrix`, and puts `tail` in their place.
Value Transformed(Value x, int axes, Value matrix, const Shape& tail) {
  const Shape leading = Part(x.shape(), 0, x.rank() - axes);
  const Value rows = Reshape(x, {leading.elements(), matrix.dim(0)});
  return Reshape(MatrixProduct(rows, matrix), Joined(leading, tail));
}

Value DirectDft(Value pairs) {
  const int64_t n = pairs.dim(-2);
  const Value roots = RootTable(pairs, n, n, n);
  const Value times_i = Complex(Apply(UnaryKind::kNegate, ImaginaryPart(roots)), RealPart(roots));
  return Transformed(pairs, 2, Reshape(Stack(std::array{roots, times_i}, 1), {2 * n, 2 * n}),
                     {n, 2});
}

// Cooley and Tukey's step: the points as a matrix, transformed down its columns and along its rows.
Value FactoredDft(Value pairs, int64_t rows) {
  const int64_t n = pairs.dim(-2);
  const int64_t columns = n / rows;
  const auto transposed = [](Value x) { return Transpose(x, {0, 2, 1, 3}); };
  const Value matrices = Reshape(pairs, {pairs.shape().elements() / (2 * n), rows, columns, 2});
  const Value turned =
      ComplexProduct(Dft(transposed(matrices)), RootTable(pairs, columns, rows, n));
  return Reshape(transposed(Dft(transposed(turned))), pairs.shape());
}

// Bluestein's way, for a length with no small factor: a convolution, of a length that has.
Value ChirpDft(Value pairs) {
  const int64_t n = pairs.dim(-2);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * n - 1)));
  const auto chirp = [&](Value places) { return Roots(places * places, 2 * n, pairs.dtype()); };
  const Value places = Iota(pairs.builder(), padded);
  const Value distances = Minimum(places, ScalarLike(places, static_cast<double>(padded)) - places);
  const Value weights = chirp(Iota(pairs.builder(), n));
  const Value signal = Dft(WithLength(ComplexProduct(pairs, weights), -2, padded));
  const Value filtered = InverseDft(ComplexProduct(signal, Dft(Conjugate(chirp(distances)))));
  return ComplexProduct(WithLength(filtered, -2, n), weights);
}

}  // namespace

Value Complex(Value real, Value imaginary) {
  absl::StatusOr<Shape> shape = ops::BroadcastShapes(real.shape(), imaginary.shape());
  if (!shape.ok()) return real.builder().Fail(shape.status());
  return Stack(std::array{Broadcast(real, *shape), Broadcast(imaginary, *shape)}, -1);
}

Value RealPart(Value pairs) { return Entry(pairs, -1, 0); }
Value ImaginaryPart(Value pairs) { return Entry(pairs, -1, 1); }

Value Conjugate(Value pairs) {
  return pairs * Complex(ScalarLike(pairs, 1), ScalarLike(pairs, -1));
}

Value ComplexProduct(Value a, Value b) {
  const auto [p, q, r, s] =
      std::array{RealPart(a), ImaginaryPart(a), RealPart(b), ImaginaryPart(b)};
  const Value real = p * r - q * s;
  return Complex(real, p * s + q * r);
}

Value WithLength(Value x, int64_t axis, int64_t length) {
  const int64_t size = x.dim(axis);
  if (length <= size) return Slice(x, axis, 0, length);
  return PadWith(ScalarLike(x, 0), x, axis, 0, length - size);
}

Value Dft(Value pairs) {
  const int64_t n = pairs.dim(-2);
  if (pairs.dim(-1) != 2) pairs.builder().Fail(Invalid("expected pairs, found ", pairs.type()));
  if (!IsLength(pairs.builder(), n)) return pairs;
  if (n <= kMaxDirect) return DirectDft(pairs);
  int64_t rows = 1;
  for (int64_t factor = 2; factor <= kMaxDirect && factor * factor <= n; ++factor) {
    if (n % factor == 0) rows = factor;
  }
  return rows > 1 ? FactoredDft(pairs, rows) : ChirpDft(pairs);
}

Value InverseDft(Value pairs) {
  return Conjugate(Dft(Conjugate(pairs))) / static_cast<double>(pairs.dim(-2));
}

Value RealDft(Value x) {
  const int64_t n = x.dim(-1);
  const int64_t bins = n / 2 + 1;
  if (!IsLength(x.builder(), n)) return x;
  if (n > kMaxDirectReal) return Slice(Dft(Complex(x, ScalarLike(x, 0))), -2, 0, bins);
  return Transformed(x, 1, Flatten(RootTable(x, n, bins, n), 1), {bins, 2});
}

Value InverseRealDft(Value pairs, int64_t length) {
  if (!IsLength(pairs.builder(), length)) return pairs;
  const int64_t bins = length / 2 + 1;
  // A bin stands for its mirror image too, unless it is its own.
  const Value bin = InsertAxis(Iota(pairs.builder(), bins), 1);
  const Value period = ScalarLike(bin, static_cast<double>(length));
  const Value shares = Select(Apply(ops::BinaryKind::kModulo, bin * 2, period),
                              ScalarLike(pairs, 2), ScalarLike(pairs, 1));
  const Value spectrum = WithLength(pairs, -2, bins) * shares;
  if (length > kMaxDirectReal) return RealPart(InverseDft(WithLength(spectrum, -2, length)));
  const Value waves = Transpose(RootTable(pairs, bins, length, length), {0, 2, 1});
  const Value matrix = Reshape(waves, {2 * bins, length}) / static_cast<double>(length);
  return Transformed(spectrum, 2, matrix, {length});
}

}  // namespace predictd
