// Highway compiles this file once for each instruction set, and picks one when first called.
#include "core/backends/cpu/products/multiply.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "core/backends/cpu/vector_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/backends/cpu/products/multiply.cc"
#include <hwy/foreach_target.h>  // Before Highway's other headers.
//
#include "core/backends/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace predictd::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kWidth = 2 * kLanes;
// With two vectors for each, six rows of sums fill AVX2's sixteen registers. AVX-512 has more, and
// is limited by those for the rows' addresses.
constexpr int kMaxRows = kLanes == 16 ? 8 : 6;
// A deeper product is summed in stages, so that what a panel and the rows need stays in cache.
constexpr int64_t kStageDepth = 512;
constexpr int kOctet = 8;

// Hide what the compiler knows of a value. GCC would otherwise reorder the sums and work out every
// address in advance, and then lack the registers for either.
template <typename T>
HWY_INLINE void Pin(T*& pointer) {
  asm volatile("" : "+r"(pointer));
}
HWY_INLINE void Pin([[maybe_unused]] Vec& sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  asm volatile("" : "+v"(sum.raw));
#endif
}

// Also takes the line from another core that holds it, which may be hundreds of nanoseconds away.
HWY_INLINE void PrefetchToWrite(const float* address) {
#if HWY_ARCH_X86
  asm("prefetchw %0" : : "m"(*address));
#else
  __builtin_prefetch(address, 1);
#endif
}

// All the rows, times one stage of one panel.
struct Pass {
  const float* left;
  std::span<const int64_t> rows;
  // The stage's floats in each row: first those that come eight together, then the others.
  std::span<const int64_t> octets;
  std::span<const int64_t> singles;
  const float* weights;
  // Weights come from main memory, so each pass fetches those of the next as it goes.
  const float* ahead;
  int64_t ahead_step;
  float* out;
  const int64_t* out_rows;
  int64_t vector_step;
  const float* residual;
  const Activation* activation;  // Null before the last stage.
  int64_t columns;
  int64_t stored_columns;  // With the spare lanes.
  alignas(64) std::array<float, kWidth> bias;
};

// For a panel that ends inside a vector.
HWY_NOINLINE void FinishRaggedRows(const Pass& pass, const int64_t* rows, int count, float* tile) {
  const auto for_each_column = [&](int64_t columns, auto visit) {
    for (int row = 0; row < count; ++row) {
      for (int64_t i = 0; i < columns; ++i) {
        visit(i, tile[row * kWidth + i], rows[row] + i / kLanes * pass.vector_step + i % kLanes);
      }
    }
  };
  if (pass.residual != nullptr) {
    for_each_column(pass.columns,
                    [&](int64_t, float& sum, int64_t at) { sum += pass.residual[at]; });
  }
  if (const Activation* activation = pass.activation) {
    if (activation->other) ApplyToEach(*activation->other, tile, tile, count * kWidth);
    for (float* sums = tile; sums < tile + count * kWidth; sums += kLanes) {
      Store(Clamp(Load(sums), Splat(activation->low), Splat(activation->high)), sums);
    }
  }
  for_each_column(pass.stored_columns, [&](int64_t column, float sum, int64_t at) {
    pass.out[at] = column < pass.columns ? sum : 0;
  });
}

