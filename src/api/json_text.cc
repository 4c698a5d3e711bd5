#include "api/json_text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "base/bytes.h"
#include "base/status.h"
#include "promql/parser/go_text.h"

namespace millrace::api {
namespace {

char* WriteText(std::string_view text, char* out) { return std::ranges::copy(text, out).out; }
char* WriteInteger(uint64_t number, char* out) { return std::to_chars(out, out + 20, number).ptr; }

char* WriteThousandths(uint64_t thousandths, char* out) {
  out = WriteInteger(thousandths / 1000, out);
  const auto fraction = static_cast<uint32_t>(thousandths % 1000);
  if (fraction == 0) return out;
  out[0] = '.';
  out[1] = static_cast<char>('0' + fraction / 100);
  out[2] = static_cast<char>('0' + fraction / 10 % 10);
  out[3] = static_cast<char>('0' + fraction % 10);
  return out + 4;
}

// The eight digits of `number`, with leading zeros, as the bytes of a little-endian word.
[[gnu::always_inline]] inline uint64_t EightDigits(uint32_t number) {
  constexpr uint32_t kFourPlaces = 10'000;
  static constexpr auto kFourDigits = [] {
    std::array<uint32_t, kFourPlaces> words = {};
    for (uint32_t i = 1; i < words.size(); ++i) words[i] = words[i / 10] >> 8 | i % 10 << 24;
    return words;
  }();
  return kFourDigits[number / kFourPlaces] | uint64_t{kFourDigits[number % kFourPlaces]} << 32;
}

// The number `tens` * 10 + `last`, divided by ten to the power of `decimals`.
struct Decimal {
  uint64_t tens;  // 15 or 16 digits.
  uint64_t last;
  int decimals;
};

// The shortest decimal that parses back to `size`, and the nearest of those, with zeros at its end.
// For a number from 1e-6 on that is not whole, where 128 bits make the arithmetic exact.
//
// `size` is a whole number of units in the last place. It is scaled by the power of ten that makes
// such a unit between 1 and 10. What lies within half a unit parses back to it, so that is at most
// one multiple of ten, and else the nearest integer. No integer is exactly half a unit away. Below
// a power of two the unit is smaller, but such a number is itself a multiple of ten once scaled.
// The argument is that of Raffaello Giulietti's "The Schubfach way to render doubles".
[[gnu::always_inline]] inline Decimal ShortestDecimal(double size) {
  static constexpr auto kPowersOfFive = [] {
    std::array<uint64_t, 23> powers = {1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = 5 * powers[i - 1];
    return powers;
  }();
  constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
  const auto bits = std::bit_cast<uint64_t>(size);
  const int fraction_bits = 1075 - static_cast<int>(bits >> 52);  // From 1 to 72.
  const int decimals = (fraction_bits * 1233 >> 12) + 1;          // 1233 / 4096 is log10(2).
  // These have `shift` bits after the point.
  const int shift = (fraction_bits - decimals) & 63;
  const uint64_t one = uint64_t{1} << shift;
  const uint64_t unit = kPowersOfFive[decimals];
  const __uint128_t scaled = __uint128_t{(bits & (kHiddenBit - 1)) | kHiddenBit} * unit;

  const uint64_t tens = static_cast<uint64_t>(scaled >> shift) / 10;
  const uint64_t rest = static_cast<uint64_t>(scaled) - (10 * tens << shift);
  const uint64_t nearest =
      (2 * rest + one - 1 + (rest >> shift & 1)) >> shift >> 1;  // Ties to even.
  const uint64_t rounds_down = 2 * rest < unit;
  const uint64_t rounds_up = 2 * (10 * one - rest) < unit;
  return {tens + rounds_up, nearest & ((rounds_down | rounds_up) - 1), decimals};
}

// The same digits, from the left: twice eight, and a seventeenth that may be zero.
struct Digits {
  uint32_t high;
  uint32_t low;
  uint32_t extra;
  int before_point;  // Zero or less for a number below one.
};

[[gnu::always_inline]] inline Digits DigitsOf(double size) {
  constexpr uint64_t kEightPlaces = 100'000'000;
  const auto [tens, last, decimals] = ShortestDecimal(size);
  const uint64_t is_short = tens < 1'000'000'000'000'000;
  const uint64_t sixteen = tens + ((9 * tens + last) & -is_short);
  return {static_cast<uint32_t>(sixteen / kEightPlaces),
          static_cast<uint32_t>(sixteen % kEightPlaces),
          static_cast<uint32_t>(last & (is_short - 1)), 17 - static_cast<int>(is_short) - decimals};
}

// Hardly branches, since the digits of results cannot be predicted.
[[gnu::always_inline]] inline char* WriteDigits(double size, Digits digits, char* out) {
  constexpr uint64_t kZeros = 0x3030'3030'3030'3030;
  const uint32_t extra = digits.extra;
  const int before_point = digits.before_point;
  const uint64_t high = EightDigits(digits.high);
  const uint64_t low = EightDigits(digits.low);
  const int up_to_zeros =
      low != 0 ? 9 + (63 - std::countl_zero(low)) / 8 : 1 + (63 - std::countl_zero(high | 1)) / 8;
  const int count = up_to_zeros + ((17 - up_to_zeros) & -static_cast<int>(extra != 0));

  std::string_view("0.000000").copy(out, 8);
  // The digits after the point land in their places. Those before it are then written again.
  char* const first = out + (before_point > 0 ? 1 : 2 - before_point);
  Store(Store(Store(first, high + kZeros), low + kZeros), static_cast<char>('0' + extra));
  if (before_point >= 8) {
    *WriteInteger(static_cast<int64_t>(size), out) = '.';
  } else if (before_point > 0) {
    const uint64_t whole_part = (uint64_t{1} << 8 * before_point) - 1;
    Store(out, ((high + kZeros) & whole_part) | ((high + kZeros) << 8 & ~whole_part));
    out[before_point] = '.';
  }
  return first + count;
}

// to_chars() would give the exact digits of a large integer, where Go pads the shortest with zeros.
char* WritePadded(double size, char* out) {
  std::array<char, kJsonNumberRoom> text;
  char* const end =
      std::to_chars(text.begin(), text.end(), size, std::chars_format::scientific).ptr;
  const int digits = (end[-2] - '0') * 10 + (end[-1] - '0') + 1;
  std::fill(std::remove_copy(text.data(), end - 4, out, '.'), out + digits, '0');
  return out + digits;
}

template <typename Text>
void AppendEscape(char32_t code, Text& out) {
  constexpr std::string_view kSpecial = "\"\\\n\r\t";
  constexpr std::string_view kLetters = "\"\\nrt";
  out.push_back('\\');
  const size_t special = code < 0x80 ? kSpecial.find(static_cast<char>(code)) : kSpecial.npos;
  if (special != kSpecial.npos) return out.push_back(kLetters[special]);
  out.push_back('u');
  for (int shift = 12; shift >= 0; shift -= 4)
    out.push_back("0123456789abcdef"[code >> shift & 15]);
}

bool BreaksJson(char32_t code) { return code < 0x20 || code == '"' || code == '\\'; }

template <typename Text>
void AppendEscapedString(std::string_view text, Text& out) {
  out.push_back('"');
  while (!text.empty()) {
    const auto lead = static_cast<uint8_t>(text[0]);
    const auto [code, size] = lead < 0x80 ? Rune{lead, 1} : FirstRune(text);
    const bool breaks_html =
        code == '<' || code == '>' || code == '&' || code == 0x2028 || code == 0x2029;
    if (BreaksJson(code) || breaks_html || (code == kBadRune && size == 1)) {
      AppendEscape(code, out);
    } else {
      for (const char byte : text.substr(0, size)) out.push_back(byte);
    }
    text.remove_prefix(size);
  }
  out.push_back('"');
}

void AppendLabelText(std::string_view text, char after, ByteBuffer& out) {
  char* at = out.Room(text.size() + 3);
  *at++ = '"';
  bool plain = true;
  for (const char byte : text) {
    plain &= !BreaksJson(static_cast<uint8_t>(byte));
    *at++ = byte;
  }
  if (!plain) {
    out.push_back('"');
    for (const char byte : text) {
      BreaksJson(static_cast<uint8_t>(byte)) ? AppendEscape(byte, out) : out.push_back(byte);
    }
    at = out.Room(2);
  }
  at[0] = '"';
  at[1] = after;
  out.SetEnd(at + 2);
}

}  // namespace

char* WriteSampleValue(double value, char* out) {
  const double size = std::abs(value);
  if (size < 0x1p53) [[likely]] {
    *out = '-';
    out += std::signbit(value) ? 1 : 0;
    const auto whole = static_cast<int64_t>(size);
    if (static_cast<double>(whole) == size) return WriteInteger(whole, out);
    if (size >= 1e-6) return WriteDigits(size, DigitsOf(size), out);
  } else if (std::isnan(value)) {
    return WriteText("NaN", out);
  } else if (std::isinf(value)) {
    return WriteText(value < 0 ? "-Inf" : "+Inf", out);
  } else {
    if (value < 0) *out++ = '-';
    if (size < 1e21) return WritePadded(size, out);
  }
  return std::to_chars(out, out + kJsonNumberRoom - 1, size, std::chars_format::scientific).ptr;
}

// Finding a number's digits and writing them are each a long chain of dependent steps. In separate
// loops, the CPU overlaps those of several numbers.
void FormatSampleValues(std::span<const double> values, FormattedValue* out) {
  MR_CHECK(values.size() <= kValuesAtOnce);
  std::array<Digits, kValuesAtOnce> digits;
  std::array<uint32_t, kValuesAtOnce> places;
  size_t fractions = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double size = std::abs(values[i]);
    if (i > 0 && std::bit_cast<uint64_t>(values[i]) == std::bit_cast<uint64_t>(values[i - 1])) {
      out[i].size = 0;
    } else if (size >= 1e-6 && size < 0x1p53 &&
               static_cast<double>(static_cast<int64_t>(size)) != size) {
      digits[fractions] = DigitsOf(size);
      places[fractions++] = i;
    } else {
      out[i].size = WriteSampleValue(values[i], out[i].bytes.data()) - out[i].bytes.data();
    }
  }
  for (size_t i = 0; i < fractions; ++i) {
    const double value = values[places[i]];
    char* const text = out[places[i]].bytes.data();
    *text = '-';
    out[places[i]].size =
        WriteDigits(std::abs(value), digits[i], text + (std::signbit(value) ? 1 : 0)) - text;
  }
}

char* WriteSeconds(Timestamp time, char* out) {
  if (time < 0) *out++ = '-';
  const auto bits = static_cast<uint64_t>(time);
  return WriteThousandths(time < 0 ? 0 - bits : bits, out);
}

void AppendJsonLabels(LabelsView labels, ByteBuffer& out) {
  out.push_back('{');
  for (const LabelView& label : labels) {
    AppendLabelText(label.name, ':', out);
    AppendLabelText(label.value, ',', out);
  }
  if (labels.empty()) out.Extend(1);
  out.back() = '}';
}

void AppendJsonString(std::string_view text, ByteBuffer& out) { AppendEscapedString(text, out); }

std::string JsonString(std::string_view text) {
  std::string json;
  AppendEscapedString(text, json);
  return json;
}

std::string_view ApiNameOf(MetricType type) {
  constexpr std::array<std::string_view, 8> kNames = {
      "unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"};
  const auto index = static_cast<size_t>(type);
  return kNames[index < kNames.size() ? index : 0];
}

}  // namespace millrace::api
