#include "storage/read.h"

#include <algorithm>

#include "storage/lookup.h"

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

SampleTypes TypesOf(const SampleBatchView& samples) {
  const auto is_start = [](Timestamp time) { return time != kNoStartTime; };
  return {.any = !samples.empty(),
          .histograms = !samples.histograms.empty(),
          .start_times = std::ranges::any_of(samples.start_times, is_start)};
}

absl::StatusOr<SampleTypes> SeriesIterator::ReadSampleTypes() {
  for (SampleTypes types;;) {
    MR_ASSIGN(const SampleBatchView samples, Next());
    if (samples.empty()) return types;
    types.Include(TypesOf(samples));
  }
}

absl::Status SeriesIterator::ReadRuns(std::vector<SampleRun>& out) {
  for (const size_t earlier = out.size();;) {
    MR_ASSIGN(const SampleBatchView samples, Next());
    if (samples.empty()) return absl::OkStatus();
    for (const Timestamp time : samples.times) {
      // A gap of less than an hour holds no summary, so it is not worth describing.
      if (out.size() == earlier || time > SaturatingAdd(out.back().range.max, kHourMs))
        out.push_back({{time, time}});
      out.back().range.max = time;
    }
  }
}

absl::StatusOr<std::vector<std::string>> Queryable::LookUpLabels(const LabelLookup& lookup,
                                                                 const ReadContext& context) const {
  MR_ASSIGN(const auto list, Select(lookup.selector, WithMargin(lookup.range), context));
  return LookUpInList(*list, lookup, context);
}

}  // namespace millrace::storage
