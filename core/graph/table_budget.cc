#include "core/graph/table_budget.h"

namespace predictd {

void TableBudget::ChargeUpTo(Value value) {
  constexpr size_t kMaxBytes = size_t{256} << 20;
  GraphBuilder& builder = value.builder();
  if (!builder.ok()) return;
  for (; next_ <= value.id(); ++next_) {
    const auto* constant = builder.node(next_).As<ops::Constant>();
    if (constant != nullptr && !constant->is_stored) bytes_ += constant->value.bytes().size();
  }
  if (bytes_ <= kMaxBytes) return;
  builder.Fail(Invalid("the tables that are made for the model's operators take more than the ",
                       "limit of ", ByteSize(kMaxBytes)));
}

}  // namespace predictd
