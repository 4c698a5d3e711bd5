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

// After each space, a letter whose title case is not its upper case, and then that title case.
constexpr std::u32string_view kOwnTitleCases =
    U" \u00dfSs \u0149\u02bcN \u01c4\u01c5 \u01c5\u01c5 \u01c6\u01c5 \u01c7\u01c8 \u01c8\u01c8"
    U" \u01c9\u01c8 \u01ca\u01cb \u01cb\u01cb \u01cc\u01cb \u01f0J\u030c \u01f1\u01f2"
    U" \u01f2\u01f2 \u01f3\u01f2 \u0390\u0399\u0308\u0301 \u03b0\u03a5\u0308\u0301"
    U" \u0587\u0535\u0582 \u1e96H\u0331 \u1e97T\u0308 \u1e98W\u030a \u1e99Y\u030a"
    U" \u1e9aA\u02be \u1f50\u03a5\u0313 \u1f52\u03a5\u0313\u0300 \u1f54\u03a5\u0313\u0301"
    U" \u1f56\u03a5\u0313\u0342 \u1fb2\u1fba\u0345 \u1fb4\u0386\u0345 \u1fb6\u0391\u0342"
    U" \u1fb7\u0391\u0342\u0345 \u1fc2\u1fca\u0345 \u1fc4\u0389\u0345 \u1fc6\u0397\u0342"
    U" \u1fc7\u0397\u0342\u0345 \u1fd2\u0399\u0308\u0300 \u1fd3\u0399\u0308\u0301"
    U" \u1fd6\u0399\u0342 \u1fd7\u0399\u0308\u0342 \u1fe2\u03a5\u0308\u0300"
    U" \u1fe3\u03a5\u0308\u0301 \u1fe4\u03a1\u0313 \u1fe6\u03a5\u0342 \u1fe7\u03a5\u0308\u0342"
    U" \u1ff2\u1ffa\u0345 \u1ff4\u038f\u0345 \u1ff6\u03a9\u0342 \u1ff7\u03a9\u0342\u0345"
    U" \ufb00Ff \ufb01Fi \ufb02Fl \ufb03Ffi \ufb04Ffl \ufb05St \ufb06St \ufb13\u0544\u0576"
    U" \ufb14\u0544\u0565 \ufb15\u0544\u056b \ufb16\u054e\u0576 \ufb17\u0544\u056d ";

void AppendInTitleCase(char32_t code, std::string& out) {
  const bool is_georgian = code >= 0x10d0 && code <= 0x10ff;  // It has no title case.
  const char32_t entry[] = {' ', code};
  const size_t at = code < 0x80 ? kOwnTitleCases.npos : kOwnTitleCases.find(entry, 0, 2);
  if (at == kOwnTitleCases.npos) {
    AppendUtf8(is_georgian ? code : towupper_l(code, UnicodeLocale()), out);
    return;
  }
  for (size_t i = at + 2; kOwnTitleCases[i] != ' '; ++i) AppendUtf8(kOwnTitleCases[i], out);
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
  std::string out;
  for (; !text.empty(); text.remove_prefix(FirstRune(text).size)) {
    const char32_t code = FirstRune(text).code;
    const bool is_joiner = kJoiners.find(code) != kJoiners.npos;
    if (std::exchange(after_joiner, is_joiner) && is_joiner) has_capital = false;
    if (iswupper_l(code, locale) != 0 || iswlower_l(code, locale) != 0) {
      std::exchange(has_capital, true) ? AppendUtf8(code, out) : AppendInTitleCase(code, out);
      continue;
    }
    const bool is_accent = code >= 0x300 && code < 0x370;
    const bool is_alphanumeric = code < kFirstIdeographic && iswalnum_l(code, locale) != 0;
    has_capital &= is_joiner || is_accent || is_alphanumeric || code == '_';
    AppendUtf8(code, out);
  }
  return out;
}

size_t NameSize(std::string_view text) {
  size_t size = 0;
  while (size < text.size()) {
    const Rune rune = FirstRune(text.substr(size));
    if (rune.code != '_' && iswalnum_l(rune.code, UnicodeLocale()) == 0) break;
    size += rune.size;
  }
  return size;
}

}  // namespace millrace::inline model
