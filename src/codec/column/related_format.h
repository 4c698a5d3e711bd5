#pragma once

// What the two sides of related_column.h share.

#include <algorithm>
#include <span>

#include "codec/column/column.h"
#include "codec/column/column_parts.h"
#include "codec/column/related_column.h"

namespace millrace::codec {

// Flags beside the exponent.
inline constexpr uint8_t kHasCorrections = 0x40;
inline constexpr uint8_t kHasSplitSteps = 0x80;

// A value that has no digits, such as a stale marker, repeats those before it.
inline void FindDigits(std::span<const FloatBits> values, double scale, int64_t* digits) {
  if (RoundSmallValues(values, scale, digits)) return;
  int64_t last = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double scaled = FromBits(values[i]) * scale;
    if (FitsDigits(scaled)) [[likely]]
      last = RoundToDigits(scaled);
    digits[i] = last;
  }
}

// What its relatives say of a column.
struct Prediction {
  explicit Prediction(size_t size) {
    std::fill_n(digits.begin(), size, 0);
    std::fill_n(changes.begin(), size, 0);
  }

  void Include(RelativeUse use, std::span<const FloatBits> values, double scale) {
    for (size_t i = 1; i < values.size(); ++i) changes[i] |= values[i] != values[i - 1];
    if (use == RelativeUse::kChanges) return;
    ColumnArray<int64_t> more;
    FindDigits(values, scale, more.data());
    const uint64_t flip = use == RelativeUse::kAdd ? 0 : UINT64_MAX;
    for (size_t i = 0; i < values.size(); ++i) digits[i] += (more[i] ^ flip) - flip;
  }

  ColumnArray<uint64_t> digits;
  ColumnArray<uint16_t> changes;  // 1 where a relative differs from its value before.
};

}  // namespace millrace::codec
