#include "storage/read.h"

#include <algorithm>

#include "storage/lookup.h"
#include "storage/sample_kinds.h"

namespace millrace::storage {

absl::Status ReadContext::Check() const {
  if (cancelled != nullptr && cancelled->load(std::memory_order_relaxed)) {
    return absl::CancelledError("the read was cancelled");
  }
  if (std::chrono::steady_clock::now() > deadline) {
    return absl::DeadlineExceededError("the read ran past its deadline");
  }
  return absl::OkStatus();
}

SampleBatchView SampleBatchView::Within(TimeRange range) const {
  if (empty() || range.Covers({times.front(), times.back()})) return *this;
  const auto first = std::ranges::lower_bound(times, range.min);
  const auto last = std::upper_bound(first, times.end(), range.max);
  return Slice(first - times.begin(), last - first);
}

absl::StatusOr<SampleTypes> SeriesIterator::ReadSampleTypes() {
  for (SampleTypes kinds;;) {
    MR_ASSIGN(const SampleBatchView samples, Next());
    if (samples.empty()) return kinds;
    kinds.Include(TypesOf(samples));
  }
}

absl::StatusOr<std::vector<std::string>> Queryable::LookUpLabels(const LabelLookup& lookup,
                                                                 const ReadContext& context) const {
  MR_ASSIGN(const auto list, Select(lookup.selector, WithMargin(lookup.range), context));
  return LookUpInList(*list, lookup, context);
}

}  // namespace millrace::storage
