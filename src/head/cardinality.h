#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/time.h"

namespace millrace::head {

class Head;

struct NamedCount {
  std::string name;
  uint64_t count = 0;
};

// Cardinality statistics of a head. Each list has the largest counts, in descending order.
struct HeadCardinality {
  uint64_t series = 0;
  uint64_t labels = 0;
  TimeRange range;
  std::vector<NamedCount> series_by_metric;
  std::vector<NamedCount> values_by_name;
  std::vector<NamedCount> bytes_by_name;    // Of its name and value, in each series that has it.
  std::vector<NamedCount> series_by_label;  // Named as in job=api.
};

// Reads no series, so the cost depends only on the number of distinct labels.
HeadCardinality MeasureCardinality(const Head& head, size_t limit);

}  // namespace millrace::head
