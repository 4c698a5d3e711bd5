#include "promql/parser/lexer.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";
constexpr std::string_view kSpaces = " \t\r\n";

constexpr std::string_view kOperatorWords[] = {"and", "or", "unless", "atan2"};
constexpr std::string_view kModifierWords[] = {
    "offset",     "smoothed",    "anchored", "by",        "without",    "on",  "ignoring",
    "group_left", "group_right", "fill",     "fill_left", "fill_right", "bool"};
constexpr std::string_view kDurationWords[] = {"step", "range", "max_of", "min_of"};
constexpr std::string_view kTimeWords[] = {"start", "end"};

bool StartsWord(char c) { return absl::ascii_isalpha(c) || c == '_'; }
bool ContinuesWord(char c) { return StartsWord(c) || absl::ascii_isdigit(c); }

std::string_view FindWord(std::span<const std::string_view> words, std::string_view text) {
  const auto found =
      std::ranges::find_if(words, [&](auto word) { return EqualsIgnoreCase(word, text); });
  return found == words.end() ? std::string_view() : *found;
}

std::string_view FindKeyword(std::string_view text) {
  if (const auto aggregator = FindAggregator(text)) return NameOf(*aggregator);
  using Words = std::span<const std::string_view>;
  for (const Words words :
       {Words(kOperatorWords), Words(kModifierWords), Words(kDurationWords), Words(kTimeWords)}) {
    if (const std::string_view word = FindWord(words, text); !word.empty()) return word;
  }
  return {};
}

// As in U+0041 'A'.
std::string DescribeRune(std::string_view text) {
  const Rune rune = FirstRune(text);
  const std::string code = absl::StrFormat("U+%04X", static_cast<uint32_t>(rune.code));
  return rune.code < ' ' ? code : Cat(code, " '", text.substr(0, rune.size), "'");
}

std::string QuoteTenRunes(std::string_view text) {
  if (text.size() <= 10) return GoQuote(text);
  size_t size = 0;
  for (int i = 0; i < 10 && size < text.size(); ++i) size += FirstRune(text.substr(size)).size;
  return Cat(GoQuote(text.substr(0, size)), "...");
}

}  // namespace

std::optional<Aggregator> FindAggregator(std::string_view word) {
  for (int i = 0; i <= static_cast<int>(Aggregator::kCountValues); ++i) {
    if (EqualsIgnoreCase(NameOf(static_cast<Aggregator>(i)), word))
      return static_cast<Aggregator>(i);
  }
  return std::nullopt;
}

std::string Describe(const Token& token) {
  const std::string_view text = token.text;
  switch (token.kind) {
    case TokenKind::kEnd:
    case TokenKind::kError:
      return "end of input";
    case TokenKind::kSymbol:
      return text.find_first_of("(){}[],:") == 0 || text == "=" ? GoQuote(text)
                                                                : Cat("<op:", text, ">");
    case TokenKind::kKeyword:
      if (FindAggregator(text)) return Cat("<aggr:", text, ">");
      if (!FindWord(kOperatorWords, text).empty()) return Cat("<op:", text, ">");
      return FindWord(kModifierWords, text).empty() ? GoQuote(text) : Cat("<", text, ">");
    case TokenKind::kIdentifier:
      return Cat("identifier ", GoQuote(text));
    case TokenKind::kMetricName:
      return Cat("metric identifier ", GoQuote(text));
    case TokenKind::kNumber:
      return Cat("number ", QuoteTenRunes(text));
    case TokenKind::kDuration:
      return Cat("duration ", QuoteTenRunes(text));
    case TokenKind::kString:
      break;
  }
  return Cat("string ", QuoteTenRunes(text));
}

bool QueryLexer::Accept(std::string_view any_of) {
  const bool found = any_of.find(Peek()) != std::string_view::npos;
  at_ += found;
  return found;
}

void QueryLexer::AcceptRun(std::string_view any_of) {
  at_ = std::min(query_.find_first_not_of(any_of, at_), query_.size());
}

void QueryLexer::SkipSpaceAndComments() {
  for (AcceptRun(kSpaces); Peek() == '#'; AcceptRun(kSpaces)) {
    at_ = std::min(query_.find_first_of("\r\n", at_), query_.size());
  }
}

std::string QueryLexer::QuotedCharacter(size_t offset) const {
  std::string character;
  AppendUtf8(offset < query_.size() ? FirstRune(query_.substr(offset)).code : kBadRune, character);
  return GoQuote(character, '\'');
}

Token QueryLexer::Emit(TokenKind kind, std::string_view word) const {
  return {kind,
          {static_cast<uint32_t>(start_), static_cast<uint32_t>(at_)},
          query_.substr(start_, at_ - start_),
          word};
}

