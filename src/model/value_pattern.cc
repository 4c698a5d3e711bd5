#include "model/value_pattern.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include "base/text.h"
#include "model/regex_scope.h"

namespace millrace::inline model {
namespace {

using Alternative = ValuePattern::Alternative;
using Gap = ValuePattern::Gap;
using Alternatives = std::vector<Alternative>;

// Expands an expression into alternatives, or gives up on any syntax beyond literals, .*, .+,
// groups and |. What it accepts is valid RE2, provided that it is UTF-8.
class Expander {
 public:
  explicit Expander(std::string_view expression)
      : rest_(expression), bytes_left_(kSpareBytes + 16 * expression.size()) {}

  // Sets `ignores_case` if that flag covers the whole expression, as in (?i)a|b or (?i:a|b).
  std::optional<Alternatives> Run(bool& ignores_case) {
    Take("^");
    if (rest_.ends_with('$') && !rest_.ends_with("\\$")) rest_.remove_suffix(1);
    const bool grouped = Take("(?i:");
    ignores_case = grouped || Take("(?i)");
    std::optional<Alternatives> all = Alternation(0);
    if ((grouped && !Take(")")) || !rest_.empty()) return std::nullopt;
    return all;
  }

 private:
  static constexpr int kDeepest = 8;
  static constexpr size_t kMaxInProduct = 256;
  static constexpr size_t kSpareBytes = 256 << 10;

  bool Take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  std::optional<Alternatives> Alternation(int depth) {
    Alternatives all;
    do {
      std::optional<Alternatives> branch = Alternatives(1);
      while (branch && !rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        const std::optional<Alternatives> atom = Atom(depth);
        branch = atom ? Product(*branch, *atom) : std::nullopt;
      }
      if (!branch) return std::nullopt;
      all.insert(all.end(), branch->begin(), branch->end());
    } while (Take("|"));
    return all;
  }

  // A repetition operator after an atom does not parse as an atom, so the next call gives up.
  std::optional<Alternatives> Atom(int depth) {
    if (Take(".*")) return Alternatives{{.before = Gap::kAny}};
    if (Take(".+")) return Alternatives{{.before = Gap::kSome}};
    if (Take("(?:") || Take("(")) {
      if (depth == kDeepest) return std::nullopt;
      std::optional<Alternatives> inner = Alternation(depth + 1);
      return Take(")") ? inner : std::nullopt;
    }
    std::string literal;
    while (!rest_.empty()) {
      if (rest_[0] == '\\' && rest_.size() > 1 && absl::ascii_ispunct(rest_[1])) {
        rest_.remove_prefix(1);
      } else if (std::string_view("\\.+*?()|[]{}^$").find(rest_[0]) != std::string_view::npos) {
        break;
      }
      literal += rest_[0];
      rest_.remove_prefix(1);
    }
    if (literal.empty()) return std::nullopt;
    return Alternatives{{.literal = std::move(literal)}};
  }

  static std::optional<Alternative> Join(const Alternative& a, const Alternative& b) {
    if (a.before == Gap::kNone && a.literal.empty()) return b;
    if (b.before == Gap::kNone && b.literal.empty()) return a;
    if (a.after != Gap::kNone) return std::nullopt;
    if (b.before == Gap::kNone) return Alternative{a.before, a.literal + b.literal, b.after};
    if (b.literal.empty() && !a.literal.empty()) return Alternative{a.before, a.literal, b.before};
    return std::nullopt;
  }

  std::optional<Alternatives> Product(const Alternatives& left, const Alternatives& right) {
    const bool is_first = left.size() == 1 && left[0].literal.empty();
    if (!is_first && left.size() * right.size() > kMaxInProduct) return std::nullopt;
    Alternatives product;
    for (const Alternative& a : left) {
      for (const Alternative& b : right) {
        std::optional<Alternative> joined = Join(a, b);
        if (!joined || joined->literal.size() >= bytes_left_) return std::nullopt;
        bytes_left_ -= joined->literal.size() + 1;
        product.push_back(*std::move(joined));
      }
    }
    return product;
  }

