#include "server/protocol/byte_budget.h"

#include <algorithm>

namespace predictd::server {

ByteBudget::Ticket::~Ticket() {
  if (bytes_ > 0) budget_->Exchange(bytes_, 0, budget_->limit_);
}

bool ByteBudget::Ticket::Resize(size_t bytes) { return ResizeWithin(budget_->limit_, bytes); }

void ByteBudget::Ticket::Overdraw(size_t bytes) { ResizeWithin(2 * budget_->limit_, bytes); }

bool ByteBudget::Ticket::IsWantedSince(Clock::time_point time) const {
  if (bytes_ == 0) return false;
  const MutexLock lock(budget_->mutex_);
  return budget_->AccountFor(bytes_).last_shortage >= time;
}

bool ByteBudget::Ticket::ResizeWithin(size_t limit, size_t bytes) {
  bytes = std::max(bytes, budget_->least_bytes_);
  if (bytes != bytes_ && !budget_->Exchange(bytes_, bytes, limit)) return false;
  bytes_ = bytes;
  return true;
}

bool ByteBudget::Exchange(size_t held, size_t wanted, size_t limit) {
  const MutexLock lock(mutex_);
  AccountFor(held).total -= held;
  const size_t others = AccountFor(wanted).total;
  const bool fits = wanted <= held || others == 0 || others + wanted <= limit;
  const size_t kept = fits ? wanted : held;
  AccountFor(kept).total += kept;
  if (!fits) AccountFor(wanted).last_shortage = Clock::now();
  return fits;
}

}  // namespace predictd::server
