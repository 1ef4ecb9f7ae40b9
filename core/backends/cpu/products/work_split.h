#pragma once

#include <array>

#include "core/backends/cpu/products/multiply.h"

namespace predictd::cpu {

// Part `index` of `parts` nearly equal ones.
inline Range PartOf(Range whole, int64_t index, int64_t parts) {
  return {whole.begin + whole.size() * index / parts,
          whole.begin + whole.size() * (index + 1) / parts};
}

// The most rows that one call of `Multiply` should take. They then stay in the L2 cache.
inline constexpr int64_t kMaxPassRows = 144;
using RowTable = std::array<int64_t, kMaxPassRows>;

// The offsets of up to kMaxPassRows rows that are `step` apart.
class EvenRows {
 public:
  EvenRows(int64_t count, int64_t step) : count_(count) {
    for (int64_t row = 0; row < count; ++row) table_[row] = row * step;
  }

  std::span<const int64_t> offsets() const { return std::span(table_).first(count_); }

 private:
  RowTable table_;
  int64_t count_;
};

// Cuts a product into items for the team: bands of its rows, and shares of its panels.
class WorkSplit {
 public:
  struct Work {
    int64_t rows;
    int64_t panels;
    int64_t depth;
    int64_t max_band_rows = kMaxPassRows;
    // Whether each item copies or transforms its band first, so that further shares repeat work.
    bool prepares_bands = false;
  };
  // For `ThreadCount()` threads.
  explicit WorkSplit(const Work& work);

  int64_t items() const { return bands_ * shares_ * pieces_; }
  int64_t largest_band() const { return DivideUp(rows_, bands_); }
  Range Rows(int64_t item) const { return PartOf({0, rows_}, item / pieces_ % bands_, bands_); }
  Range Panels(int64_t item) const {
    return PartOf({0, panels_}, item / (pieces_ * bands_) * pieces_ + item % pieces_,
                  shares_ * pieces_);
  }

 private:
  int64_t rows_;
  int64_t panels_;
  int64_t bands_;
  int64_t shares_ = 1;  // A thread's items come from one, so it reads only those weights.
  int64_t pieces_ = 1;  // Of each share, for threads that finish early to take.
};

}  // namespace predictd::cpu
