#pragma once

// Values and epoch times as programs print them.

#include <optional>
#include <string_view>

#include "storage/transfer/import.h"

namespace millrace::formats {

inline constexpr size_t kMaxValueChars = 32;

// A decimal number, Inf, Infinity or NaN, in any letter case. Three NaNs are common, and each has
// its own spelling so that its bits survive: NaN is Prometheus's, nan is C's, and NAN is what an
// x86 gives for 0/0.
std::optional<FloatBits> ParseValue(std::string_view text);

// False for the other NaNs, the stale marker among them.
bool HasSpelling(FloatBits value);

// The shortest text that ParseValue() reads back. Returns its end.
char* PutValue(FloatBits value, char* out);

// A decimal number, perhaps with a fraction and an exponent, kept exactly.
class EpochNumber {
 public:
  static std::optional<EpochNumber> Parse(std::string_view text);

  // Seconds are rounded to the millisecond, since they have often been a double; finer units are
  // cut. Empty if the time does not fit.
  std::optional<Timestamp> In(storage::EpochUnit unit) const;
  // The one unit in which it falls in the years 1973 to 5138, if there is one.
  std::optional<storage::EpochUnit> PlausibleUnit() const;

  double ToDouble() const;
  bool is_zero() const { return digits_ == 0; }
  // Whether an exponent stands for digits that were not written, as in 1.77E+12.
  bool is_padded() const { return exponent_ > 0; }

 private:
  bool is_negative_ = false;
  uint64_t digits_ = 0;
  int digit_count_ = 0;  // From the first that is not zero.
  int exponent_ = 0;
};

// Infers the unit of an input's epoch times from their magnitude, unless the options give it.
class EpochUnitFinder {
 public:
  explicit EpochUnitFinder(std::optional<storage::EpochUnit> given) : given_(given) {}

  // Empty if the number is too small to infer a unit, or implies another unit than earlier ones.
  std::optional<storage::EpochUnit> UnitOf(const EpochNumber& number);
  // The error message for when UnitOf() is empty.
  static std::string DescribeAmbiguity(std::string_view text);

 private:
  const std::optional<storage::EpochUnit> given_;
  std::optional<storage::EpochUnit> found_;
};

}  // namespace millrace::formats
