#include "peers/store/write_tally.h"

namespace millrace::peers {
namespace {

// More than the hour that has no digest yet.
constexpr int64_t kTalliedMs = 2 * kHourMs;

}  // namespace

WriteTally::Part WriteTally::Count(const storage::SampleRows& rows, TimeRange times,
                                   int64_t now_ms) {
  Part part;
  const Timestamp oldest = now_ms - kTalliedMs;
  if (times.max < oldest) return part;
  for (size_t row = 0, count = rows.size(); row < count;) {
    if (rows.times[row] < oldest) {
      ++row;
      continue;
    }
    const int64_t number = FloorDivide(rows.times[row], kSecondMs);
    const TimeRange second = {std::max(oldest, number * kSecondMs),
                              SaturatingAdd(number * kSecondMs, kSecondMs - 1)};
    Digest sum = 0;
    for (; row < count && second.Contains(rows.times[row]); ++row)
      sum += HashPoint(0, rows.times[row], rows.values[row]);
    part.emplace_back(number, sum);
  }
  for (const auto& exemplar : rows.exemplars) {
    if (exemplar.time < oldest) continue;
    part.emplace_back(FloorDivide(exemplar.time, kSecondMs),
                      HashPoint(0, exemplar.time, ~exemplar.value));
  }
  return part;
}

void WriteTally::Add(const Part& part, int64_t now_ms) {
  const MutexLock lock(mutex_);
  for (const auto& [second, sum] : part) seconds_[second] += sum;
  while (!seconds_.empty() && seconds_.begin()->first < (now_ms - kTalliedMs) / kSecondMs) {
    older_ += seconds_.begin()->second;
    seconds_.erase(seconds_.begin());
  }
}

Digest WriteTally::SumUntil(Timestamp time) const {
  const MutexLock lock(mutex_);
  Digest sum = older_;
  for (const auto& [second, part] : seconds_) {
    if (second <= FloorDivide(time, kSecondMs)) sum += part;
  }
  return sum;
}

}  // namespace millrace::peers
