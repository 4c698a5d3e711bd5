#include "api/admin/ingest_history.h"

#include <algorithm>
#include <span>
#include <utility>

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
          rate(&storage::WriteTotals::rejections), rate(&storage::WriteTotals::requests),
          rate(&storage::WriteTotals::failed_requests)};
}

// The rates up to the last reading. Writes come in bursts, of which a fixed window would hold now
// one and now two or none. So while they go on, the window runs from one burst to another.
IngestRates RatesOfLastMinute(std::span<const IngestReading> readings) {
  constexpr std::chrono::minutes kWindow(1);
  constexpr std::chrono::seconds kJitter = 2 * kReadingInterval;
  const IngestReading& now = readings.back();
  const IngestReading* latest = nullptr;
  const IngestReading* next = nullptr;
  std::chrono::steady_clock::duration longest_gap{};
  for (size_t i = readings.size() - 1; i > 0; --i) {
    const IngestReading& burst = readings[i];
    if (burst.totals.samples == readings[i - 1].totals.samples) continue;
    if (latest == nullptr) latest = next = &burst;
    longest_gap = std::max(longest_gap, std::exchange(next, &burst)->taken - burst.taken);
    const auto length = latest->taken - burst.taken;
    if (length < kWindow - kJitter) continue;
    if (length > kWindow + kJitter || now.taken - latest->taken > longest_gap + kJitter) break;
    IngestRates rates = RatesBetween(burst, now);
    const IngestRates stored = RatesBetween(burst, *latest);
    rates.samples = stored.samples;
    rates.late_samples = stored.late_samples;
    rates.requests = stored.requests;
    return rates;
  }
  const auto after =
      std::ranges::upper_bound(readings, now.taken - kWindow, {}, &IngestReading::taken);
  return RatesBetween(after == readings.begin() ? *after : after[-1], now);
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
  std::vector<IngestReading> readings(readings_.begin(), readings_.end());
  readings.push_back(now);
  return RatesOfLastMinute(readings);
}

std::vector<IngestHistory::Point> IngestHistory::points() const {
  const MutexLock lock(mutex_);
  const std::vector<IngestReading> readings(readings_.begin(), readings_.end());
  std::vector<Point> points;
  for (size_t i = 1; i < readings.size(); ++i) {
    const IngestRates rates = RatesOfLastMinute(std::span(readings).first(i + 1));
    points.push_back({readings[i].time, rates, readings[i].active_series});
  }
  return points;
}

}  // namespace millrace::api
