#include "model/letter_case.h"

#include <clocale>
#include <cwctype>

#include "base/text.h"
#include "base/utf8.h"

namespace millrace::inline model {
namespace {

// A C library without this locale knows only the case of ASCII letters.
locale_t UnicodeLocale() {
  static const locale_t locale = [] {
    const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return unicode != nullptr ? unicode : newlocale(LC_CTYPE_MASK, "C", nullptr);
  }();
  return locale;
}

template <typename Change>
std::string ChangeRunes(std::string_view text, Change change) {
  std::string out;
  while (!text.empty()) {
    const Rune rune = FirstRune(text);
    AppendUtf8(change(rune.code), out);
    text.remove_prefix(rune.size);
  }
  return out;
}

}  // namespace

std::string ToUpperCase(std::string_view text) {
  return ChangeRunes(text, [](char32_t code) { return towupper_l(code, UnicodeLocale()); });
}

std::string ToLowerCase(std::string_view text) {
  return ChangeRunes(text, [](char32_t code) { return towlower_l(code, UnicodeLocale()); });
}

std::string ToTitleCase(std::string_view text) {
  constexpr std::u32string_view kJoiners = U"'.:\u00b7\u2018\u2019";
  constexpr char32_t kFirstIdeographic = 0x2e80;  // These scripts have no spaces between words.
  const locale_t locale = UnicodeLocale();
  bool has_capital = false;
  bool after_joiner = false;
  return ChangeRunes(text, [&](char32_t code) -> char32_t {
    const bool is_joiner = kJoiners.find(code) != kJoiners.npos;
    if (std::exchange(after_joiner, is_joiner) && is_joiner) has_capital = false;
    if (iswupper_l(code, locale) != 0 || iswlower_l(code, locale) != 0)
      return std::exchange(has_capital, true) ? code : towupper_l(code, locale);
    const bool is_accent = code >= 0x300 && code < 0x370;
    const bool is_alphanumeric = code < kFirstIdeographic && iswalnum_l(code, locale) != 0;
    has_capital &= is_joiner || is_accent || is_alphanumeric || code == '_';
    return code;
  });
}

}  // namespace millrace::inline model
