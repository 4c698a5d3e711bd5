#pragma once

// Which series a database takes. These are the keys `limits` and `drop` of --config.file.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/matcher.h"
#include "model/time.h"

namespace millrace::db {

// The active series of each value of one label. 0 has no limit.
struct ValueLimits {
  uint64_t series = 0;
  std::map<std::string, uint64_t> exceptions;  // By value.
};

// A series is active from a write that is not history until it has been idle for `idle_ms`.
struct SeriesLimits {
  uint64_t series = 0;                           // In all. 0 has no limit.
  std::map<std::string, ValueLimits> per_label;  // That of __name__ is the limit per metric.
  int64_t idle_ms = kHourMs;

  bool empty() const { return series == 0 && per_label.empty(); }
};

struct SeriesRules {
  SeriesLimits limits;
  std::vector<Selector> drop;  // A series that matches one is acknowledged, and not stored.
};

}  // namespace millrace::db
