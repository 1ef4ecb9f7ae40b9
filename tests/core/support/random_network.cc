#include "tests/core/support/random_network.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/base/mutex.h"
#include "tests/core/support/sketch.h"
#include "tests/support/tensors.h"

namespace predictd::test {
namespace {

using ops::BinaryKind;
using ops::UnaryKind;

class RandomNetwork {
 public:
  explicit RandomNetwork(uint32_t seed, StoredWeights* stored = nullptr)
      : random_(seed), sketch_(seed * 1000, stored) {}

  Shape DrawShape() {
    return {Pick({1, 2}), Pick({1, 3, 16, 20}), Pick({1, 5, 11}), Pick({4, 10})};
  }

  Graph Draw(const Shape& input) {
    values_ = {sketch_.Input(input)};
    for (int layer = 0; layer < 12; ++layer) {
      values_.push_back(Layer(Pick({0, 0, 0, 1}) ? Any() : values_.back()));
    }
    const Value flat = Flatten(values_.back(), 1);
    const Value weight = sketch_.Weight({5, flat.dim(1)}, -0.1, 0.1);
    const Value dense = sketch_.BatchNorm(MatMul(flat, weight, {.transpose_b = true}));
    return sketch_.Finish({Apply(UnaryKind::kLeakyRelu, dense), values_.back(), Any()});
  }

  const std::vector<Tensor>& inputs() const { return sketch_.inputs(); }

 private:
  int64_t Pick(std::initializer_list<int64_t> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  Value Any() { return values_[random_() % values_.size()]; }

  // The earliest or the latest value of that shape.
  Value Like(Value x) {
    const auto matches = [&](Value other) { return other.shape() == x.shape(); };
    return Pick({0, 1}) ? *std::find_if(values_.begin(), values_.end(), matches)
                        : *std::find_if(values_.rbegin(), values_.rend(), matches);
  }

  Value Pool(Value x, const Shape& kernel, int64_t padding) {
    const auto kind = static_cast<ops::PoolKind>(Pick({0, 2, 3}));
    return x.builder().Add(ops::Pool{kind, kernel, SquareWindow(1, padding)}, {x});
  }

  static Value Shrunk(Value x) {
    GraphBuilder& builder = x.builder();
    const Value indices = builder.Literal(MakeTensor({2, 2}, {0, 1, 2, 3}, DType::kInt64));
    const Value weights = builder.Literal(MakeTensor({2, 2}, {0.25, 0.75, 0.5, 0.5}));
    return builder.Add(ops::Resample{3}, {x, indices, weights});
  }

  // clang-format off
  Value Layer(Value x) {
    switch (random_() % 22) {
      case 0: return sketch_.Conv(x, Pick({2, 8, 16, 20}), 3, Pick({1, 2}));
      case 1: return sketch_.Conv(x, Pick({4, 16, 32}), 1, Pick({1, 1, 2}));
      case 2: return sketch_.Conv(x, x.dim(1), 3, 1, x.dim(1));
      case 3: return sketch_.Conv(x, Pick({4, 32}), 1, 1, x.dim(1) % 2 == 0 ? 2 : 1);
      case 4: { const Value y = sketch_.BatchNorm(sketch_.Conv(x, x.dim(1), 3)); return Like(x) + y; }
      case 5: return sketch_.BatchNorm(x);
      case 6: return Apply(UnaryKind::kRelu, x);
      case 7: return Apply(Pick({0, 1}) ? UnaryKind::kSigmoid : UnaryKind::kTanh, x);
      case 8: return Apply({UnaryKind::kClip, Pick({-2, 0, 1}) * 0.4, 1}, Apply({UnaryKind::kClip, -0.5, 0.7}, x));
      case 9: return Apply(BinaryKind::kPrelu, x, AlongAxis(sketch_.Weight({x.dim(1)}), x, 1));
      case 10: return Like(x) - x * 0.5;
      case 11: return (x - 0.25) / 2;
      case 12: return x / (Apply(UnaryKind::kAbs, x) + AlongAxis(sketch_.Weight({x.dim(1)}, 1, 2), x, 1));
      case 13: return Pool(x, {3, 3}, 1);
      case 14: return x * Pool(x, {x.dim(2), x.dim(3)}, 0);
      case 15: return x + sketch_.Weight({x.dim(2), x.dim(3)});
      case 16: return x * Mean(x, {1}, true);
      case 17: { const Value other = Like(x); return Concat(std::vector{x, other}, Pick({0, 1})); }
      case 18: return Gather(x, x.builder().Literal(MakeTensor({3}, {2, 0, 0})), Pick({2, 3}), ops::IndexMode::kWrap);
      case 19: { const Value other = sketch_.Conv(x, Pick({3, 8}), 1); return Concat(std::vector{x, other}, 1); }
      case 20: return Shrunk(x);
      default: { const int64_t axis = Pick({1, 2}); return Slice(x, axis, x.dim(axis) / 2, (x.dim(axis) + 1) / 2); }
    }
  }
  // clang-format on

  std::mt19937 random_;
  Sketch sketch_;
  std::vector<Value> values_;
};

class RandomSegment final : public Segment {
 public:
  explicit RandomSegment(uint32_t seed) : seed_(seed) {}

  absl::StatusOr<Graph> Lower(const Signature& signature) const override {
    const MutexLock lock(mutex_);
    return RandomNetwork(seed_, &weights_).Draw(signature.inputs[0].type.shape);
  }

 private:
  uint32_t seed_;
  mutable Mutex mutex_;
  mutable StoredWeights weights_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<const Model> DrawModel(uint32_t seed, const ModelOptions& options) {
  Program program{.inputs = {{"x"}}, .outputs = {{"dense"}, {"last"}, {"any"}}};
  program.segment = std::make_unique<RandomSegment>(seed);
  return std::make_shared<Model>(std::move(program), options);
}

DrawnNetwork DrawNetwork(uint32_t seed) {
  RandomNetwork network(seed);
  Graph graph = network.Draw(network.DrawShape());
  return {std::move(graph), network.inputs()};
}

bool UnderflowsFloat16(const std::vector<Tensor>& outputs) {
  constexpr double kLeastNormal = 0x1p-14;
  return std::ranges::any_of(outputs, [](const Tensor& output) {
    double largest = 0;
    for (const double value : ValuesOf(output)) largest = std::max(largest, std::abs(value));
    return largest > 0 && largest < kLeastNormal;
  });
}

}  // namespace predictd::test