// Sums in registers. Their loops are unrolled in full, or the compiler would keep them in memory.
template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE explicit Tile(const Pass& pass) {
#pragma GCC unroll 16
    for (int i = 0; i < kSets * kSums; ++i) {
      sums_[i] = i < kSums ? Load(&pass.bias[i % kVectors * kLanes]) : Splat(0);
    }
  }

  HWY_INLINE void Accumulate(const Pass& pass, const int64_t* offsets, const float*& ahead) {
    const float* rows[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) Pin(rows[row] = pass.left + offsets[row]);
    const float* weights = pass.weights;
    for (const int64_t at : pass.octets) {
#pragma GCC unroll 8
      for (int i = 0; i < kOctet; ++i) {
        if (i % kStepsPerFetch == 0 && kRows > 2) {
          Pin(ahead += pass.ahead_step * kStepsPerFetch);
          __builtin_prefetch(ahead, 0, 2);
        }
        Step(rows, at + i, weights + i * kWidth, i % kSets);
      }
      Pin(weights += kOctet * kWidth);
    }
    for (const int64_t at : pass.singles) {
      Step(rows, at, weights, 0);
      weights += kWidth;
    }
#pragma GCC unroll 16
    for (int i = kSums; i < kSets * kSums; ++i) {
      sums_[i % kSums] = hn::Add(sums_[i % kSums], sums_[i]);
    }
  }

  HWY_INLINE void Finish(const Pass& pass, const int64_t* offsets) {
    alignas(64) std::array<float, kRows * kWidth> spilled;
    if (pass.stored_columns != kVectors * kLanes || pass.columns != kVectors * kLanes) {
      Spill(spilled.data());
      return FinishRaggedRows(pass, offsets, kRows, spilled.data());
    }
    const int64_t step = pass.vector_step;
    if (const float* residual = pass.residual) {
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) {
        sums_[i] = hn::Add(sums_[i], Load(residual + offsets[i / kVectors] + i % kVectors * step));
      }
    }
    if (pass.activation != nullptr && pass.activation->other) {
      Spill(spilled.data());
      ApplyToEach(*pass.activation->other, spilled.data(), spilled.data(), kRows * kWidth);
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) sums_[i] = Load(&spilled[PlaceOf(i)]);
    } else if (pass.activation != nullptr) {
      const Vec low = Splat(pass.activation->low);
      const Vec high = Splat(pass.activation->high);
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) sums_[i] = Clamp(sums_[i], low, high);
    }
    float* const out = pass.out;
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      float* const to = out + offsets[row];
      Store(sums_[row * kVectors], to);
      if constexpr (kVectors == 2) Store(sums_[row * kVectors + 1], to + step);
    }
  }

 private:
  static constexpr int kSums = kRows * kVectors;
  // A few sums would each wait for their own last step, so several sets take the depth in turns.
  static constexpr int kSets = kRows == 1 ? 4 : kSums <= 6 ? 2 : 1;

  // AVX2's largest tiles come several to a pass, and have few loads to spare.
  static constexpr int kStepsPerFetch = kRows > 4 && kLanes < 16 ? 2 : 1;

  static constexpr int64_t PlaceOf(int i) { return i / kVectors * kWidth + i % kVectors * kLanes; }

  HWY_INLINE void Step(const float* const* rows, int64_t at, const float* weights, int set) {
    const Vec first = Load(weights);
    const Vec last = Load(weights + (kVectors - 1) * kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Vec term = hn::Set(Tag(), rows[row][at]);
      const int i = set * kSums + row * kVectors;
      Pin(sums_[i] = hn::MulAdd(term, first, sums_[i]));
      if constexpr (kVectors == 2) Pin(sums_[i + 1] = hn::MulAdd(term, last, sums_[i + 1]));
    }
  }

  HWY_INLINE void Spill(float* to) const {
#pragma GCC unroll 16
    for (int i = 0; i < kSums; ++i) {
      Store(sums_[i], to + PlaceOf(i));
      if (kVectors == 1) Store(Splat(0), to + PlaceOf(i) + kLanes);
    }
  }

  Vec sums_[kSets * kSums];
};

template <int kRows, int kVectors>
void MultiplyGroups(Pass& pass, int64_t first_row, int64_t end_row) {
  const float* ahead = pass.ahead;
  for (int64_t row = first_row; row < end_row; row += kRows) {
    const int64_t* places = pass.out_rows + row;
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) {
      PrefetchToWrite(pass.out + places[i]);
      if (kVectors == 2) PrefetchToWrite(pass.out + places[i] + pass.vector_step);
    }
    Tile<kRows, kVectors> tile(pass);
    tile.Accumulate(pass, &pass.rows[row], ahead);
    Pin(places);
    tile.Finish(pass, places);
  }
  pass.ahead = ahead;
}

// Groups differ by at most one row, so none is left with too few to keep the core busy.
struct RowGroups {
  explicit RowGroups(int rows)
      : count((rows + kMaxRows - 1) / kMaxRows),
        size(rows / count),
        rows_in_larger(rows % count * (size + 1)) {}

  int count;
  int size;
  int rows_in_larger;
};

template <int... kIndex>
constexpr auto ListByRows(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{std::array{&MultiplyGroups<kIndex + 1, 1>, &MultiplyGroups<kIndex + 1, 2>}...};
}

void RunPass(Pass& pass, const RowGroups& groups) {
  static constexpr auto kByRows = ListByRows(std::make_integer_sequence<int, kMaxRows>());
  const bool is_wide = pass.stored_columns > kLanes;
  if (groups.rows_in_larger > 0) kByRows[groups.size][is_wide](pass, 0, groups.rows_in_larger);
  kByRows[groups.size - 1][is_wide](pass, groups.rows_in_larger, std::ssize(pass.rows));
}

