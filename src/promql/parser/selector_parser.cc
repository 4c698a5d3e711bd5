#include "promql/parser/selector_parser.h"

#include <cmath>

#include <absl/strings/str_format.h>

#include "base/text.h"
#include "promql/parser/duration_parser.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

constexpr std::string_view kInMatchers = "label matching";

absl::StatusOr<Matcher> ParseMatcher(TokenStream& in) {
  const bool is_quoted = in.next().kind == TokenKind::kString;
  if (!is_quoted && in.next().kind != TokenKind::kIdentifier) {
    return in.Unexpected(kInMatchers, R"(identifier or "}")");
  }
  const Token name = in.Take();
  for (const MatchType type :
       {MatchType::kEqual, MatchType::kNotEqual, MatchType::kRegex, MatchType::kNotRegex}) {
    if (!in.Accept(NameOf(type))) continue;
    if (in.next().kind != TokenKind::kString) return in.Unexpected(kInMatchers, "string");
    auto matcher = Matcher::Create(type, is_quoted ? name.value : name.text, in.Take().value);
    if (!absl::IsInvalidArgument(matcher.status())) return matcher;
    return in.Fail(name.position.begin, std::string(matcher.status().message()));
  }
  if (!is_quoted) return in.Unexpected(kInMatchers, "label matching operator");
  return Matcher::Create(MatchType::kEqual, kMetricNameLabel, name.value);
}

bool HasOffset(const Expr& expr) { return expr.offset.ms != 0 || expr.offset.expr != nullptr; }

absl::Status CheckTakesModifier(TokenStream& in, const Expr& expr, std::string_view modifier) {
  if (expr.is_selector() || expr.kind == ExprKind::kSubquery) return absl::OkStatus();
  return in.Fail(expr.position.begin,
                 Cat(modifier,
                     " modifier must be preceded by an instant vector selector or range vector "
                     "selector or a subquery"));
}

absl::Status ParseOffset(TokenStream& in, Expr& expr) {
  MR_ASSIGN(QueryDuration offset, ParseOffsetDuration(in));
  MR_TRY(CheckTakesModifier(in, expr, "offset"));
  if (HasOffset(expr)) return in.Fail(expr.position.begin, "offset may not be set multiple times");
  expr.offset = std::move(offset);
  expr.position.end = in.end();
  return absl::OkStatus();
}

absl::StatusOr<Timestamp> ParseAtTime(TokenStream& in, const Expr& expr) {
  const bool negative = !in.Accept("+") && in.Accept("-");
  MR_ASSIGN(const ExprPtr number, in.TakeNumber("@", "timestamp"));
  const double seconds = negative ? -number->number : number->number;
  if (!(std::abs(seconds) < 0x1p63)) {
    return in.Fail(expr.position.begin, Cat("timestamp out of bounds for @ modifier: ",
                                            std::isfinite(seconds) ? absl::StrFormat("%f", seconds)
                                                                   : GoGeneralFloat(seconds)));
  }
  const double ms = std::round(seconds * 1000);
  return std::abs(ms) < 0x1p63 ? static_cast<Timestamp>(ms) : negative ? kMinTime : kMaxTime;
}

absl::Status ParseAt(TokenStream& in, Expr& expr) {
  const AtKind at = in.Accept("start") ? AtKind::kStart
                    : in.Accept("end") ? AtKind::kEnd
                                       : AtKind::kTime;
  if (at == AtKind::kTime) {
    MR_ASSIGN(expr.at_time, ParseAtTime(in, expr));
  } else {
    MR_TRY(in.Expect("(", "@", "timestamp"));
    MR_TRY(in.Expect(")", "@", "timestamp"));
  }
  MR_TRY(CheckTakesModifier(in, expr, "@"));
  if (std::exchange(expr.at, at) != AtKind::kNone) {
    return in.Fail(expr.position.begin, "@ <timestamp> may not be set multiple times");
  }
  expr.position.end = in.end();
  return absl::OkStatus();
}

