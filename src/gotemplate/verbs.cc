#include "gotemplate/verbs.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "base/utf8.h"
#include "promql/parser/go_text.h"

namespace millrace::gotemplate {
namespace {

bool HasLetter(const Verb& verb, std::u32string_view letters) {
  return letters.find(verb.letter) != letters.npos;
}

std::string_view SignFor(const Verb& verb, bool is_negative) {
  return is_negative ? "-" : verb.plus ? "+" : verb.space ? " " : "";
}

std::string PadWithSpaces(Verb verb, std::string_view text) {
  verb.zero = false;
  return Pad(verb, text);
}

// With the flag 0, the zeros come after the sign.
std::string ZeroFilled(const Verb& verb, std::string_view sign, const std::string& digits) {
  const size_t size = sign.size() + digits.size();
  const bool fills = verb.zero && !verb.minus && verb.width > size;
  return std::string(fills ? verb.width - size : 0, '0') + digits;
}

// %+q also escapes what is not ASCII.
std::string Quoted(const Verb& verb, std::string_view text, char quote) {
  std::string quoted = promql::GoQuote(text, quote);
  if (!verb.plus) return quoted;
  std::string out;
  for (std::string_view rest = quoted; !rest.empty(); rest.remove_prefix(FirstRune(rest).size)) {
    const auto code = static_cast<uint32_t>(FirstRune(rest).code);
    out += code < 0x80      ? std::string(1, rest[0])
           : code < 0x10000 ? absl::StrFormat("\\u%04x", code)
                            : absl::StrFormat("\\U%08x", code);
  }
  return out;
}

std::string FormatCharacter(const Verb& verb, int64_t number) {
  const bool is_valid = number >= 0 && number <= 0x10ffff && (number < 0xd800 || number > 0xdfff);
  const char32_t code = is_valid ? static_cast<char32_t>(number) : kBadRune;
  std::string character;
  AppendUtf8(code, character);
  if (verb.letter != 'U')
    return Pad(verb, verb.letter == 'c' ? character : Quoted(verb, character, '\''));
  const int digits = std::max(4, verb.precision.value_or(0));
  const bool shows = verb.sharp && is_valid && promql::IsPrintable(code);
  return PadWithSpaces(verb, Cat(absl::StrFormat("U+%0*X", digits, static_cast<uint64_t>(number)),
                                 shows ? Cat(" '", character, "'") : ""));
}

// `size` is finite and not negative, here and below.
std::string BinaryExponentDigits(const Verb& verb, double size) {
  if (verb.letter == 'b') {
    constexpr uint64_t kHiddenBit = uint64_t{1} << 52;
    const auto bits = std::bit_cast<uint64_t>(size);
    const auto biased = static_cast<int>(bits >> 52);
    return absl::StrFormat("%dp%+d", bits % kHiddenBit + (biased != 0 ? kHiddenBit : 0),
                           std::max(biased, 1) - 1075);
  }
  int exponent = size != 0 ? std::ilogb(size) : 0;
  std::string text =
      absl::StrFormat("%.*a", verb.precision.value_or(-1), std::scalbn(size, -exponent));
  if (text.starts_with("0x2")) {  // It was rounded up.
    text[2] = '1';
    ++exponent;
  }
  return absl::StrFormat("%sp%+03d", text.substr(0, text.find('p')), exponent);
}

std::string DecimalDigits(const Verb& verb, double size) {
  const int precision = verb.precision.value_or(6);
  if (HasLetter(verb, U"eE")) {
    return verb.sharp ? absl::StrFormat("%#.*e", precision, size)
                      : absl::StrFormat("%.*e", precision, size);
  }
  if (HasLetter(verb, U"fF")) {
    return verb.sharp ? absl::StrFormat("%#.*f", precision, size)
                      : absl::StrFormat("%.*f", precision, size);
  }
  if (!verb.sharp && verb.precision) return absl::StrFormat("%.*g", precision, size);
  std::string shortest = promql::GoGeneralFloat(size);
  if (!verb.sharp) return shortest;
  std::string padded = absl::StrFormat("%#.*g", precision, size);
  return verb.precision || padded.size() > shortest.size() ? padded : shortest;
}

std::string HexBytes(const Verb& verb, std::string_view bytes) {
  std::string out;
  for (const char byte : bytes) {
    const bool is_first = out.empty();
    if (verb.space && !is_first) out += ' ';
    if (verb.sharp && (verb.space || is_first)) out += "0x";
    absl::StrAppendFormat(&out, "%02x", static_cast<uint8_t>(byte));
  }
  return verb.letter == 'X' ? absl::AsciiStrToUpper(out) : out;
}

bool FitsInBackquotes(std::string_view text) {
  return IsValidUtf8(text) && std::ranges::none_of(text, [](char c) {
           return c == '`' || (absl::ascii_iscntrl(c) && c != '\t');
         });
}

}  // namespace

std::string Pad(const Verb& verb, std::string_view text) {
  const size_t fill = verb.width - std::min(verb.width, CountCharacters(text));
  if (verb.minus) return Cat(text, std::string(fill, ' '));
  return Cat(std::string(fill, verb.zero ? '0' : ' '), text);
}

std::optional<std::string> FormatInteger(const Verb& verb, int64_t number) {
  if (HasLetter(verb, U"cqU")) return FormatCharacter(verb, number);
  if (!HasLetter(verb, U"vdboOxX")) return std::nullopt;
  if (verb.precision == 0 && number == 0) return PadWithSpaces(verb, "");
  const int base = HasLetter(verb, U"vd")   ? 10
                   : HasLetter(verb, U"xX") ? 16
                   : verb.letter == 'b'     ? 2
                                            : 8;
  const uint64_t size = number < 0 ? 0 - static_cast<uint64_t>(number) : number;
  char buffer[64];
  std::string digits(buffer, std::to_chars(buffer, std::end(buffer), size, base).ptr);
  const std::string_view sign = SignFor(verb, number < 0);
  if (!verb.precision) {
    digits = ZeroFilled(verb, sign, digits);
  } else if (*verb.precision > std::ssize(digits)) {
    digits.insert(0, *verb.precision - digits.size(), '0');
  }
  if (verb.sharp && base == 8 && digits[0] != '0') digits.insert(0, "0");
  if (verb.sharp && (base == 2 || base == 16)) digits.insert(0, base == 2 ? "0b" : "0x");
  if (verb.letter == 'O') digits.insert(0, "0o");
  if (verb.letter == 'X') absl::AsciiStrToUpper(&digits);
  return PadWithSpaces(verb, Cat(sign, digits));
}

std::optional<std::string> FormatFloat(const Verb& verb, double number) {
  if (!HasLetter(verb, U"vgGeEfFbxX")) return std::nullopt;
  if (std::isnan(number)) return PadWithSpaces(verb, Cat(SignFor(verb, false), "NaN"));
  const std::string_view sign = SignFor(verb, std::signbit(number));
  if (std::isinf(number)) return PadWithSpaces(verb, Cat(sign.empty() ? "+" : sign, "Inf"));
  std::string digits = HasLetter(verb, U"bxX") ? BinaryExponentDigits(verb, std::abs(number))
                                               : DecimalDigits(verb, std::abs(number));
  if (HasLetter(verb, U"EGX")) absl::AsciiStrToUpper(&digits);
  return PadWithSpaces(verb, Cat(sign, ZeroFilled(verb, sign, digits)));
}

std::optional<std::string> FormatString(const Verb& verb, std::string_view text) {
  if (HasLetter(verb, U"xX"))
    return Pad(verb, HexBytes(verb, text.substr(0, verb.precision.value_or(INT32_MAX))));
  if (!HasLetter(verb, U"vsq")) return std::nullopt;
  if (verb.precision) {
    size_t end = 0;
    for (int i = 0; i < *verb.precision && end < text.size(); ++i)
      end += FirstRune(text.substr(end)).size;
    text = text.substr(0, end);
  }
  if (verb.letter != 'q' && !verb.is_source) return Pad(verb, text);
  return Pad(verb,
             verb.sharp && FitsInBackquotes(text) ? Cat("`", text, "`") : Quoted(verb, text, '"'));
}

}  // namespace millrace::gotemplate
