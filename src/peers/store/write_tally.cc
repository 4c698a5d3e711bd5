#include "peers/store/write_tally.h"

namespace millrace::peers {
namespace {

// More than the hour that has no digest yet.
constexpr int64_t kTalliedMs = 2 * kHourMs;

}  // namespace

WriteTally::Part WriteTally::Count(const storage::SampleRows& rows, int64_t now_ms) {
  Part part;
  TimeRange second = TimeRange::Empty();
  const auto add = [&](Timestamp time, uint64_t content) {
    if (!second.Contains(time)) {
      if (time < now_ms - kTalliedMs) return;
      const int64_t number = part.emplace_back(FloorDivide(time, kSecondMs), 0).first;
      second = {number * kSecondMs, SaturatingAdd(number * kSecondMs, kSecondMs - 1)};
    }
    part.back().second += HashPoint(0, time, content);
  };
  for (size_t row = 0; row < rows.size(); ++row) add(rows.times[row], rows.values[row]);
  for (const auto& exemplar : rows.exemplars) add(exemplar.time, ~exemplar.value);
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