Token QueryLexer::Symbol(size_t size) {
  at_ += size;
  return Emit(TokenKind::kSymbol, query_.substr(start_, size));
}

Token QueryLexer::Fail(std::string message) const {
  Token error = Emit(TokenKind::kError);
  error.value = std::move(message);
  return error;
}

Token QueryLexer::Next() {
  SkipSpaceAndComments();
  start_ = at_;
  if (at_ == query_.size()) return AtEnd();
  if (place_ == Place::kBraces) return InBraces();
  const char c = Peek();
  if (absl::ascii_isdigit(c) || (c == '.' && absl::ascii_isdigit(Peek(1)))) {
    if (place_ == Place::kBracketStart) place_ = Place::kBrackets;
    return NumberOrDuration();
  }
  if (place_ != Place::kOutside) return InBrackets();
  return StartsWord(c) || c == ':' ? Word() : Punctuation();
}

Token QueryLexer::AtEnd() const {
  if (place_ == Place::kBraces) return Fail("unexpected end of input inside braces");
  if (place_ == Place::kBracketStart) return Fail("unexpected end of input in duration expression");
  if (open_parens_ != 0) return Fail("unclosed left parenthesis");
  return place_ == Place::kBrackets ? Fail("unclosed left bracket") : Emit(TokenKind::kEnd);
}

Token QueryLexer::InBraces() {
  const char c = Peek();
  if (StartsWord(c)) {
    while (ContinuesWord(Peek())) ++at_;
    return Emit(TokenKind::kIdentifier);
  }
  if (c == '"' || c == '\'' || c == '`') return String();
  if (c == '}') place_ = Place::kOutside;
  if (c == '}' || c == ',') return Symbol(1);
  if (c == '=') return Symbol(Peek(1) == '~' ? 2 : 1);
  if (c == '!') {
    if (Peek(1) == '=' || Peek(1) == '~') return Symbol(2);
    return Fail(Cat("unexpected character after '!' inside braces: ", QuotedCharacter(at_ + 1)));
  }
  if (c == '{') return Fail("unexpected left brace '{'");
  return Fail(Cat("unexpected character inside braces: ", QuotedCharacter(at_)));
}

Token QueryLexer::InBrackets() {
  const char c = Peek();
  if (c == ':') {
    if (std::exchange(has_colon_, true)) return Fail("unexpected colon ':'");
    if (place_ == Place::kBrackets) return Symbol(1);
    start_ = ++at_;
    return Fail("unexpected colon before duration in duration expression");
  }
  while (StartsWord(Peek())) ++at_;
  const std::string_view word = FindWord(kDurationWords, query_.substr(start_, at_ - start_));
  if (!word.empty()) {
    place_ = Place::kBrackets;
    return Emit(TokenKind::kKeyword, word);
  }
  const std::string character = QuotedCharacter(start_);
  if (place_ == Place::kBracketStart && std::string_view("]()+-*/%^,").find(c) == word.npos) {
    return Fail(Cat("unexpected character in duration expression: ", character));
  }
  if (StartsWord(c)) return Fail(Cat("unexpected character: ", character, ", expected ':'"));
  return Punctuation();
}

Token QueryLexer::Punctuation() {
  const char c = Peek();
  switch (c) {
    case '"':
    case '\'':
    case '`':
      return String();
    case '=':
      if (Peek(1) == '~') return Fail("unexpected character after '=': '~'");
      return Symbol(Peek(1) == '=' ? 2 : 1);
    case '!':
      if (Peek(1) == '=') return Symbol(2);
      return Fail(Cat("unexpected character after '!': ", QuotedCharacter(at_ + 1)));
    case '<':
    case '>':
      return Symbol(Peek(1) == '=' || Peek(1) == '/' ? 2 : 1);
    case '(':
      ++open_parens_;
      return Symbol(1);
    case ')':
      if (--open_parens_ >= 0) return Symbol(1);
      start_ = ++at_;
      return Fail("unexpected right parenthesis ')'");
    case '{':
      place_ = Place::kBraces;
      return Symbol(1);
    case '[':
      if (place_ != Place::kOutside) return Fail("unexpected left bracket '['");
      place_ = Place::kBracketStart;
      has_colon_ = false;
      return Symbol(1);
    case ']':
      if (place_ == Place::kOutside) return Fail("unexpected right bracket ']'");
      place_ = Place::kOutside;
      return Symbol(1);
    default:
      if (std::string_view(",*/%+-^@").find(c) != std::string_view::npos) return Symbol(1);
      return Fail(Cat("unexpected character: ", QuotedCharacter(at_)));
  }
}

