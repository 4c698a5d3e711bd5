#pragma once

// The entropy coder for integer columns. A value falls into one of 252 classes by its sign, its bit
// width and its second-highest bit. The class gets a Huffman code, and the remaining bits are
// stored raw. For example, with no extra low bits, 8 to 11 share a class, so 10 is that class's
// code followed by the two bits 10.

#include <array>
#include <cstdint>
#include <span>

#include "base/bytes.h"
#include "codec/column/column.h"

namespace millrace::codec {

inline constexpr unsigned kValueClasses = 252;

// Plans the code for some values, so that its size is known before it is written.
class ClassEncoder {
 public:
  // `values` cluster around zero, are not empty, and must outlive the encoder.
  explicit ClassEncoder(std::span<const int64_t> values);

  // SIZE_MAX if all values are of one class, which has no code.
  size_t bytes() const { return bytes_; }
  // Only if there is a code.
  void Put(ByteBuffer& out) const;

 private:
  std::span<const int64_t> values_;
  unsigned low_bits_;  // These many bits of each value are raw, whatever its class.
  unsigned first_class_ = 0;
  unsigned last_class_ = 0;
  size_t code_bytes_ = 0;
  size_t bytes_ = SIZE_MAX;
  std::array<uint8_t, kValueClasses> code_lengths_ = {};
  ColumnArray<uint8_t> classes_;
};

// Fills `out` with centre + factor * value, wrapping. Unless `is_whole`, the column has more
// values.
void ReadClassCoded(ByteReader& in, int64_t centre, uint64_t factor, bool is_whole,
                    std::span<int64_t> out);

}  // namespace millrace::codec
