#pragma once

// Finds the series that a SeriesLimit keeps, without ordering the others.

#include <cstdint>
#include <map>
#include <vector>

#include "storage/dedup/series_groups.h"
#include "storage/read.h"

namespace millrace::storage {

// Whether picking the first of this many series costs less than ordering them all.
inline bool IsWorthLimiting(const SeriesLimit& limit, size_t series) {
  return limit.count < series / 8;
}

// Takes numbered series in any order, and keeps those that come first.
class FirstSeries {
 public:
  FirstSeries(const SeriesLimit& limit, MemoryBudget* memory);

  // Whether every series whose stored labels start with `prefix` comes too late to be kept.
  bool IsPast(LabelsView prefix);
  // Returns false if the series is not kept.
  absl::StatusOr<bool> Offer(LabelsView labels, uint32_t number);

  // Of the series that are kept, in increasing order.
  std::vector<uint32_t> numbers() const;

 private:
  // Valid until the next call.
  LabelsView Shown(LabelsView stored);

  const size_t count_;
  LabelRewrite rewrite_;  // Null if no replicas are joined.
  std::vector<LabelView> shown_;
  std::map<Labels, std::vector<uint32_t>> kept_;  // By the labels that they are shown with.
  size_t kept_bytes_ = 0;
  MemoryReservation reservation_;
};

// The increasing indexes of the series of `list` that `limit` keeps. Reads the labels of few
// others.
absl::StatusOr<std::vector<uint32_t>> FindFirstSeries(const SeriesSet& list,
                                                      const SeriesLimit& limit,
                                                      const ReadContext& context);

}  // namespace millrace::storage
