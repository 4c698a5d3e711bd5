#pragma once

// Fields that several of Prometheus's chunk encodings have: numbers of varying width, and start
// timestamps. Where its format document and its source differ, this follows the source.

#include <array>
#include <utility>

#include "codec/bit_reader.h"
#include "codec/prometheus/chunk.h"
#include "model/histogram.h"

namespace millrace::codec {

// No field of a chunk takes more.
inline constexpr size_t kMaxPromFieldBytes = 10;

// Indexed by the two bits that hold the reset hint in a histogram chunk's header.
inline constexpr std::array kChunkHints = {ResetHint::kUnknown, ResetHint::kNoReset,
                                           ResetHint::kReset, ResetHint::kGauge};

// A number is zero, or a run of ones that picks the first of these widths that fits, or 64 bits.
inline constexpr std::array<unsigned, 7> kVarbitWidths = {3, 6, 9, 12, 18, 25, 56};

template <typename Fits>
void PutVarbit(int64_t value, Fits fits, MsbBitWriter& out) {
  if (value == 0) {
    out.Put(0, 1);
    return;
  }
  unsigned prefix_bits = 2;
  for (const unsigned width : kVarbitWidths) {
    if (fits(width)) {
      const uint64_t prefix = (uint64_t{1} << prefix_bits) - 2;
      out.PutWide(prefix << width | LowBitsOf(value, width), prefix_bits + width);
      return;
    }
    ++prefix_bits;
  }
  out.Put(0xff, 8);
  out.PutWide(value, 64);
}

inline void PutVarbitSigned(int64_t value, MsbBitWriter& out) {
  const auto fits = [value](unsigned width) { return FitsPromField(value, width); };
  PutVarbit(value, fits, out);
}

inline void PutVarbitUnsigned(uint64_t value, MsbBitWriter& out) {
  const auto fits = [value](unsigned width) { return value >> width == 0; };
  PutVarbit(static_cast<int64_t>(value), fits, out);
}

// The value of a signed field of under 64 bits. See FitsPromField().
constexpr int64_t FromPromField(uint64_t field, unsigned bits) {
  return static_cast<int64_t>(field > uint64_t{1} << (bits - 1) ? field - (uint64_t{1} << bits)
                                                                : field);
}

inline uint64_t GetVarbit(bool is_signed, MsbBitReader& in) {
  const unsigned ones = std::countl_one(in.Peek());
  if (ones > kVarbitWidths.size()) {
    in.Skip(8);
    return in.GetWide(64);
  }
  in.Skip(ones + 1);
  if (ones == 0) return 0;
  const unsigned width = kVarbitWidths[ones - 1];
  const uint64_t field = in.Get(width);
  return is_signed ? FromPromField(field, width) : field;
}
inline int64_t GetVarbitSigned(MsbBitReader& in) {
  return static_cast<int64_t>(GetVarbit(true, in));
}
inline uint64_t GetVarbitUnsigned(MsbBitReader& in) { return GetVarbit(false, in); }

// A varint that need not start at a byte.
inline void PutBitVarint(uint64_t value, MsbBitWriter& out) {
  for (; value >= 0x80; value >>= 7) out.Put((value & 0x7f) | 0x80, 8);
  out.Put(value, 8);
}

inline uint64_t GetBitVarint(MsbBitReader& in) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = in.Get(8);
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return value;
}

// Undoes XorWindow.
class XorWindowReader {
 public:
  // False once a window has reached past the end of a float.
  bool ok() const { return ok_; }

  uint64_t Get(MsbBitReader& in) {
    const uint64_t bits = in.Peek();
    if (bits >> 63 == 0) {
      in.Skip(1);
      return 0;
    }
    in.Skip(2);
    return GetChange(bits >> 62 == 0b11, in);
  }

  // What follows the bits that say whether the window is a new one.
  uint64_t GetChange(bool is_new, MsbBitReader& in) {
    if (is_new) {
      const uint64_t head = in.Get(11);
      width_ = (head + 63) % 64 + 1;
      const unsigned end = (head >> 6) + width_;
      ok_ &= end <= 64;
      trailing_ = (64 - end) % 64;
    }
    return in.GetWide(width_) << trailing_;
  }

 private:
  unsigned trailing_ = 0;
  unsigned width_ = 64;
  bool ok_ = true;
};

// The start timestamps of one chunk, each of which follows its sample. The first is a distance from
// its own sample, and none is written until one differs from it. From there on each is a distance
// from the sample before its own, stored as the change in that distance.
class ChunkStartTimes {
 public:
  // A byte of the chunk's header says whether there is a first one, and where the others begin.
  explicit ChunkStartTimes(uint8_t header = 0) : header_(header) {}
  uint8_t header() const { return header_; }

  // `index` counts the chunk's samples.
  void Put(size_t index, Timestamp time, Timestamp start, MsbBitWriter& out) {
    const Timestamp before = std::exchange(time_, time);
    if (index == 0) {
      start_ = start;
      if (start == kNoStartTime) return;
      header_ = kHasFirst;
      PutBitVarint(ZigZag(WrappingSub(time, start)), out);
      return;
    }
    if (first_change() == 0) {
      if (start == start_ && index < kLatestFirstChange) return;
      header_ |= index;
    }
    const int64_t distance = WrappingSub(before, start);
    PutVarbitSigned(WrappingSub(distance, std::exchange(distance_, distance)), out);
  }

  Timestamp Get(size_t index, Timestamp time, MsbBitReader& in) {
    const Timestamp before = std::exchange(time_, time);
    if (index == 0) {
      if ((header_ & kHasFirst) != 0) start_ = WrappingSub(time, UnZigZag(GetBitVarint(in)));
    } else if (first_change() != 0 && index >= first_change()) {
      distance_ = WrappingAdd(distance_, GetVarbitSigned(in));
      start_ = WrappingSub(before, distance_);
    }
    return start_;
  }

 private:
  static constexpr uint8_t kHasFirst = 0x80;
  static constexpr uint8_t kLatestFirstChange = 0x7f;

  size_t first_change() const { return header_ & kLatestFirstChange; }

  uint8_t header_;
  Timestamp time_ = 0;
  Timestamp start_ = kNoStartTime;
  int64_t distance_ = 0;
};

}  // namespace millrace::codec
