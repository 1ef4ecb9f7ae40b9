#include "tests/core/support/reference_layers.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace predictd::test {
namespace {

using Line = std::vector<double>;

// Makes each line of `y` along `axis` from the start of what `map` makes of that line of `x`.
void MapLines(const Array& x, int axis, Array& y, const std::function<Line(Line)>& map) {
  ForEachIndex(x.shape.With(axis, 1), [&](const Index& at) {
    Line line(x.shape[axis]);
    for (int64_t i = 0; i < x.shape[axis]; ++i) line[i] = x[at.With(axis, i)];
    line = map(line);
    for (int64_t i = 0; i < y.shape[axis]; ++i) y[at.With(axis, i)] = line[i];
  });
}

// The weight of `pixel` in linear interpolation at `at`.
double Tent(double at, int64_t pixel) {
  const double distance = std::abs(at - static_cast<double>(pixel));
  return distance < 1 ? 1 - distance : 0;
}

Line WeightsOfSamples(const ops::PoolRegions& op, double start, double length, int64_t size) {
  Line weights(size);
  const double samples = op.samples > 0 ? static_cast<double>(op.samples) : std::ceil(length);
  if (samples > 1e6) return weights;  // The image is too small a part of the bin to show.
  for (int i = 0; i < samples; ++i) {
    const double at = start + (i + 0.5) * length / samples;
    const auto edge = static_cast<double>(size);
    if (at < -1 || at > edge) continue;
    for (int64_t pixel = 0; pixel < size; ++pixel) {
      weights[pixel] += Tent(std::clamp(at, 0.0, edge - 1), pixel) / samples;
    }
  }
  return weights;
}

// How much each pixel along one axis counts in a bin, which is the part `from` to `to` of [0, 1].
Line WeightsOfBin(const ops::PoolRegions& op, double low, double high, double from, double to,
                  int64_t size) {
  Line weights(size);
  if (!std::isfinite(low) || !std::isfinite(high)) return weights;
  if (op.kind == ops::RegionKind::kAverageOfSamples) {
    const double extent = std::max((high - low) * op.scale, op.half_pixel ? -INFINITY : 1.0);
    const double start = low * op.scale - (op.half_pixel ? 0.5 : 0);
    return WeightsOfSamples(op, start + from * extent, (to - from) * extent, size);
  }
  const bool is_maximum = op.kind == ops::RegionKind::kMaximumOfPixels;
  const double start = is_maximum ? std::round(low * op.scale) : std::round(low) * op.scale;
  const double end =
      is_maximum ? std::round(high * op.scale) + 1 : (std::round(high) + 1) * op.scale;
  const double extent = std::max(end - start, is_maximum ? 1 : 0.1);
  for (int pixel = 0; pixel < size; ++pixel) {
    weights[pixel] = pixel + 1 > start + from * extent && pixel < start + to * extent ? 1 : 0;
  }
  const double count = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= std::max(count, 1.0);
  return weights;
}

double Overlap(const Array& boxes, int64_t list, int64_t a, int64_t b, double offset) {
  double shared = 1;
  double area_a = 1;
  double area_b = 1;
  for (const int axis : {0, 1}) {
    const double low_a = boxes[{list, a, axis}];
    const double low_b = boxes[{list, b, axis}];
    const double high_a = boxes[{list, a, axis + 2}] + offset;
    const double high_b = boxes[{list, b, axis + 2}] + offset;
    const bool both_have_length = low_a < high_a && low_b < high_b;
    if (!both_have_length) return 0;
    shared *= std::max(std::min(high_a, high_b) - std::max(low_a, low_b), 0.0);
    area_a *= high_a - low_a;
    area_b *= high_b - low_b;
  }
  return shared / (area_a + area_b - shared);
}

// Uses as much of `vector` as `matrix` has columns.
Line Times(const Array& matrix, const Line& vector) {
  Line product(matrix.shape[0]);
  ForEachIndex(matrix.shape,
               [&](const Index& at) { product[at[0]] += matrix[at] * vector[at[1]]; });
  return product;
}

double Logistic(double x) { return (1 + std::tanh(x / 2)) / 2; }

Line NextState(ops::CellKind cell, Arrays in, const Line& input, const Line& state) {
  Line recurrent = Times(in[1], state);
  for (size_t i = 0; i < recurrent.size(); ++i) recurrent[i] += in[2].values[i];
  const size_t units = input.size() / ops::GateCount(cell);
  Line outputs(units);
  Line cells;
  for (size_t i = 0; i < units; ++i) {
    const auto gate = [&](int n) { return input[n * units + i] + recurrent[n * units + i]; };
    if (cell == ops::CellKind::kLstm) {
      const double last = state[state.size() - units + i];
      cells.push_back(Logistic(gate(1)) * last + Logistic(gate(0)) * std::tanh(gate(2)));
      outputs[i] = Logistic(gate(3)) * std::tanh(cells[i]);
    } else if (cell == ops::CellKind::kGru) {
      const double fresh =
          std::tanh(input[2 * units + i] + Logistic(gate(0)) * recurrent[2 * units + i]);
      outputs[i] = fresh + Logistic(gate(1)) * (state[i] - fresh);
    } else {
      outputs[i] = cell == ops::CellKind::kTanh ? std::tanh(gate(0)) : std::max(gate(0), 0.0);
    }
  }
  if (in.size() == 5) outputs = Times(in[4], outputs);
  outputs.insert(outputs.end(), cells.begin(), cells.end());
  return outputs;
}

Line RowOf(const Array& array, const Index& first) {
  const auto begin = array.values.begin() + Flat(array.shape, first);
  return {begin, begin + array.shape.back()};
}

struct Share {
  Index pixel;
  double weight;
};

// The pixels that bin `at` of a PoolRegions' result reads, row by row.
std::vector<Share> SharesOfBin(const ops::PoolRegions& op, Arrays in, const Index& at) {
  const Shape& images = in[0].shape;
  const Line region = RowOf(in[1], {at[0], 0});
  const bool has_image = region[0] >= 0 && region[0] < static_cast<double>(images[0]);
  if (!has_image) return {};
  const auto weights = [&](int axis, int64_t count, double low, double high) {
    const auto bin = static_cast<double>(at[axis]);
    const auto bins = static_cast<double>(count);
    return WeightsOfBin(op, low, high, bin / bins, (bin + 1) / bins, images[axis]);
  };
  const Line down = weights(2, op.bins_y, region[2], region[4]);
  const Line across = weights(3, op.bins_x, region[1], region[3]);
  const int64_t channel =
      Flat({images[1] / (op.groups_y * op.groups_x), op.groups_y, op.groups_x},
           {at[1], at[2] * op.groups_y / op.bins_y, at[3] * op.groups_x / op.bins_x});
  std::vector<Share> shares;
  ForEachIndex({images[2], images[3]}, [&](const Index& pixel) {
    const double weight = down[pixel[0]] * across[pixel[1]];
    if (weight == 0) return;
    shares.push_back({{static_cast<int64_t>(region[0]), channel, pixel[0], pixel[1]}, weight});
  });
  return shares;
}

}  // namespace