absl::Status ParseExtension(TokenStream& in, Expr& expr) {
  const std::string_view word = in.Take().word;
  const auto fail = [&](std::string_view why) {
    return in.Fail(expr.position.begin, Cat(word, " modifier ", why));
  };
  if (!in.features().extended_range_selectors) return fail("is experimental and not enabled");
  if (expr.kind == ExprKind::kSubquery) return fail("is not supported for subqueries");
  if (!expr.is_selector()) return fail("not implemented");
  (word == "anchored" ? expr.anchored : expr.smoothed) = true;
  if (expr.anchored && expr.smoothed) {
    return in.Fail(expr.position.begin, "anchored and smoothed modifiers cannot be used together");
  }
  return absl::OkStatus();
}

absl::StatusOr<ExprPtr> ParseSubqueryStep(TokenStream& in, ExprPtr operand, QueryDuration range) {
  QueryDuration step;
  if (!in.At("]")) {
    MR_ASSIGN(step, ParsePositiveDuration(in, "subquery selector",
                                          R"(number, duration, step(), range(), or "]")"));
  }
  MR_TRY(in.Expect("]", "subquery selector", R"("]")"));
  const uint32_t begin = operand->position.begin;
  MR_ASSIGN(ExprPtr subquery, in.NewNode(ExprKind::kSubquery, begin, std::move(operand)));
  subquery->range = std::move(range);
  subquery->step = std::move(step);
  return subquery;
}

absl::StatusOr<ExprPtr> ParseBrackets(TokenStream& in, ExprPtr operand) {
  const uint32_t begin = in.Take().position.begin;
  MR_ASSIGN(QueryDuration range, ParsePositiveDuration(in, "subquery or range selector",
                                                       "number, duration, step(), or range()"));
  if (in.Accept(":")) return ParseSubqueryStep(in, std::move(operand), std::move(range));
  MR_TRY(in.Expect("]", "subquery or range", R"(":" or "]")"));
  if (operand->kind != ExprKind::kVectorSelector) {
    return in.Fail(begin, "ranges only allowed for vector selectors");
  }
  if (HasOffset(*operand)) return in.Fail(begin, "no offset modifiers allowed before range");
  if (operand->at != AtKind::kNone) return in.Fail(begin, "no @ modifiers allowed before range");
  operand->kind = ExprKind::kMatrixSelector;
  operand->range = std::move(range);
  operand->position.end = in.end();
  return operand;
}

}  // namespace

absl::StatusOr<ExprPtr> ParseVectorSelector(TokenStream& in, uint32_t begin,
                                            std::string_view name) {
  Selector matchers;
  if (in.Accept("{")) {
    while (!in.Accept("}")) {
      MR_ASSIGN(Matcher matcher, ParseMatcher(in));
      matchers.push_back(std::move(matcher));
      if (!in.At("}")) MR_TRY(in.Expect(",", kInMatchers, R"("," or "}")"));
    }
  }
  if (!name.empty()) {
    matchers.push_back(*Matcher::Create(MatchType::kEqual, kMetricNameLabel, name));
  }
  MR_ASSIGN(ExprPtr selector, in.NewNode(ExprKind::kVectorSelector, begin));
  selector->text = name;
  selector->matchers = std::move(matchers);
  return selector;
}

absl::StatusOr<ExprPtr> ParseTimeModifiers(TokenStream& in, ExprPtr operand) {
  while (true) {
    if (in.At("[")) {
      MR_ASSIGN(operand, ParseBrackets(in, std::move(operand)));
    } else if (in.Accept("offset")) {
      MR_TRY(ParseOffset(in, *operand));
    } else if (in.Accept("@")) {
      MR_TRY(ParseAt(in, *operand));
    } else if (in.At("anchored") || in.At("smoothed")) {
      MR_TRY(ParseExtension(in, *operand));
    } else {
      return operand;
    }
  }
}

}  // namespace millrace::promql
