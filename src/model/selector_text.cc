#include "model/selector_text.h"

#include <algorithm>
#include <array>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "base/text.h"

namespace millrace {
namespace {

constexpr std::array<std::string_view, 4> kMatchOperators = {"=", "!=", "=~", "!~"};

class SelectorParser {
 public:
  explicit SelectorParser(std::string_view text) : text_(text), rest_(text) {}

  absl::StatusOr<Selector> Parse() {
    if (const std::string_view metric = Name(/*colons=*/true); !metric.empty()) {
      MR_TRY(Add(MatchType::kEqual, kMetricNameLabel, metric));
    }
    if (Take("{")) {
      while (!Take("}")) {
        MR_TRY(ParseMatcher());
        if (!Take(",") && !rest_.starts_with('}')) return Fault("expected , or }");
      }
    } else if (selector_.empty()) {
      return Fault("expected a metric name or {");
    }
    SkipSpace();
    if (!rest_.empty()) return Fault("unexpected text after the selector");
    return std::move(selector_);
  }

 private:
  absl::Status Fault(std::string_view cause) const {
    return absl::InvalidArgumentError(Cat("selector ", Quote(text_.substr(0, 256)), ", column ",
                                          text_.size() - rest_.size() + 1, ": ", cause));
  }

  void SkipSpace() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
  }

  bool Take(std::string_view token) {
    SkipSpace();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::string_view Name(bool colons) {
    SkipSpace();
    if (rest_.empty() || absl::ascii_isdigit(rest_[0])) return {};
    const auto* end = std::ranges::find_if_not(rest_, [colons](char c) {
      return absl::ascii_isalnum(c) || c == '_' || (colons && c == ':');
    });
    const std::string_view name(rest_.begin(), end);
    rest_.remove_prefix(name.size());
    return name;
  }

  absl::StatusOr<std::string> String(std::string_view expected) {
    SkipSpace();
    const char quote = rest_.empty() ? '\0' : rest_[0];
    if (quote != '"' && quote != '\'' && quote != '`') return Fault(Cat("expected ", expected));
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != quote) {
      end += rest_[end] == '\\' && quote != '`' ? 2 : 1;
    }
    if (end >= rest_.size()) return Fault("the string has no closing quote");
    const std::string_view inside = rest_.substr(1, end - 1);
    std::string value;
    if (quote == '`') {
      value = inside;
    } else if (!Unescape(inside, value)) {
      return Fault("the string has an unknown escape");
    }
    rest_.remove_prefix(end + 1);
    return value;
  }

  // Go's escapes are C's, except that \x takes exactly two digits: so a piece ends after them.
  static bool Unescape(std::string_view text, std::string& value) {
    while (!text.empty()) {
      size_t end = 0;
      while (end < text.size() && text.substr(end, 2) != "\\x") end += text[end] == '\\' ? 2 : 1;
      const std::string_view piece = text.substr(0, end + 4);
      std::string unescaped;
      if (!absl::CUnescape(ToAbsl(piece), &unescaped)) return false;
      value += unescaped;
      text.remove_prefix(piece.size());
    }
    return true;
  }

  std::optional<MatchType> Operator() {
    for (const MatchType type :
         {MatchType::kRegex, MatchType::kNotRegex, MatchType::kNotEqual, MatchType::kEqual}) {
      if (Take(kMatchOperators[static_cast<size_t>(type)])) return type;
    }
    return std::nullopt;
  }

  absl::Status ParseMatcher() {
    std::string name(Name(/*colons=*/false));
    const bool quoted = name.empty();
    if (quoted) {
      MR_ASSIGN(name, String("a label name"));
    }
    const std::optional<MatchType> type = Operator();
    if (!type) {
      return quoted ? Add(MatchType::kEqual, kMetricNameLabel, name)
                    : Fault("expected =, !=, =~ or !~");
    }
    MR_ASSIGN(const std::string value, String("a quoted value"));
    return Add(*type, name, value);
  }

  absl::Status Add(MatchType type, std::string_view name, std::string_view value) {
    absl::StatusOr<Matcher> matcher = Matcher::Create(type, name, value);
    if (absl::IsInvalidArgument(matcher.status()))
      return Fault(std::string(matcher.status().message()));
    MR_TRY(matcher.status());
    selector_.push_back(*std::move(matcher));
    return absl::OkStatus();
  }

  const std::string_view text_;
  std::string_view rest_;
  Selector selector_;
};

}  // namespace

absl::StatusOr<Selector> ParseSelector(std::string_view text) {
  if (!IsValidUtf8(text)) return absl::InvalidArgumentError("the selector is not valid UTF-8");
  return SelectorParser(text).Parse();
}

std::string FormatSelector(const Selector& selector) {
  std::string text;
  for (const Matcher& matcher : selector) {
    text += Cat(text.empty() ? "" : ", ", FormatLabelName(matcher.name()),
                kMatchOperators[static_cast<size_t>(matcher.type())], Quote(matcher.value()));
  }
  return Cat("{", text, "}");
}

}  // namespace millrace
