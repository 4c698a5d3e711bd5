#pragma once

// Which metrics, labels and values hold the series and the bytes.

#include <cstdint>
#include <string>
#include <vector>

#include "model/matcher.h"
#include "model/time.h"
#include "storage/read.h"

namespace millrace::db {

class RetentionCutoffs;
struct Version;

enum class CardinalityOrder : uint8_t { kSeries, kBytes, kGrowth };

struct CardinalityRequest {
  std::vector<Selector> any_of;  // Empty takes every series.
  TimeRange period;
  std::string focus;  // If set, the one label whose values are listed.
  CardinalityOrder order = CardinalityOrder::kSeries;
  size_t limit = 20;
};

// "Previous" is the period of the same length that ends just before the requested one.
struct CardinalityCounts {
  uint64_t series = 0;
  uint64_t previous_series = 0;
  double bytes = 0;
  double previous_bytes = 0;

  void Add(const CardinalityCounts& other) {
    series += other.series;
    previous_series += other.previous_series;
    bytes += other.bytes;
    previous_bytes += other.previous_bytes;
  }
};

struct CardinalityRow {
  std::string name;
  std::string value;  // Empty in a row of all of a label's values.
  CardinalityCounts counts;
  uint64_t values = 0;  // Distinct, in such a row.
  uint64_t previous_values = 0;
};

struct CardinalityList {
  uint64_t size = 0;                 // The number of rows that have series in the period.
  std::vector<CardinalityRow> rows;  // The top rows, up to the limit.
};

struct CardinalityStats {
  CardinalityCounts total;
  uint64_t unflushed_series = 0;
  CardinalityList metrics;
  CardinalityList labels;
  CardinalityList values;
};

// A series counts in a period if it has a sample there. Its bytes in a block are assumed to be
// spread evenly over its time range in that block.
absl::StatusOr<CardinalityStats> CountCardinality(const Version& version,
                                                  const RetentionCutoffs& cutoffs,
                                                  const CardinalityRequest& request,
                                                  const storage::ReadContext& context);

}  // namespace millrace::db