Token QueryLexer::Word() {
  while (ContinuesWord(Peek()) || Peek() == ':') ++at_;
  const std::string_view text = query_.substr(start_, at_ - start_);
  if (EqualsIgnoreCase(text, "inf") || EqualsIgnoreCase(text, "nan"))
    return Emit(TokenKind::kNumber);
  std::string_view word = FindKeyword(text);
  // The fill modifiers are keywords only before a parenthesis, so a metric may have their name.
  if (word.starts_with("fill")) {
    const size_t next = query_.find_first_not_of(kSpaces, at_);
    if (next == std::string_view::npos || query_[next] != '(') word = {};
  }
  if (!word.empty()) return Emit(TokenKind::kKeyword, word);
  return Emit(text.find(':') == text.npos ? TokenKind::kIdentifier : TokenKind::kMetricName);
}

Token QueryLexer::NumberOrDuration() {
  if (ScanNumber()) return Emit(TokenKind::kNumber);
  if (ScanUnits()) return Emit(TokenKind::kDuration);
  return Fail(Cat("bad number or duration syntax: ", GoQuote(query_.substr(start_, at_ - start_))));
}

bool QueryLexer::ScanNumber() {
  const bool is_hex = Accept("0") && Accept("xX");
  bool has_point = false;
  bool has_exponent = false;
  while (true) {
    AcceptRun(is_hex ? kHexDigits : kDigits);
    if (Accept(".")) {
      if (std::exchange(has_point, true) || Accept("_.") || is_hex) return false;
      continue;
    }
    if (Accept("eE")) {
      if (std::exchange(has_exponent, true)) return false;
      Accept("+-");
    } else if (!Accept("_")) {
      return !ContinuesWord(Peek());
    }
    if (Accept("._eE") || at_ == query_.size()) return false;
  }
}

bool QueryLexer::ScanUnits() {
  if (!Accept("smhdwy")) return false;
  for (Accept("s"); Accept(kDigits); Accept("s")) {
    AcceptRun(kDigits);
    if (!Accept("smhdw")) return false;
  }
  if (!ContinuesWord(Peek())) return true;
  ++at_;
  return false;
}

Token QueryLexer::String() {
  const char quote = query_[at_++];
  const bool is_raw = quote == '`';
  std::string value;
  while (!Accept({&quote, 1})) {
    if (at_ == query_.size() || (!is_raw && Peek() == '\n')) {
      return Fail(is_raw ? "unterminated raw string" : "unterminated quoted string");
    }
    if (!is_raw && Accept("\\")) {
      if (std::string error = ReadEscape(quote, value); !error.empty()) return Fail(error);
      continue;
    }
    const Rune rune = FirstRune(query_.substr(at_));
    if (!rune.is_valid()) return Fail("invalid UTF-8 rune");
    value += query_.substr(at_, rune.size);
    at_ += rune.size;
  }
  Token string = Emit(TokenKind::kString);
  string.value = std::move(value);
  return string;
}

std::string QueryLexer::ReadEscape(char quote, std::string& out) {
  constexpr char kCutShort[] = "escape sequence not terminated";
  if (at_ == query_.size()) return kCutShort;
  const char kind = Peek();
  const size_t control = std::string_view("abtnvfr").find(kind);
  if (control != std::string_view::npos || kind == '\\' || kind == quote) {
    out += control == std::string_view::npos ? kind : static_cast<char>('\a' + control);
    ++at_;
    return {};
  }
  const bool is_octal = kind >= '0' && kind <= '7';
  if (!is_octal && !Accept("xuU")) {
    return Cat("unknown escape sequence ", DescribeRune(query_.substr(at_)));
  }
  const size_t base = is_octal ? 8 : 16;
  const int digits = is_octal ? 3 : kind == 'x' ? 2 : kind == 'u' ? 4 : 8;
  char32_t code = 0;
  for (int i = 0; i < digits; ++i, ++at_) {
    if (at_ == query_.size()) return kCutShort;
    const size_t digit = kHexDigits.find(absl::ascii_tolower(Peek()));
    if (digit >= base) {
      return Cat("illegal character ", DescribeRune(query_.substr(at_)), " in escape sequence");
    }
    code = code * base + digit;
  }
  const bool is_byte = digits <= 3;
  if (code > (is_byte ? 0xff : 0x10ffff) || (code >= 0xd800 && code < 0xe000)) {
    return "escape sequence is an invalid Unicode code point";
  }
  if (is_byte) {
    out += static_cast<char>(code);
  } else {
    AppendUtf8(code, out);
  }
  return {};
}

}  // namespace millrace::promql
