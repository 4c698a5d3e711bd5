#pragma once

// A code without a table, for columns that are too short to pay for that of class_code.h. A number
// of up to `low_bits` bits is a 1 and those bits. A wider one is a 0 for each further bit, and then
// all its bits. With two low bits, 3 is 1 11, and 13 is 00 1101.

#include <cstdint>
#include <span>

#include "base/bytes.h"

namespace millrace::codec {

// Plans the code for some values, so that its size is known before it is written.
class WidthEncoder {
 public:
  // `values` cluster around zero, lie from `lowest` to `highest`, and must outlive the encoder.
  WidthEncoder(std::span<const int64_t> values, int64_t lowest, int64_t highest);

  // SIZE_MAX if the values are too far apart.
  size_t bytes() const { return bytes_; }
  // The value that is stored as 0: either 0 or `lowest`.
  int64_t origin() const { return origin_; }
  void Put(ByteBuffer& out) const;

 private:
  std::span<const int64_t> values_;
  bool is_signed_ = false;
  int64_t origin_ = 0;
  unsigned low_bits_ = 0;
  size_t bytes_ = SIZE_MAX;
};

// Fills `out` with origin + factor * value, wrapping.
void ReadWidthCoded(ByteReader& in, int64_t origin, uint64_t factor, std::span<int64_t> out);

}  // namespace millrace::codec
