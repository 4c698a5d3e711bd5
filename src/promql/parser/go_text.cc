#include "promql/parser/go_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include <absl/strings/charconv.h>
#include <absl/strings/str_format.h>

#include "base/text.h"

namespace millrace::promql {
namespace {

std::string EscapeRune(char32_t code) {
  const auto number = static_cast<uint32_t>(code);
  if (code >= '\a' && code <= '\r') return {'\\', "abtnvfr"[code - '\a']};
  if (code < 0x80) return absl::StrFormat("\\x%02x", number);
  return code < 0x10000 ? absl::StrFormat("\\u%04x", number) : absl::StrFormat("\\U%08x", number);
}

std::string ShortestDigits(double value, bool may_have_exponent) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  char buffer[32];
  const std::string_view scientific(
      buffer, std::to_chars(buffer, std::end(buffer), value, std::chars_format::scientific).ptr);
  const size_t mark = scientific.find('e');
  int exponent = 0;
  std::from_chars(&scientific[mark + 2], scientific.end(), exponent);
  if (scientific[mark + 1] == '-') exponent = -exponent;
  if (may_have_exponent && (exponent < -4 || exponent >= 6)) return std::string(scientific);

  std::string digits(scientific.substr(0, mark));
  std::erase_if(digits, [](char c) { return c == '.' || c == '-'; });
  if (exponent < 0) digits.insert(0, -exponent, '0');
  const size_t whole = std::max(exponent, 0) + 1;
  if (digits.size() > whole) {
    digits.insert(whole, 1, '.');
  } else {
    digits.resize(whole, '0');
  }
  return Cat(std::signbit(value) ? "-" : "", digits);
}

}  // namespace

bool IsPrintable(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kHidden[] = {
      {0, 0x1f},        {0x7f, 0xa0},     {0xad, 0xad},     {0x2000, 0x200f},
      {0x2028, 0x202f}, {0x205f, 0x206f}, {0x3000, 0x3000}, {0xe000, 0xf8ff},
      {0xfeff, 0xfeff}, {0xfff0, 0xfffb}, {0xfffe, 0xffff}, {0xe0000, 0x10ffff}};
  return std::ranges::none_of(
      kHidden, [code](const auto& range) { return range.first <= code && code <= range.second; });
}

std::string GoQuote(std::string_view text, char quote) {
  std::string out(1, quote);
  while (!text.empty()) {
    const Rune rune = FirstRune(text);
    if (!rune.is_valid()) {
      out += absl::StrFormat("\\x%02x", static_cast<uint8_t>(text[0]));
    } else if (IsPrintable(rune.code)) {
      if (text[0] == quote || text[0] == '\\') out += '\\';
      out += text.substr(0, rune.size);
    } else {
      out += EscapeRune(rune.code);
    }
    text.remove_prefix(rune.size);
  }
  return out += quote;
}

std::string GoGeneralFloat(double value) { return ShortestDigits(value, true); }
std::string GoPlainFloat(double value) { return ShortestDigits(value, false); }

std::optional<double> GoParseFloat(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  if (text.empty()) return std::nullopt;
  double value = 0;
  const auto [end, error] = absl::from_chars(text.data(), text.data() + text.size(), value);
  const bool underflows = error == std::errc::result_out_of_range && std::abs(value) < 1;
  if (end != text.data() + text.size() || (error != std::errc() && !underflows)) {
    return std::nullopt;
  }
  return value;
}

std::string GoLabelName(std::string_view name) {
  return FormatLabelName(name) == name ? std::string(name) : GoQuote(name);
}

std::string GoLabelSet(LabelsView labels) {
  std::string inside;
  for (const LabelView& label : labels) {
    inside += Cat(inside.empty() ? "" : ", ", GoLabelName(label.name), "=", GoQuote(label.value));
  }
  return Cat("{", inside, "}");
}

std::string LineAndColumn(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  return Cat(std::ranges::count(before, '\n') + 1, ":", before.size() - before.rfind('\n'));
}

}  // namespace millrace::promql
