#include "api/json_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include <fmt/format.h>

#include "base/bytes.h"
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

// The eight digits of `number`, with leading zeros, as the bytes of a little-endian word. Each step
// halves all groups of digits at once.
[[gnu::always_inline]] inline uint64_t EightDigits(uint32_t number) {
  const uint64_t fours = number / 10'000 | uint64_t{number % 10'000} << 32;
  const uint64_t hundreds = fours * 10'486 >> 20 & 0x7f'0000'007f;
  const uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  const uint64_t tens = twos * 103 >> 10 & 0xf'000f'000f'000f;
  return (tens | (twos - 10 * tens) << 8) + 0x3030'3030'3030'3030;
}

// For a number from 1e-6 on that is not whole. fmt finds the digits quickly, but takes three times
// as long to lay them out.
char* WriteWithFraction(double size, char* out) {
  constexpr int kMostDigits = 17;
  static constexpr auto kPowersOfTen = [] {
    std::array<uint64_t, kMostDigits> powers = {1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
    return powers;
  }();
  const auto [digits, exponent] = fmt::detail::dragonbox::to_decimal(size);
  const int count = fmt::detail::count_digits(digits);
  const int before_point = count + exponent;
  const uint64_t padded = digits * kPowersOfTen[kMostDigits - count];
  std::string_view("0.000000").copy(out, 8);
  // The digits after the point land in their places. Those before it are then written again.
  char* const first = out + (before_point > 0 ? 1 : 2 - before_point);
  first[0] = static_cast<char>('0' + padded / kPowersOfTen[16]);
  Store(first + 1, EightDigits(padded / kPowersOfTen[8] % kPowersOfTen[8]));
  Store(first + 9, EightDigits(padded % kPowersOfTen[8]));
  if (before_point > 0) *WriteInteger(static_cast<int64_t>(size), out) = '.';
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
  if (std::isnan(value)) return WriteText("NaN", out);
  if (std::isinf(value)) return WriteText(value < 0 ? "-Inf" : "+Inf", out);
  char* const limit = out + kJsonNumberRoom;
  if (std::signbit(value)) *out++ = '-';
  const double size = std::abs(value);
  if (size >= 0x1p53 && size < 1e21) return WritePadded(size, out);
  if (size < 0x1p53) {
    const auto whole = static_cast<int64_t>(size);
    if (static_cast<double>(whole) == size) return WriteInteger(whole, out);
  }
  // No two decimals of at most 15 digits read back as the same double, so this one is the shortest.
  if (size < 1e12) {
    const auto thousandths = static_cast<int64_t>(size * 1000 + 0x1p-2);
    if (static_cast<double>(thousandths) / 1000 == size) {
      out = WriteThousandths(thousandths, out);
      while (out[-1] == '0') --out;
      return out;
    }
  }
  if (size >= 1e-6 && size < 0x1p53) return WriteWithFraction(size, out);
  return std::to_chars(out, limit, size, std::chars_format::scientific).ptr;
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
