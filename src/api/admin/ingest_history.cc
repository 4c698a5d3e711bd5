#include "api/admin/ingest_history.h"

#include <algorithm>

namespace millrace::api {
namespace {

constexpr std::chrono::seconds kReadingInterval(5);
constexpr std::chrono::minutes kHistoryLength(15);

IngestRates RatesBetween(const IngestReading& from, const IngestReading& to) {
  // Divides by at least one second, so that a burst right after startup does not show as a huge
  // rate.
  const double seconds =
      std::max(std::chrono::duration<double>(to.taken - from.taken).count(), 1.0);
  const auto rate = [&](uint64_t storage::WriteTotals::*total) {
    const uint64_t before = from.totals.*total;
    return static_cast<double>(std::max(to.totals.*total, before) - before) / seconds;
  };
  return {rate(&storage::WriteTotals::samples), rate(&storage::WriteTotals::late_samples),
          rate(&storage::WriteTotals::rejections)};
}

}  // namespace

void IngestHistory::Offer(const IngestReading& reading) {
  const MutexLock lock(mutex_);
  if (!readings_.empty() && reading.taken - readings_.back().taken < kReadingInterval) return;
  readings_.push_back(reading);
  while (reading.taken - readings_.front().taken > kHistoryLength) readings_.pop_front();
}

IngestRates IngestHistory::LastMinute(const IngestReading& now) const {
  const MutexLock lock(mutex_);
  if (readings_.empty()) return {};
  const auto from =
      std::ranges::lower_bound(readings_.begin(), readings_.end() - 1,
                               now.taken - std::chrono::minutes(1), {}, &IngestReading::taken);
  return RatesBetween(*from, now);
}

std::vector<IngestHistory::Point> IngestHistory::points() const {
  const MutexLock lock(mutex_);
  std::vector<Point> points;
  for (size_t i = 1; i < readings_.size(); ++i) {
    const IngestReading& reading = readings_[i];
    points.push_back(
        {reading.time, RatesBetween(readings_[i - 1], reading), reading.active_series});
  }
  return points;
}

}  // namespace millrace::api
