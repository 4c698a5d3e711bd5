#pragma once

// What a database holds, and how long its disk will last.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "db/options.h"
#include "model/time.h"

namespace millrace::db {

struct DbStats;
struct Version;

struct PartitionState {
  TimeRange bounds;
  TimeRange range = TimeRange::Empty();  // Of its data.
  uint64_t bytes = 0;
  uint64_t series = 0;  // Of its largest block.
  uint64_t samples = 0;
  uint64_t runs = 0;
};

struct BlockState {
  std::string name;
  TimeRange range;
  uint64_t series = 0;
  uint64_t samples = 0;
};

struct DiskForecast {
  enum class Outlook : uint8_t { kUnknown, kSteady, kFilling, kFull };

  Outlook outlook = Outlook::kUnknown;
  std::optional<double> bytes_per_day;
  std::optional<double> days_until_full;  // While it is filling.
};

struct StoreState {
  // Of all heads, those that are being flushed included.
  uint64_t head_series = 0;  // Of the largest.
  uint64_t head_samples = 0;
  TimeRange head_range = TimeRange::Empty();
  std::vector<PartitionState> partitions;  // Oldest first.
  std::vector<BlockState> blocks;          // In the order of their writes.
  DiskForecast forecast;
};

// Reads no file. Growth is that of the blocks of the last day.
StoreState DescribeStore(const Version& version, const DbOptions& options, const DbStats& stats,
                         int64_t now_ms);

}  // namespace millrace::db
