#pragma once

// The bit streams inside columns. The first bit is a byte's highest. Neither side branches on the
// width of a field, except past kMaxShortBits.

#include <cstdint>
#include <string_view>

#include "base/bytes.h"

namespace millrace {

inline constexpr unsigned kMaxShortBits = 56;

constexpr size_t BytesForBits(size_t bits) { return (bits + 7) / 8; }

// Writes into memory that has room for the stream and kSlackBytes more.
class ColumnBitWriter {
 public:
  static constexpr size_t kSlackBytes = 8;

  explicit ColumnBitWriter(char* start) : at_(start) {}

  // `value` must fit `width` bits.
  void Put(uint64_t value, unsigned width) {
    if (width > kMaxShortBits) [[unlikely]] {
      PutShort(value >> 32, width - 32);
      PutShort(value & UINT32_MAX, 32);
    } else {
      PutShort(value, width);
    }
  }
  void PutShort(uint64_t value, unsigned width) {
    pending_ = pending_ << width | value;
    pending_bits_ += width;
    Store(at_, __builtin_bswap64(pending_ << 1 << (63 - pending_bits_)));
    at_ += pending_bits_ / 8;
    pending_bits_ %= 8;
  }

  // The last byte is padded with zeros.
  char* end() const { return at_ + BytesForBits(pending_bits_); }

 private:
  char* at_;
  uint64_t pending_ = 0;
  unsigned pending_bits_ = 0;
};

// Reads zeros past the end, so a caller checks bytes_read() once, after its last read.
class ColumnBitReader {
 public:
  explicit ColumnBitReader(std::string_view bytes) : bytes_(bytes) {}

  // The next bits, from the top down. At least kMaxShortBits of them are valid.
  uint64_t Peek() const {
    const size_t at = position_ / 8;
    const uint64_t word =
        at + 8 <= bytes_.size() ? Load<uint64_t>(bytes_.data() + at) : LoadTail(bytes_, at);
    return __builtin_bswap64(word) << position_ % 8;
  }
  void Skip(unsigned width) { position_ += width; }

  uint64_t Get(unsigned width) {
    if (width <= kMaxShortBits) [[likely]]
      return GetShort(width);
    const uint64_t high = GetShort(width - 32);
    return high << 32 | GetShort(32);
  }
  uint64_t GetShort(unsigned width) {
    const uint64_t value = Peek() >> 1 >> (63 - width);
    Skip(width);
    return value;
  }

  size_t bytes_read() const { return BytesForBits(position_); }

 private:
  [[gnu::noinline]] static uint64_t LoadTail(std::string_view bytes, size_t at) {
    char padded[8] = {};
    if (at < bytes.size()) bytes.copy(padded, sizeof(padded), at);
    return Load<uint64_t>(padded);
  }

  std::string_view bytes_;
  size_t position_ = 0;
};

}  // namespace millrace
