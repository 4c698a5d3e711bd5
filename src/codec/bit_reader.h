#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "base/bytes.h"

namespace millrace::codec {

constexpr size_t BytesForBits(size_t bits) { return (bits + 7) / 8; }

// Reads untrusted bits, the most significant first, without a branch on the end. What it reads past
// the end is unspecified, so a caller checks bytes_read() once, after its last read.
class MsbBitReader {
 public:
  static constexpr unsigned kMaxGetBits = 56;
  using Word = std::array<char, 8>;

  // Input that is shorter than a word is copied to `spare`, which must outlive the reader.
  MsbBitReader(std::string_view bytes, Word& spare) {
    if (bytes.size() < spare.size()) {
      spare = {};
      bytes.copy(spare.data(), bytes.size());
      bytes = {spare.data(), spare.size()};
    }
    start_ = bytes.data();
    last_word_ = bytes.size() - spare.size();
  }

  // The next kMaxGetBits bits or more, from the top down.
  uint64_t Peek() const {
    const size_t at = std::min(position_ / 8, last_word_);
    return __builtin_bswap64(Load<uint64_t>(start_ + at)) << (position_ - at * 8) % 64;
  }
  void Skip(unsigned count) { position_ += count; }

  // `count` is at most kMaxGetBits.
  uint64_t Get(unsigned count) {
    const uint64_t value = Peek() >> 1 >> (63 - count);
    Skip(count);
    return value;
  }

  // The same for up to 64 bits.
  uint64_t GetWide(unsigned count) {
    if (count <= kMaxGetBits) return Get(count);
    const uint64_t high = Get(count - 32);
    return high << 32 | Get(32);
  }

  size_t bytes_read() const { return BytesForBits(position_); }

 private:
  const char* start_;
  size_t last_word_;
  size_t position_ = 0;
};

}  // namespace millrace::codec
