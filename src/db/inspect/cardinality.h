#pragma once

// Which metrics, labels and values hold the series and the bytes.

#include <cstdint>
#include <string>
#include <vector>

#include "model/matcher.h"
#include "model/time.h"
#include "storage/read.h"

namespace millrace {

class AgeLimits;
struct Version;

enum class CensusOrder : uint8_t { kSeries, kBytes, kGrowth };

struct CensusRequest {
  std::vector<Selector> any_of;  // Empty takes every series.
  TimeRange period;
  std::string focus;  // If set, the one label whose values are listed.
  CensusOrder order = CensusOrder::kSeries;
  size_t limit = 20;
};

// "Previous" is the period of the same length that ends just before the requested one.
struct CensusCounts {
  uint64_t series = 0;
  uint64_t previous_series = 0;
  double bytes = 0;
  double previous_bytes = 0;

  void Add(const CensusCounts& other) {
    series += other.series;
    previous_series += other.previous_series;
    bytes += other.bytes;
    previous_bytes += other.previous_bytes;
  }
};

struct CensusRow {
  std::string name;
  std::string value;  // Empty in a row of all of a label's values.
  CensusCounts counts;
  uint64_t values = 0;  // Distinct, in such a row.
  uint64_t previous_values = 0;
};

struct CensusList {
  uint64_t size = 0;            // Of those that have series in the period.
  std::vector<CensusRow> rows;  // The first of them.
};

struct Census {
  CensusCounts total;
  uint64_t unflushed_series = 0;
  CensusList metrics;
  CensusList labels;
  CensusList values;
};

// Reads indexes only. A series counts in a period that its first and last time in some block or
// head reach into, and its bytes are taken as spread evenly between those.
absl::StatusOr<Census> TakeCensus(const Version& version, const AgeLimits& ages,
                                  const CensusRequest& request, const ReadContext& context);

}  // namespace millrace
