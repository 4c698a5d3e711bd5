#include "gotemplate/lexer.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "base/utf8.h"
#include "model/letter_case.h"
#include "promql/parser/go_text.h"

namespace millrace::gotemplate {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

bool IsOneOf(char c, std::string_view set) { return set.find(c) != set.npos; }

std::optional<uint64_t> ParseDigits(std::string_view digits, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number, base);
  return error == std::errc() && end == digits.end() ? std::optional(number) : std::nullopt;
}

// In lower case. Nullopt unless each underscore is between digits, or between a prefix and a digit.
std::optional<std::string> WithoutUnderscores(std::string_view written) {
  std::string lower = absl::AsciiStrToLower(ToAbsl(written));
  const auto is_digit = lower.find('x') != lower.npos ? absl::ascii_isxdigit : absl::ascii_isdigit;
  for (size_t at = lower.find('_'); at != lower.npos; at = lower.find('_', at + 1)) {
    if (at == 0 || !is_digit(lower[at + 1])) return std::nullopt;
    if (!is_digit(lower[at - 1]) && !IsOneOf(lower[at - 1], "box")) return std::nullopt;
  }
  std::erase(lower, '_');
  return lower;
}

// As in Go, a constant is a float only if it is written as one.
std::optional<Value> ParseConstant(std::string_view written) {
  const std::optional<std::string> lower = WithoutUnderscores(written);
  if (!lower) return std::nullopt;
  std::string_view text = *lower;
  const bool is_negative = text.starts_with('-');
  if (IsOneOf(text[0], "+-")) text.remove_prefix(1);
  const bool is_hex = text.starts_with("0x");
  if (text.find_first_of(is_hex ? "p" : ".e") != text.npos) {
    const std::optional<double> number = promql::GoParseFloat(*lower);
    return number ? std::optional<Value>(*number) : std::nullopt;
  }
  const bool has_prefix = is_hex || text.starts_with("0b") || text.starts_with("0o");
  const int base = is_hex ? 16 : text.starts_with("0b") ? 2 : text.starts_with('0') ? 8 : 10;
  const std::optional<uint64_t> size = ParseDigits(text.substr(has_prefix ? 2 : 0), base);
  if (!size || *size > uint64_t{INT64_MAX} + is_negative) return std::nullopt;
  return Integer{static_cast<int64_t>(is_negative ? 0 - *size : *size)};
}

// A character of a quoted literal. An escape such as \xff names a byte, and not a code point.
struct QuotedCharacter {
  char32_t code;
  bool is_byte = false;
};

