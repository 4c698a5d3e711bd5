#pragma once

// An entropy coder for numbers that follow a bell curve, as a sensor's noise does, or are spread
// evenly, as jitter is. It stores no table, and spends fractions of bits: numbers from 0 to 5 take
// 2.58 bits each. Each shape has a fixed table of an asymmetric numeral system (tANS).

#include <cstdint>
#include <span>

#include "base/bytes.h"

namespace millrace::codec {

// Plans the code for some values, so that its size is about known before it is written.
class ShapeEncoder {
 public:
  // `values` lie from `lowest` to `highest`, which differ, and must outlive the encoder. A shape is
  // sought only if it may take fewer than `bytes_to_beat`.
  ShapeEncoder(std::span<const int64_t> values, int64_t lowest, int64_t highest,
               size_t bytes_to_beat);

  // False unless a shape takes fewer bytes.
  bool is_smaller() const { return is_smaller_; }
  // The value that is stored as 0.
  int64_t origin() const { return origin_; }
  void Put(ByteBuffer& out) const;

 private:
  void Offer(double bits, unsigned shape, unsigned low_bits, int64_t origin);
  void TryBell();

  std::span<const int64_t> values_;
  double least_bits_;
  bool is_smaller_ = false;
  unsigned shape_ = 0;
  unsigned low_bits_ = 0;
  int64_t origin_ = 0;
};

// Fills `out` with origin + factor * value, wrapping. The column has `size` values, which may be
// more.
void ReadShapeCoded(ByteReader& in, int64_t origin, uint64_t factor, size_t size,
                    std::span<int64_t> out);

}  // namespace millrace::codec
