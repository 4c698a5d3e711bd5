#pragma once

// How the head stores a run: histograms that one series gets with no float between them. It
// exists only in memory and in the head's image.
//
// A run is a stream of bits, the lowest of each byte first, in a chain of slices of the streams'
// arena. The last four bytes of a slice lead to the next. Each sample starts with its kind:
//
//   1     events     A few observations more: the sum's change, their number, and the distance of
//                    each one's cell from that of the one before, in a Rice code.
//   0 0   the same   Nothing follows.
//   0 1 0 dense      The sum's change, and the change of every cell.
//   0 1 1 whole      A size, and the bytes of PackHistogram(). The first sample is whole, and so is
//                    any whose type, reset hint or layout differs from that of the one before.
//
// The cells are the positive buckets, the negative ones, the zero count, and last the count. Of an
// integer count the cell holds only what the other cells lack, which is zero unless NaN was
// observed.
//
// A change is a *sized number*: the difference of its bit width from that of the sum's or cell's
// change before it, then its bits without the highest. Small numbers have an Exp-Golomb code.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "head/sample_stream.h"

namespace millrace::head {

inline constexpr size_t kRunSliceBytes = 80;
inline constexpr size_t kRunLinkBytes = sizeof(SliceId);
inline constexpr size_t kCellsBesideBuckets = 2;

// The orders of the Exp-Golomb codes.
inline constexpr unsigned kEventCountOrder = 2;
inline constexpr unsigned kSumWidthOrder = 1;
inline constexpr unsigned kCellWidthOrder = 0;
inline constexpr unsigned kWholeSizeOrder = 6;

// The number of plain bits in the Rice code of a distance.
constexpr unsigned RiceBits(size_t cells, size_t events) {
  return std::max(
      static_cast<int>(std::bit_width(cells)) - 1 - static_cast<int>(std::bit_width(events)), 0);
}

}  // namespace millrace::head
