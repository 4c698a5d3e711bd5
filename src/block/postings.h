#pragma once

// A label's postings list the series that have it, except the first, which the label page stores.
// Each step is a varint: an even one skips ahead to a series, and an odd one adds a run of
// consecutive series.
//
// For example, the series 7, 8, 9, 20 are stored as 3 (a run of two after 7) and 18 (skip ten).

#include <cstdint>
#include <string_view>

#include "base/bytes.h"

namespace millrace::block {

// Turns increasing series numbers into steps, and passes each step to `emit`.
class PostingsEncoder {
 public:
  bool empty() const { return next_ == 0; }

  // Adds the series `series` to `end` - 1.
  template <typename Emit>
  void Add(uint32_t series, uint32_t end, Emit emit) {
    if (empty()) {
      // The first series is kept with the label.
    } else if (series == next_) {
      ++run_;
    } else {
      Finish(emit);
      emit(uint64_t{series - next_ - 1} * 2);
    }
    run_ += end - series - 1;
    next_ = end;
  }

  template <typename Emit>
  void Finish(Emit emit) {
    if (run_ > 0) emit(uint64_t{std::exchange(run_, 0) - 1} * 2 + 1);
  }

 private:
  uint32_t next_ = 0;
  uint32_t run_ = 0;
};

// Calls add(begin, end) for runs of series, in increasing order, until one starts at `limit` or
// later. Returns false for bad bytes.
template <typename Add>
bool ReadPostings(uint32_t first_series, std::string_view steps, uint32_t limit, Add add) {
  ByteReader in(steps);
  uint64_t begin = first_series;
  uint64_t end = begin + 1;
  while (!in.empty() && end < limit) {
    const uint64_t step = in.Varint();
    if (step / 2 > UINT32_MAX) return false;
    if (step % 2 == 0) {
      add(begin, end);
      begin = end += step / 2 + 1;
      ++end;
    } else {
      end += step / 2 + 1;
    }
  }
  add(begin, end);
  return in.ok();
}

}  // namespace millrace::block