void Define(const ops::TopIndices& op, Arrays in, Array& y) {
  MapLines(in[0], op.axis, y, [&](const Line& line) {
    Line positions(line.size());
    std::iota(positions.begin(), positions.end(), 0);
    std::stable_sort(positions.begin(), positions.end(), [&](double i, double j) {
      const double a = line[static_cast<size_t>(op.descending ? j : i)];
      const double b = line[static_cast<size_t>(op.descending ? i : j)];
      return a < b || (std::isnan(b) && !std::isnan(a));
    });
    return positions;
  });
}

void Define(const ops::CumulativeSum& op, Arrays in, Array& y) {
  MapLines(in[0], op.axis, y, [](Line line) {
    std::partial_sum(line.begin(), line.end(), line.begin());
    return line;
  });
}

void Define(const ops::Normalize& op, Arrays in, Array& y) {
  MapLines(in[0], op.axis, y, [&](Line line) {
    const auto size = static_cast<double>(line.size());
    const double mean = std::accumulate(line.begin(), line.end(), 0.0) / size;
    for (double& x : line) x -= mean;
    const double variance = std::inner_product(line.begin(), line.end(), line.begin(), 0.0) / size;
    for (double& x : line) x /= std::sqrt(variance + op.epsilon);
    return line;
  });
}

