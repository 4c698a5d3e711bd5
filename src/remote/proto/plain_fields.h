#pragma once

// The fast path for protobuf fields in their shortest encoding, which clients nearly always use.
// Anything else falls back to FieldReader.

#include "model/time.h"
#include "model/value.h"
#include "remote/proto/field_reader.h"

namespace millrace::remote {

// The fast path reads up to this many bytes past a series, so the end of a request uses the general
// path.
inline constexpr size_t kPlainLookAhead = 32;
inline constexpr uint8_t kSampleField = FieldTag(2, kWireBytes);  // Of a series, in 1.0 and 2.0.

inline uint8_t ByteAt(const char* at) { return static_cast<uint8_t>(*at); }

// Reads a varint of one or two bytes. For a longer one it returns a number larger than any request,
// which fails the caller's bounds check.
inline size_t ReadShortVarint(const char*& at) {
  const size_t first = ByteAt(at);
  const size_t second = ByteAt(at + 1);
  const size_t continues = first >> 7;
  at += 1 + continues;
  return (first & 0x7f) + continues * (second << 7 | second >> 7 << 40);
}

// Decodes the varint that is exactly `size` bytes, 1 to 8, at the low end of `word`.
inline bool DecodeWordVarint(uint64_t word, size_t size, uint64_t& value) {
  const uint64_t mask = ~uint64_t{0} >> (64 - 8 * size);
  constexpr uint64_t kContinues = 0x8080808080808080;
  if ((word & mask & kContinues) != (mask >> 8 & kContinues)) return false;
  word &= mask & ~kContinues;
  word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
  word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
  value = (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
  return true;
}

// Whether the bytes from `field` to `end` are one sample, with a time and perhaps a value.
inline bool DecodePlainSample(const char* field, const char* end, FloatBits& value,
                              Timestamp& time) {
  // Protobuf omits a zero value. That is too common to predict, so it is handled without a branch.
  const bool has_value = field[2] == FieldTag(1, kWireFixed64);
  value = Load<FloatBits>(field + 3) & (0 - uint64_t{has_value});
  const char* const time_field = field + 2 + 9 * size_t{has_value};
  const size_t time_size = end - time_field - 1;
  uint64_t bits = 0;
  const bool is_plain = field[0] == kSampleField && ByteAt(field + 1) == end - field - 2 &&
                        *time_field == FieldTag(2, kWireVarint) && time_size - 1 < sizeof(bits) &&
                        DecodeWordVarint(Load<uint64_t>(time_field + 1), time_size, bits);
  time = static_cast<Timestamp>(bits);
  return is_plain;
}

}  // namespace millrace::remote
