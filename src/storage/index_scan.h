#pragma once

// A pass over the series of a block that reads no sample.

#include <cstdint>
#include <span>

#include "storage/read.h"

namespace millrace::storage {

struct IndexedSeries {
  std::span<const uint32_t> labels;  // By the visitor's numbers, in the order of their names.
  TimeRange range;
  double bytes = 0;  // Its share of a file.
};

// An error from either call ends the pass with that error.
class IndexVisitor {
 public:
  virtual ~IndexVisitor() = default;

  // Called at most once a pass for each label, before a series has it.
  virtual absl::StatusOr<uint32_t> NumberLabel(const LabelView& label) = 0;
  // Each series comes once a pass, in no order. They are valid during the call.
  virtual absl::Status Visit(std::span<const IndexedSeries> series) = 0;
};

struct IndexScan {
  std::span<const Selector> any_of;  // Empty takes every series.
  TimeRange range;
  ReadContext context;
};

}  // namespace millrace::storage
