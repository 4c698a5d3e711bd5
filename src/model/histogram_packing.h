#pragma once

// The parts of a packed histogram, for code that reads or writes one without a Histogram. The
// format is in docs/formats/packing.md.

#include <cstdint>

#include "base/bytes.h"
#include "model/histogram.h"

namespace millrace::inline model {

// In the first byte.
inline constexpr uint8_t kPackedHintMask = 0x03;
inline constexpr uint8_t kPackedFloat = 0x04;

// A float's changed bits tend to be its high ones, so the bytes are swapped to keep varints short.
constexpr uint64_t CountChange(bool is_float, HistogramCount base, HistogramCount count) {
  return is_float ? __builtin_bswap64(base ^ count) : ZigZag(static_cast<int64_t>(count - base));
}
constexpr HistogramCount ChangedCount(bool is_float, HistogramCount base, uint64_t change) {
  return is_float ? base ^ __builtin_bswap64(change) : base + UnZigZag(change);
}

}  // namespace millrace::inline model