void Define(const ops::SampleBilinear& /*op*/, Arrays in, Array& y) {
  ForEachIndex(y.shape, [&](const Index& at) {
    ForEachIndex({in[0].shape[2], in[0].shape[3]}, [&](const Index& pixel) {
      const double weight =
          Tent(in[1][{at[0], at[2], 0}], pixel[0]) * Tent(in[1][{at[0], at[2], 1}], pixel[1]);
      y[at] += weight * in[0][{at[0], at[1], pixel[0], pixel[1]}];
    });
  });
}

void Define(const ops::PoolRegions& op, Arrays in, Array& y) {
  ForEachIndex(y.shape, [&](const Index& at) {
    const std::vector<Share> shares = SharesOfBin(op, in, at);
    double largest = std::numeric_limits<float>::lowest();
    for (const auto& [pixel, weight] : shares) {
      y[at] += weight * in[0][pixel];
      largest = std::fmax(largest, in[0][pixel]);
    }
    if (op.kind == ops::RegionKind::kMaximumOfPixels && !shares.empty()) y[at] = largest;
  });
}

void Define(const ops::SpreadRegions& op, Arrays in, Array& y) {
  ForEachIndex(in[2].shape, [&](const Index& at) {
    std::vector<Share> shares = SharesOfBin(op.pooling, in, at);
    if (op.pooling.kind == ops::RegionKind::kMaximumOfPixels) {
      std::erase_if(shares, [&](const Share& share) { return std::isnan(in[0][share.pixel]); });
      if (shares.empty()) return;
      const auto value = [&](const Share& share) { return in[0][share.pixel]; };
      shares = {{std::ranges::max_element(shares, {}, value)->pixel, 1}};
    }
    for (const auto& [pixel, weight] : shares) y[pixel] += weight * in[2][at];
  });
}

void Define(const ops::SuppressOverlaps& op, Arrays in, Array& y) {
  y = in[2];
  for (int64_t list = 0; list < y.shape[0]; ++list) {
    int64_t kept = 0;
    for (int64_t a = 0; a < y.shape[1]; ++a) {
      if (y[{list, a}] != 0 && ++kept > op.max_kept) y[{list, a}] = 0;
      if (y[{list, a}] == 0) continue;
      for (int64_t b = a + 1; b < y.shape[1]; ++b) {
        const double overlap = Overlap(in[0], list, a, b, op.size_offset);
        const bool is_close = overlap > op.threshold || (op.inclusive && overlap == op.threshold);
        if (is_close && in[1][{list, a}] == in[1][{list, b}]) y[{list, b}] = 0;
      }
    }
  }
}

void Define(const ops::Recurrence& op, Arrays in, Array& y) {
  for (int64_t row = 0; row < y.shape[1]; ++row) {
    Line state = RowOf(in[3], {row, 0});
    for (int64_t i = 0; i < y.shape[0]; ++i) {
      const Index at = {op.reverse ? y.shape[0] - 1 - i : i, row, 0};
      state = NextState(op.cell, in, RowOf(in[0], at), state);
      std::copy(state.begin(), state.end(), &y[at]);
    }
  }
}

}  // namespace predictd::test
