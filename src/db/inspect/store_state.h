#pragma once

// What a database holds, and how long its disk will last.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "db/options.h"
#include "model/time.h"

namespace millrace::db {

class RemovedData;
struct DbStats;
struct Version;

struct PartitionState {
  TimeRange bounds;
  TimeRange range = TimeRange::Empty();  // Of its data.
  uint64_t bytes = 0;
  uint64_t series = 0;   // What is left, of its largest block.
  uint64_t samples = 0;  // What is left.
  uint64_t runs = 0;
  // Deleted or expired, and still part of `bytes`.
  uint64_t removed_samples = 0;
  uint64_t removed_bytes = 0;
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
  // From where the retention by size ends to the time that age counts from.
  TimeRange retention_span;
};

// Reads no file.
StoreState DescribeStore(const Version& version, const DbOptions& options, const DbStats& stats,
                         const RemovedData& removed, std::optional<double> bytes_per_day);

}  // namespace millrace::db
