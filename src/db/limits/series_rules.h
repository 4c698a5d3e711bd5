#pragma once

// Which series a database takes. These are the keys `limits` and `drop` of --config.file.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/matcher.h"
#include "model/time.h"

namespace millrace::db {

// Limits the active series for each value of one label. 0 means no limit.
struct ValueLimits {
  uint64_t series = 0;
  std::map<std::string, uint64_t> exceptions;  // By value.
};

// A series is active from its first write until it has been idle for `idle_ms`. Imported history
// does not count toward the series limits.
struct SeriesLimits {
  uint64_t series = 0;                           // The total. 0 means no limit.
  std::map<std::string, ValueLimits> per_label;  // The entry for __name__ is the limit per metric.
  int64_t idle_ms = kHourMs;

  bool empty() const { return series == 0 && per_label.empty(); }
};

struct SeriesRules {
  SeriesLimits limits;
  std::vector<Selector> drop;  // A series that matches one is acknowledged, and not stored.
};

}  // namespace millrace::db
