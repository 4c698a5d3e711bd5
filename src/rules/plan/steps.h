#pragma once

// The times at which a group records, and sets of times.

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "model/time.h"

namespace millrace::rules {

// Equal in every process and release, so it may be stored.
uint64_t StableHash(std::string_view bytes);

// A group's steps: the times phase_ms + k * interval_ms.
struct Grid {
  int64_t interval_ms = 1;
  int64_t phase_ms = 0;

  // Groups are spread over their interval by name alone, so that nodes with the same rules write
  // the same samples.
  static Grid Of(std::string_view group, int64_t interval_ms);

  // These two take any time, and count it as at most 2^60 ms from 1970.
  Timestamp LastUpTo(Timestamp time) const;
  Timestamp FirstFrom(Timestamp time) const;
  bool Has(Timestamp time) const { return LastUpTo(time) == time; }
  // From the first step in `times` to the last.
  TimeRange StepsIn(TimeRange times) const { return {FirstFrom(times.min), LastUpTo(times.max)}; }
  int64_t Count(TimeRange times) const;

  friend bool operator==(const Grid&, const Grid&) = default;
};

class TimeSet {
 public:
  // Joins it with the ranges that are at most `bridge_ms` away.
  void Add(TimeRange times, int64_t bridge_ms = 1);
  void Remove(TimeRange times);
  // Removes the times that `other` lacks.
  void KeepOnly(const TimeSet& other);

  bool empty() const { return ranges_.empty(); }
  // In order, and apart.
  const std::vector<TimeRange>& ranges() const { return ranges_; }

  void Put(ByteBuffer& out) const;
  static TimeSet Read(ByteReader& in);

  friend bool operator==(const TimeSet&, const TimeSet&) = default;

 private:
  std::vector<TimeRange> ranges_;
};

}  // namespace millrace::rules
