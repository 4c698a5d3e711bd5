#pragma once

#include <cstddef>
#include <cstdint>

#include "base/bytes.h"

namespace millrace::codec {

// Writes bits, the most significant first, and keeps the last byte padded with zeros. It checks no
// bounds and stores whole words: leave kSlackBytes behind the last byte. A copy in a local variable
// lives in registers, which a member cannot while bytes are being stored.
class MsbBitWriter {
 public:
  static constexpr size_t kSlackBytes = 8;
  static constexpr unsigned kMaxPutBits = 56;

  MsbBitWriter() = default;
  explicit MsbBitWriter(char* at) : at_(at) {}

  // `count` is at most kMaxPutBits, and `value` has no higher bit set.
  void Put(uint64_t value, unsigned count) {
    word_ = word_ << count | value;
    partial_bits_ += count;
    Store(at_, __builtin_bswap64(word_ << (64 - partial_bits_) % 64));
    at_ += partial_bits_ / 8;
    partial_bits_ %= 8;
  }

  // The same for up to 64 bits.
  void PutWide(uint64_t value, unsigned count) {
    if (count > kMaxPutBits) {
      Put(value >> 32, count - 32);
      Put(value & 0xffffffff, 32);
    } else {
      Put(value, count);
    }
  }

  // Just past the last byte that holds a bit.
  char* end() const { return at_ + (partial_bits_ + 7) / 8; }

 private:
  char* at_ = nullptr;
  uint64_t word_ = 0;  // Its low `partial_bits_` bits belong to the byte at `at_`.
  unsigned partial_bits_ = 0;
};

}  // namespace millrace::codec