std::optional<QuotedCharacter> TakeQuotedCharacter(std::string_view& rest, char quote) {
  if (rest.empty() || rest[0] == '\n') return std::nullopt;
  const Rune rune = FirstRune(rest);
  rest.remove_prefix(rune.size);
  if (rune.code != '\\') return QuotedCharacter{rune.code};
  if (rest.empty()) return std::nullopt;
  const char letter = rest[0];
  const bool is_octal = absl::ascii_isdigit(letter);
  if (!is_octal) rest.remove_prefix(1);
  if (letter == quote || letter == '\\') return QuotedCharacter{static_cast<char32_t>(letter)};
  if (const size_t at = std::string_view("abtnvfr").find(letter); at != std::string_view::npos)
    return QuotedCharacter{static_cast<char32_t>('\a' + at)};
  const size_t size = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  const std::optional<uint64_t> code = ParseDigits(rest.substr(0, size), is_octal ? 8 : 16);
  const bool is_byte = size < 4;
  if (!code || rest.size() < size || *code > (is_byte ? 0xffU : 0x10ffffU)) return std::nullopt;
  if (*code >= 0xd800 && *code <= 0xdfff) return std::nullopt;
  rest.remove_prefix(size);
  return QuotedCharacter{static_cast<char32_t>(*code), is_byte};
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {}

  absl::StatusOr<std::vector<Token>> Run() {
    while (!rest_.empty()) {
      std::string_view text = Take(rest_.find("{{"));
      const bool trims = rest_.starts_with("{{-") && rest_.size() > 3 && IsOneOf(rest_[3], kBlanks);
      if (trims) text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
      if (!text.empty()) Add(Token::kText, text);
      if (rest_.empty()) break;
      Take(trims ? 4 : 2);
      MR_TRY(rest_.starts_with("/*") ? SkipComment() : ReadAction());
    }
    Add(Token::kEnd, "");
    return std::move(tokens_);
  }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    return taken;
  }

  Token& Add(Token::Kind kind, std::string_view text) {
    const bool follows_space = std::exchange(after_space_, false);
    return tokens_.emplace_back(Token{kind, std::string(text), {}, line_, follows_space});
  }

  // Takes the end of an action, and the blanks that it trims.
  bool TakeClose() {
    const bool trims =
        !rest_.empty() && IsOneOf(rest_[0], kBlanks) && rest_.substr(1).starts_with("-}}");
    if (!trims && !rest_.starts_with("}}")) return false;
    Take(trims ? rest_.find_first_not_of(kBlanks, 4) : 2);
    return true;
  }

  absl::Status SkipComment() {
    const size_t end = rest_.find("*/", 2);
    if (end == rest_.npos) return ErrorInLine(line_, "unclosed comment");
    Take(end + 2);
    return TakeClose() ? absl::OkStatus() : ErrorInLine(line_, "a comment must end with */}}");
  }

  absl::Status ReadAction() {
    const int first_line = Add(Token::kSymbol, "{{").line;
    while (!TakeClose()) {
      if (rest_.empty()) return ErrorInLine(first_line, "unclosed action: }} is missing");
      MR_TRY(ReadToken());
    }
    Add(Token::kSymbol, "}}");
    return absl::OkStatus();
  }

  absl::Status ReadToken() {
    const char first = rest_[0];
    const char second = rest_.size() > 1 ? rest_[1] : ' ';
    if (IsOneOf(first, kBlanks)) {
      Take(1);
      after_space_ = true;
    } else if (IsOneOf(first, "\"`'")) {
      return ReadQuoted();
    } else if (IsOneOf(first, "+-0123456789") || (first == '.' && absl::ascii_isdigit(second))) {
      return ReadNumber();
    } else if (first == '.' && NameSize(rest_.substr(1)) > 0) {
      Add(Token::kMember, TakeName().substr(1));
    } else if (first == '$' || NameSize(rest_) > 0) {
      Add(first == '$' ? Token::kVariable : Token::kWord, TakeName());
    } else if (IsOneOf(first, "()|,=.") || rest_.starts_with(":=")) {
      Add(Token::kSymbol, Take(first == ':' ? 2 : 1));
    } else {
      return ErrorInLine(line_, Cat("unexpected ", Quote(rest_.substr(0, FirstRune(rest_).size)),
                                    " in an action"));
    }
    return absl::OkStatus();
  }

  std::string_view TakeName() {
    const size_t mark = IsOneOf(rest_[0], ".$") ? 1 : 0;
    return Take(mark + NameSize(rest_.substr(mark)));
  }

  absl::Status ReadNumber() {
    size_t size = 1;
    while (size < rest_.size() &&
           (absl::ascii_isalnum(rest_[size]) || IsOneOf(rest_[size], "._") ||
            (IsOneOf(rest_[size], "+-") && IsOneOf(rest_[size - 1], "eEpP")))) {
      ++size;
    }
    const std::string_view text = Take(size);
    const std::optional<Value> number = ParseConstant(text);
    if (!number) return ErrorInLine(line_, Cat(Quote(text), " is no 64-bit integer or float"));
    Add(Token::kNumber, text).number = *number;
    return absl::OkStatus();
  }

  absl::Status ReadQuoted() {
    const char quote = Take(1)[0];
    std::string text;
    size_t characters = 0;
    char32_t last = 0;
    if (quote == '`') {
      text = Take(rest_.find('`'));
      std::erase(text, '\r');
    }
    for (; !rest_.starts_with(quote); ++characters) {
      if (rest_.empty() || rest_[0] == '\n') return ErrorInLine(line_, "unterminated string");
      const std::optional<QuotedCharacter> character = TakeQuotedCharacter(rest_, quote);
      if (!character) return ErrorInLine(line_, "a string has an unknown escape");
      last = character->code;
      character->is_byte ? text.push_back(static_cast<char>(last)) : AppendUtf8(last, text);
    }
    Take(1);
    if (quote == '\'' && characters != 1)
      return ErrorInLine(line_, "single quotes hold one character; a string needs double quotes");
    Add(quote == '\'' ? Token::kNumber : Token::kString, text).number = Integer{last};
    return absl::OkStatus();
  }

  std::string_view rest_;
  int line_ = 1;
  bool after_space_ = false;
  std::vector<Token> tokens_;
};

}  // namespace

absl::StatusOr<std::vector<Token>> Tokenize(std::string_view text) { return Lexer(text).Run(); }

std::optional<double> ParseGoFloat(std::string_view text) {
  const std::optional<std::string> lower = WithoutUnderscores(text);
  if (!lower || (lower->find('x') != lower->npos && lower->find('p') == lower->npos))
    return std::nullopt;
  return promql::GoParseFloat(*lower);
}

absl::Status ErrorInLine(int line, std::string_view cause) {
  return absl::InvalidArgumentError(Cat("line ", line, ": ", cause));
}

}  // namespace millrace::gotemplate
