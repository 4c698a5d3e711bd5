#include "base/memory_budget.h"

#include <absl/strings/str_cat.h>

namespace millrace {

absl::Status MemoryLease::Grow(size_t bytes) {
  if (budget_ == nullptr) return absl::OkStatus();
  size_t used = budget_->used_;
  do {
    if (bytes > budget_->limit_ - used) {
      return absl::OutOfRangeError(absl::StrCat("the memory limit of ", budget_->limit_,
                                                " bytes is reached (", budget_->flag_, ")"));
    }
  } while (!budget_->used_.compare_exchange_weak(used, used + bytes));
  bytes_ += bytes;
  return absl::OkStatus();
}

void MemoryLease::Release() {
  if (budget_ != nullptr) budget_->used_ -= std::exchange(bytes_, 0);
}

}  // namespace millrace
