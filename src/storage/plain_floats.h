#pragma once

#include "storage/read.h"

namespace millrace::storage {

// All samples of a series inside the selected range, without their start times.
struct PlainFloats {
  std::span<const Timestamp> times;
  std::span<const FloatBits> values;
  // If set, `times` stays valid and unchanged as long as the set. So two such spans with one
  // address and size are equal.
  bool shares_times = false;
  bool is_constant = false;  // If set, `values` has one value, which all samples have.

  // Leaves the samples inside `range`.
  void Narrow(TimeRange range) {
    if (times.empty()) return;
    const size_t first = times.front() >= range.min ? 0 : CountUpTo(range.min - 1);
    const size_t end = times.back() <= range.max ? times.size() : CountUpTo(range.max);
    times = times.subspan(first, end - std::min(first, end));
    if (!is_constant) values = values.subspan(first, times.size());
  }

 private:
  // A binary search without branches, which would be mispredicted.
  size_t CountUpTo(Timestamp limit) const {
    size_t at = 0;
    for (size_t left = times.size(); left > 1; left -= left / 2)
      at += times[at + left / 2] <= limit ? left / 2 : 0;
    return at + (times[at] <= limit ? 1 : 0);
  }
};

// An iterator that can often give a short series of floats in one call. Where a query reads a few
// dozen samples of each series, the calls of Next() cost more than the samples do.
class PlainFloatIterator : public SeriesIterator {
 public:
  // Call it right after Seek(). If it returns false, read the series with Next(). Otherwise `out`
  // is valid until the next Seek(), and the samples must not be read again.
  virtual absl::StatusOr<bool> ReadPlainFloats(PlainFloats& out) = 0;
};

}  // namespace millrace::storage
