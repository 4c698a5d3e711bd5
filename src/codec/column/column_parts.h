#pragma once

// What the encodings of this folder share.

#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

#include "model/value.h"

namespace millrace::codec {

enum class IntegerTag : uint8_t {
  kZeros = 0,
  kConstant = 1,
  kVarints = 2,
  kPacked = 3,
  kClassCoded = 4,
  kSparse = 5,
  kDelta = 6,
  kWidthCoded = 7,
  kGrid = 8,
  kShapeCoded = 9,
  kSmoothed = 10,
};

enum class FloatTag : uint8_t {
  kSmallConstant = 0,
  kConstant = 1,
  kBits = 2,
  kDecimal = 3,
  kCorrectedDecimal = 4,
  kRuns = 5,
  kPatched = 6,
  kRelated = 7,
  kRecalled = 8,
};

// All that a double holds exactly.
inline constexpr std::array<double, 23> kPowersOfTen = {
    1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

inline FloatBits DecimalBits(int64_t digits, double scale) {
  return ToBits(static_cast<double>(digits) / scale);
}

inline bool FitsDigits(double scaled) { return std::abs(scaled) < 0x1p62; }
// Only if FitsDigits().
inline int64_t RoundToDigits(double scaled) {
  return static_cast<int64_t>(scaled + std::copysign(0.49999999999999994, scaled));
}

// A quick way to what RoundToDigits() gives for each value times `scale`. Returns false, with
// `digits` unspecified, if that is large or halfway between two for any of them.
inline bool RoundSmallValues(std::span<const FloatBits> values, double scale, int64_t* digits) {
  // Added to this, a small value is rounded, and lands in the low bits.
  constexpr double kAnchor = 0x1.8p52;
  uint64_t misfits = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double scaled = FromBits(values[i]) * scale;
    const double sum = scaled + kAnchor;
    const uint64_t halfway = ToBits(std::abs(sum - kAnchor - scaled)) == ToBits(0.5);
    misfits |= ((ToBits(sum) ^ ToBits(kAnchor)) >> 52) | halfway;
    digits[i] = static_cast<int64_t>(ToBits(sum) - ToBits(kAnchor));
  }
  return misfits == 0;
}

// After RoundSmallValues(): sets each value's bits less those of its decimal. Returns their union.
inline uint64_t CorrectSmallValues(std::span<const FloatBits> values, double scale,
                                   const int64_t* digits, int64_t* corrections) {
  constexpr double kAnchor = 0x1.8p52;
  uint64_t any = 0;
  const auto correct = [&](auto divide) {
    for (size_t i = 0; i < values.size(); ++i) {
      const FloatBits decoded = ToBits(divide(FromBits(ToBits(kAnchor) + digits[i]) - kAnchor));
      any |= corrections[i] = static_cast<int64_t>(values[i] - decoded);
    }
  };
  if (scale == 1) {
    correct([](double whole) { return whole; });
  } else {
    correct([scale](double whole) { return whole / scale; });
  }
  return any;
}

// The number of decimal places that suits most values, or nullopt if raw bits are no larger.
std::optional<size_t> ChooseExponent(std::span<const FloatBits> values);

// Replaces signed digits by the doubles digits / scale.
void ConvertDigits(std::span<FloatBits> values, double scale);

inline uint64_t AbsoluteValue(int64_t value) {
  return value < 0 ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
}

// An integer column for values that are known to have no trend.
void PutUnorderedColumn(std::span<const int64_t> values, ByteBuffer& out);

// Near the median, and likely to be the value that most of the column has, if there is one.
int64_t EstimateCentre(std::span<const int64_t> values);

}  // namespace millrace::codec