  std::string_view rest_;
  // Limits the text that Product() copies, which could otherwise be far larger than the expression.
  size_t bytes_left_;
};

// Comparing bytes is enough: a UTF-8 literal can only be found between whole characters.
bool Fits(const Alternative& pattern, std::string_view value) {
  const size_t least_before = pattern.before == Gap::kSome ? 1 : 0;
  const size_t least_after = pattern.after == Gap::kSome ? 1 : 0;
  if (value.size() < least_before + pattern.literal.size() + least_after) return false;
  if (pattern.before == Gap::kNone) return value.starts_with(pattern.literal);
  if (pattern.after == Gap::kNone) return value.ends_with(pattern.literal);
  value = value.substr(least_before, value.size() - least_before - least_after);
  return value.find(pattern.literal) != std::string_view::npos;
}

size_t BytesOf(const Alternatives& alternatives) {
  size_t bytes = alternatives.size() * sizeof(Alternative);
  for (const Alternative& alternative : alternatives) bytes += alternative.literal.size();
  return bytes;
}

std::string_view CommonPrefix(std::string_view a, std::string_view b) {
  return a.substr(0, std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace

ValuePattern::ValuePattern() = default;
ValuePattern::~ValuePattern() = default;

std::shared_ptr<const ValuePattern> ValuePattern::Literal(std::string_view value) {
  auto pattern = std::make_shared<ValuePattern>();
  pattern->has_fast_path_ = true;
  pattern->literals_.emplace_back(value);
  pattern->required_prefix_ = value;
  return pattern;
}

absl::StatusOr<std::shared_ptr<const ValuePattern>> ValuePattern::Regex(
    std::string_view expression) {
  auto pattern = std::make_shared<ValuePattern>();
  std::optional<Alternatives> expanded;
  if (IsValidUtf8(expression)) expanded = Expander(expression).Run(pattern->ignores_case_);
  MR_TRY(RegexScope::Charge(expanded ? BytesOf(*expanded) : 0));
  // Case folding beyond ASCII is left to RE2: k also matches the Kelvin sign, for one.
  pattern->has_fast_path_ = expanded && (!pattern->ignores_case_ || IsAscii(expression));

  if (!pattern->has_fast_path_ || pattern->ignores_case_) {
    absl::StatusOr<std::unique_ptr<RE2>> regex = CompileRegex(expression);
    if (absl::IsInvalidArgument(regex.status())) {
      return absl::InvalidArgumentError(
          Cat("invalid regular expression ", Quote(expression.substr(0, 256)), ": ",
              Quote(std::string(regex.status().message().substr(0, 256)))));
    }
    MR_ASSIGN(pattern->regex_, std::move(regex));
  }
  if (!pattern->has_fast_path_) {
    std::string least;
    std::string most;
    if (pattern->regex_->PossibleMatchRange(&least, &most, /*maxlen=*/64)) {
      pattern->required_prefix_ = CommonPrefix(least, most);
    }
    return pattern;
  }

  if (!pattern->ignores_case_) {
    std::string_view prefix = expanded->front().literal;
    for (const Alternative& alternative : *expanded) {
      prefix = alternative.before == Gap::kNone ? CommonPrefix(prefix, alternative.literal) : "";
    }
    pattern->required_prefix_ = prefix;
  }
  for (Alternative& alternative : *expanded) {
    if (pattern->ignores_case_) absl::AsciiStrToLower(&alternative.literal);
    if (alternative.before == Gap::kNone && alternative.after == Gap::kNone) {
      pattern->literals_.push_back(std::move(alternative.literal));
    } else {
      pattern->with_gaps_.push_back(std::move(alternative));
    }
  }
  std::vector<std::string>& literals = pattern->literals_;
  std::ranges::sort(literals);
  literals.erase(std::unique(literals.begin(), literals.end()), literals.end());
  return pattern;
}

const std::vector<std::string>* ValuePattern::values() const {
  return has_fast_path_ && !ignores_case_ && with_gaps_.empty() ? &literals_ : nullptr;
}

bool ValuePattern::MatchesAlternatives(std::string_view value) const {
  return std::binary_search(literals_.begin(), literals_.end(), value) ||
         std::ranges::any_of(with_gaps_, [&](const Alternative& a) { return Fits(a, value); });
}

bool ValuePattern::Matches(std::string_view value) const {
  if (has_fast_path_ && !ignores_case_) return MatchesAlternatives(value);
  if (has_fast_path_ && IsAscii(value)) {
    thread_local std::string lowered;
    lowered = value;
    absl::AsciiStrToLower(&lowered);
    return MatchesAlternatives(lowered);
  }
  return RE2::FullMatch(re2::StringPiece(value.data(), value.size()), *regex_);
}

}  // namespace millrace::inline model
