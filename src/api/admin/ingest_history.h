#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <vector>

#include "base/mutex.h"
#include "storage/write_stats.h"

namespace millrace::api {

struct IngestReading {
  // Rates use this clock, because the wall clock can jump.
  std::chrono::steady_clock::time_point taken;
  Timestamp time = 0;
  storage::WriteTotals totals;
  uint64_t active_series = 0;
};

// Each per second.
struct IngestRates {
  double samples = 0;
  double late_samples = 0;
  double rejections = 0;
  double requests = 0;
  double failed_requests = 0;
};

// The ingest rates of the last 15 minutes, for the web UI. Thread-safe.
class IngestHistory {
 public:
  struct Point {
    Timestamp time;
    IngestRates rates;  // Over about the minute before it.
    uint64_t active_series;
  };

  // Stores the reading, unless the last one is less than five seconds old.
  void Offer(const IngestReading& reading);

  // Over about the minute before `now`, or since the first reading.
  IngestRates LastMinute(const IngestReading& now) const;
  // Oldest first.
  std::vector<Point> points() const;

 private:
  mutable Mutex mutex_;
  std::deque<IngestReading> readings_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace millrace::api
