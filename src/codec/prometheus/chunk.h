#pragma once

// What Prometheus's chunk encodings share. Its tsdb/docs/format/chunks.md has the layouts.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string_view>

#include "codec/bit_writer.h"
#include "model/time.h"
#include "model/value.h"

namespace millrace::codec {

// The values are those of remote read.
enum class PromEncoding : uint8_t {
  kXor = 1,
  kHistogram = 2,
  kFloatHistogram = 3,
  kXor2 = 4,
  kHistogramWithStarts = 5,
  kFloatHistogramWithStarts = 6,
};

constexpr bool HoldsStartTimes(PromEncoding encoding) { return encoding >= PromEncoding::kXor2; }

inline constexpr size_t kMaxPromChunkSamples = 65'535;

// Histograms with start timestamps give two bits of their count to the reset hint.
constexpr size_t MaxPromChunkSamples(PromEncoding encoding) {
  return encoding > PromEncoding::kXor2 ? kMaxPromChunkSamples >> 2 : kMaxPromChunkSamples;
}

// Borrows its bytes from the encoder, until that is next used.
struct PromChunkView {
  PromEncoding encoding = PromEncoding::kXor;
  TimeRange range;
  std::string_view bytes;
};

// Whether `value` fits a signed field of `bits` bits. In these formats the range is one higher than
// in two's complement: 3 bits hold -3 to 4.
constexpr bool FitsPromField(int64_t value, unsigned bits) {
  return (static_cast<uint64_t>(value) + (uint64_t{1} << (bits - 1)) - 1) >> bits == 0;
}

constexpr uint64_t LowBitsOf(int64_t value, unsigned bits) {
  return static_cast<uint64_t>(value) & ((uint64_t{1} << bits) - 1);
}

// Writes a float as its XOR with the one before, in a window of bits that is reused while it fits.
class XorWindow {
 public:
  static constexpr size_t kMaxBits = 77;

  struct Prefix {
    uint64_t bits;
    unsigned count;
  };

  void Put(uint64_t difference, MsbBitWriter& out) {
    if (difference == 0) {
      out.Put(0, 1);
    } else {
      PutChange(difference, {0b10, 2}, {0b11, 2}, out);
    }
  }

  // `difference` is not zero. A prefix says whether the window is the same or a new one.
  void PutChange(uint64_t difference, Prefix same, Prefix fresh, MsbBitWriter& out) {
    uint64_t head = same.bits;
    unsigned head_bits = same.count;
    if ((difference & outside_) != 0) {
      const unsigned leading = std::min(std::countl_zero(difference), 31);
      trailing_ = std::countr_zero(difference);
      width_ = 64 - leading - trailing_;
      outside_ = ~(~uint64_t{0} >> (64 - width_) << trailing_);
      head = fresh.bits << 11 | leading << 6 | width_ % 64;
      head_bits = fresh.count + 11;
    }
    if (head_bits + width_ <= MsbBitWriter::kMaxPutBits) {
      out.Put(head << width_ | difference >> trailing_, head_bits + width_);
    } else {
      out.Put(head, head_bits);
      out.PutWide(difference >> trailing_, width_);
    }
  }

 private:
  uint64_t outside_ = ~uint64_t{0};
  unsigned trailing_ = 0;
  unsigned width_ = 0;
};

}  // namespace millrace::codec
