#include "core/backends/cpu/products/work_split.h"

#include <algorithm>

#include "core/backends/cpu/threads.h"

namespace predictd::cpu {
namespace {

// With fewer, a core waits for the weights.
constexpr int64_t kMinBandRows = 18;
// Multiply-adds: a microsecond or two, which is what handing an item over costs.
constexpr int64_t kMinItemWork = 32 << 10;
constexpr int64_t kMinPieceWork = 256 << 10;
constexpr int64_t kItemsPerThread = 8;

}  // namespace

WorkSplit::WorkSplit(const Work& work)
    : rows_(work.rows), panels_(work.panels), bands_(DivideUp(work.rows, work.max_band_rows)) {
  const int64_t columns = panels_ * PanelWidth();
  const double total = static_cast<double>(rows_) * static_cast<double>(columns * work.depth);
  const auto threads =
      static_cast<int64_t>(std::clamp<double>(total / kMinItemWork, 1, ThreadCount()));
  if (threads == 1) return;

  // Every thread reads all of the factor that is not divided, which should be the smaller.
  if (columns > rows_ && (!work.prepares_bands || bands_ < threads)) {
    shares_ = std::min(panels_, threads);
  }
  const int64_t sharers = DivideUp(threads, shares_);
  bands_ = std::min(DivideUp(bands_, sharers) * sharers, std::max(bands_, rows_ / kMinBandRows));
  shares_ = std::clamp(DivideUp(threads, bands_), shares_, panels_);
  if (work.prepares_bands) return;
  const auto items = static_cast<int64_t>(
      std::min(total / kMinPieceWork, static_cast<double>(threads * kItemsPerThread)));
  pieces_ = std::clamp<int64_t>(items / (bands_ * shares_), 1, panels_ / shares_);
}

}  // namespace predictd::cpu
