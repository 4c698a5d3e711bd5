#include "formats/text/number_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include <fast_float/fast_float.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/text/line_reader.h"

namespace millrace::formats {
namespace {

struct NanSpelling {
  std::string_view text;
  FloatBits bits;
};

constexpr std::array<NanSpelling, 3> kNanSpellings = {
    {{"NaN", 0x7ff8000000000001}, {"nan", 0x7ff8000000000000}, {"NAN", 0xfff8000000000000}}};

constexpr int kMaxExactDigits = 19;

constexpr std::array<uint64_t, kMaxExactDigits + 1> kPowersOfTen = [] {
  std::array<uint64_t, kMaxExactDigits + 1> powers = {1};
  for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
  return powers;
}();

char* PutText(std::string_view text, char* out) { return out + text.copy(out, text.size()); }

// Returns whether it was a minus.
bool TakeSign(std::string_view& text) {
  const bool is_minus = text.starts_with('-');
  if (is_minus || text.starts_with('+')) text.remove_prefix(1);
  return is_minus;
}

std::optional<int> ParseExponent(std::string_view text) {
  const bool is_negative = TakeSign(text);
  const std::optional<uint16_t> size = ParseInt<uint16_t>(text);
  if (!size) return std::nullopt;
  return is_negative ? -*size : *size;
}

}  // namespace

std::optional<FloatBits> ParseValue(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.begin(), text.end(), value);
  if (error == std::errc::invalid_argument || end != text.end()) return std::nullopt;
  if (!std::isnan(value)) return ToBits(value);
  if (text.ends_with(')')) return std::nullopt;  // A payload, which fast_float drops.
  const auto* spelling = std::ranges::find(kNanSpellings, text, &NanSpelling::text);
  return spelling != kNanSpellings.end() ? spelling->bits : ToBits(value);
}

bool HasSpelling(FloatBits value) {
  return !std::isnan(FromBits(value)) ||
         std::ranges::find(kNanSpellings, value, &NanSpelling::bits) != kNanSpellings.end();
}

char* PutValue(FloatBits value, char* out) {
  const double number = FromBits(value);
  if (std::abs(number) < 1e15) {
    const auto whole = static_cast<int64_t>(number);
    if (ToBits(static_cast<double>(whole)) == value)
      return std::to_chars(out, out + kMaxValueChars, whole).ptr;
  }
  if (std::isfinite(number)) return std::to_chars(out, out + kMaxValueChars, number).ptr;
  if (std::isinf(number)) return PutText(number > 0 ? "+Inf" : "-Inf", out);
  MR_CHECK(HasSpelling(value));
  return PutText(std::ranges::find(kNanSpellings, value, &NanSpelling::bits)->text, out);
}

std::optional<EpochNumber> EpochNumber::Parse(std::string_view text) {
  EpochNumber number;
  number.is_negative_ = TakeSign(text);
  bool in_fraction = false;
  size_t i = 0;
  for (; i < text.size(); ++i) {
    const auto digit = static_cast<unsigned>(text[i] - '0');
    if (digit > 9) {
      if (text[i] != '.' || in_fraction) break;
      in_fraction = true;
    } else if (number.digit_count_ < kMaxExactDigits) {
      number.digits_ = number.digits_ * 10 + digit;
      number.digit_count_ += static_cast<int>(number.digits_ != 0);
      number.exponent_ -= static_cast<int>(in_fraction);
    } else if (!in_fraction) {
      ++number.exponent_;
    }
  }
  if (i == static_cast<size_t>(in_fraction)) return std::nullopt;
  if (i == text.size()) return number;
  const std::optional<int> exponent = ParseExponent(text.substr(i + 1));
  if ((text[i] != 'e' && text[i] != 'E') || !exponent) return std::nullopt;
  number.exponent_ += *exponent;
  return number;
}

std::optional<Timestamp> EpochNumber::In(storage::EpochUnit unit) const {
  const int shift = exponent_ + 3 - 3 * static_cast<int>(unit);
  uint64_t size = 0;
  if (digits_ == 0 || shift < -kMaxExactDigits) return 0;
  if (shift < 0) {
    const uint64_t divisor = kPowersOfTen[-shift];
    const uint64_t remainder = digits_ % divisor;
    const bool goes_up = unit == storage::EpochUnit::kSeconds ? remainder >= divisor / 2
                                                              : is_negative_ && remainder != 0;
    size = digits_ / divisor + static_cast<uint64_t>(goes_up);
  } else if (shift > kMaxExactDigits ||
             __builtin_mul_overflow(digits_, kPowersOfTen[shift], &size)) {
    return std::nullopt;
  }
  if (size > uint64_t{kMaxTime} + static_cast<uint64_t>(is_negative_)) return std::nullopt;
  return static_cast<Timestamp>(is_negative_ ? 0 - size : size);
}

double EpochNumber::ToDouble() const {
  if (digits_ == 0) return 0;
  return (is_negative_ ? -1 : 1) * static_cast<double>(digits_) * std::pow(10.0, exponent_);
}

std::optional<storage::EpochUnit> EpochNumber::PlausibleUnit() const {
  const int whole_digits = digit_count_ + exponent_;
  if (is_negative_ || whole_digits < 9 || whole_digits > 20) return std::nullopt;
  return static_cast<storage::EpochUnit>((whole_digits - 9) / 3);
}

std::optional<storage::EpochUnit> EpochUnitFinder::UnitOf(const EpochNumber& number) {
  if (given_) return given_;
  if (number.is_zero()) return storage::EpochUnit::kSeconds;
  const std::optional<storage::EpochUnit> unit = number.PlausibleUnit();
  if (!found_) found_ = unit;
  return unit == found_ ? unit : std::nullopt;
}

std::string EpochUnitFinder::DescribeAmbiguity(std::string_view text) {
  return Cat(
      "the unit of the time ", QuoteStart(text),
      " is not clear from its size and the times before it; set time_unit to s, ms, us or ns");
}

}  // namespace millrace::formats
