#include "base/memory_budget.h"

#include <absl/strings/str_cat.h>

namespace millrace::inline base {

absl::Status MemoryBudget::Take(size_t bytes) {
  const size_t limit = limit_;
  size_t used = used_;
  do {
    if (used > limit || bytes > limit - used) {
      return absl::OutOfRangeError(
          absl::StrCat("the memory limit of ", limit, " bytes is reached (", flag_, ")"));
    }
  } while (!used_.compare_exchange_weak(used, used + bytes));

  if (shared_ == nullptr) return absl::OkStatus();
  absl::Status status = shared_->Take(bytes);
  if (status.ok()) return status;
  used_ -= bytes;
  return absl::UnavailableError(status.message());
}

void MemoryBudget::GiveBack(size_t bytes) {
  used_ -= bytes;
  if (shared_ != nullptr) shared_->GiveBack(bytes);
}

absl::Status MemoryReservation::Grow(size_t bytes) {
  if (budget_ != nullptr) MR_TRY(budget_->Take(bytes));
  bytes_ += bytes;
  return absl::OkStatus();
}

void MemoryReservation::Release() {
  const size_t bytes = std::exchange(bytes_, 0);
  if (budget_ != nullptr && bytes != 0) budget_->GiveBack(bytes);
}

}  // namespace millrace::inline base