void AimAtPanel(Pass& pass, const RightFactor& right, const Destination& to, int64_t panel,
                bool is_first_stage) {
  const int64_t column = panel * kWidth;
  const auto offset = [&](int64_t at) {
    return to.block == ops::kPlain ? at
                                   : (at >> std::countr_zero<unsigned>(to.block)) * to.block_step +
                                         (at & (to.block - 1));
  };
  const int64_t stored =
      to.block == ops::kPlain ? right.columns : ((right.columns - 1) | (to.block - 1)) + 1;
  pass.columns = std::clamp<int64_t>(right.columns - column, 0, kWidth);
  pass.stored_columns = std::min(stored - column, kWidth);
  pass.out = to.data + offset(column);
  pass.vector_step = offset(column + kLanes) - offset(column);
  const float* residual = is_first_stage ? to.residual : to.data;
  pass.residual = residual != nullptr ? residual + offset(column) : nullptr;
  const bool has_bias = is_first_stage && to.bias != nullptr;
  const bool has_whole_bias = has_bias && pass.columns == kWidth;
  for (int64_t i = 0; i < kWidth; i += kLanes) {
    Store(has_whole_bias ? Load(to.bias + column + i) : Splat(0), &pass.bias[i]);
  }
  if (has_bias && !has_whole_bias) std::copy_n(to.bias + column, pass.columns, pass.bias.begin());
}

using StageTable = std::array<int64_t, kStageDepth>;

// Lists floats `depth` of a row, whose ends are multiples of eight unless the row ends there.
void AimAtStage(Pass& pass, const LeftFactor& left, Range depth, StageTable& table) {
  const int64_t length = left.run_length;
  pass.singles = {};
  if (length == kOctet) {
    pass.octets = left.runs.subspan(depth.begin / kOctet, depth.size() / kOctet);
    return;
  }
  const int64_t octets = length % kOctet == 0 || left.runs.size() == 1 ? depth.size() / kOctet : 0;
  const int64_t singles = depth.size() - octets * kOctet;
  const int64_t* run = &left.runs[depth.begin / length];
  for (int64_t i = 0, at = depth.begin % length; i < octets + singles; ++i) {
    if (at == length) {
      at = 0;
      ++run;
    }
    table[i] = *run + at;
    at += i < octets ? kOctet : 1;
  }
  pass.octets = std::span(table).first(octets);
  pass.singles = std::span(table).subspan(octets, singles);
}

}  // namespace

int64_t CountLanes() { return kLanes; }

void MultiplyPanels(const LeftFactor& left, const RightFactor& right, Range panels,
                    const Destination& destination) {
  const RowGroups groups(static_cast<int>(left.rows.size()));
  const int64_t depth = std::ssize(left.runs) * left.run_length;
  const int64_t stages = DivideUp(depth, kStageDepth);
  const int64_t stage_depth =
      stages == 1 ? depth : DivideUp(DivideUp(depth, stages), kOctet) * kOctet;
  const Activation& activation = destination.activation;
  const bool activates = activation.other || activation.low != Activation().low ||
                         activation.high != Activation().high;

  Pass pass;
  StageTable table;
  pass.left = left.data;
  pass.rows = left.rows;
  pass.out_rows = destination.rows;
  pass.ahead_step = (kWidth + groups.count - 1) / groups.count;
  for (int64_t begin = 0; begin < depth; begin += stage_depth) {
    const int64_t end = std::min(begin + stage_depth, depth);
    AimAtStage(pass, left, {begin, end}, table);
    pass.activation = end == depth && activates ? &activation : nullptr;
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const int64_t next = panel + 1 < panels.end ? (panel + 1) * depth + begin
                           : end < depth          ? panels.begin * depth + end
                                                  : panels.end * depth;
      pass.weights = right.panels + (panel * depth + begin) * kWidth;
      pass.ahead = right.panels + next * kWidth;
      AimAtPanel(pass, right, destination, panel, begin == 0);
      RunPass(pass, groups);
    }
  }
}

}  // namespace predictd::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace predictd::cpu {

HWY_EXPORT(CountLanes);
HWY_EXPORT(MultiplyPanels);

int64_t VectorLanes() { return HWY_DYNAMIC_DISPATCH(CountLanes)(); }

Activation Activation::Of(const std::optional<ops::Unary>& unary) {
  if (unary && unary->kind == ops::UnaryKind::kRelu) return {.low = 0};
  if (unary && unary->kind == ops::UnaryKind::kClip && unary->alpha <= unary->beta) {
    return {static_cast<float>(unary->alpha), static_cast<float>(unary->beta)};
  }
  return {.other = unary};
}

void Multiply(const LeftFactor& left, const RightFactor& right, Range panels,
              const Destination& destination) {
  HWY_DYNAMIC_DISPATCH(MultiplyPanels)(left, right, panels, destination);
}

}  // namespace predictd::cpu
#endif
