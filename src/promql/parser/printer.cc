#include "promql/parser/printer.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "base/text.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

constexpr size_t kMaxLineBytes = 100;

std::string FormatNameList(const std::vector<std::string>& names) {
  const auto format = [](std::string* out, const std::string& name) { *out += GoLabelName(name); };
  return Cat("(", absl::StrJoin(names, ", ", format), ")");
}

std::string FormatSignedDuration(int64_t ms) {
  return Cat(ms < 0 ? "-" : "", FormatDuration(std::abs(ms)));
}

std::string FormatQueryDuration(const QueryDuration& duration) {
  return duration.expr ? FormatExpr(*duration.expr) : FormatSignedDuration(duration.ms);
}

// Empty if it is not set.
std::string FormatIfSet(std::string_view prefix, const QueryDuration& duration) {
  return duration.expr || duration.ms != 0 ? Cat(prefix, FormatQueryDuration(duration)) : "";
}

std::string FormatAt(const Expr& expr) {
  if (expr.at == AtKind::kNone) return "";
  if (expr.at == AtKind::kTime) return absl::StrFormat(" @ %.3f", expr.at_time / 1000.0);
  return expr.at == AtKind::kStart ? " @ start()" : " @ end()";
}

std::string FormatSelectorExpr(const Expr& expr) {
  std::vector<std::string> matchers;
  for (const Matcher& matcher : expr.matchers) {
    matchers.push_back(
        Cat(GoLabelName(matcher.name()), NameOf(matcher.type()), GoQuote(matcher.value())));
  }
  if (!expr.text.empty()) matchers.pop_back();
  std::ranges::sort(matchers);
  std::string text = expr.text;
  if (!matchers.empty() || text.empty()) text += Cat("{", absl::StrJoin(matchers, ","), "}");
  const std::string_view extension = expr.anchored ? " anchored" : expr.smoothed ? " smoothed" : "";
  text += expr.kind == ExprKind::kVectorSelector
              ? Cat(FormatAt(expr), extension)
              : Cat("[", FormatQueryDuration(expr.range), "]", extension, FormatAt(expr));
  return text + FormatIfSet(" offset ", expr.offset);
}

std::string FormatSubquerySuffix(const Expr& expr) {
  return Cat("[", FormatQueryDuration(expr.range), ":", FormatIfSet("", expr.step), "]",
             FormatAt(expr), FormatIfSet(" offset ", expr.offset));
}

std::string FormatFills(const VectorMatching& matching) {
  const auto format = [](std::string_view name, std::optional<double> value) {
    return value ? Cat(" ", name, " (", GoGeneralFloat(*value), ")") : "";
  };
  if (matching.fill_left == matching.fill_right) return format("fill", matching.fill_left);
  return format("fill_left", matching.fill_left) + format("fill_right", matching.fill_right);
}

std::string FormatOperator(const Expr& expr) {
  std::string text = Cat(NameOf(expr.op), expr.returns_bool ? " bool" : "");
  if (!expr.matching) return text;
  const VectorMatching& matching = *expr.matching;
  const bool groups_left = matching.cardinality == Cardinality::kManyToOne;
  const bool groups = groups_left || matching.cardinality == Cardinality::kOneToMany;
  if (matching.on || groups || !matching.labels.empty()) {
    text += Cat(matching.on ? " on " : " ignoring ", FormatNameList(matching.labels));
  }
  if (groups) {
    text += Cat(groups_left ? " group_left " : " group_right ", FormatNameList(matching.include));
  }
  return text + FormatFills(matching);
}

// What comes before the parenthesis of a call, an aggregation or a plain parenthesis.
std::string FormatHead(const Expr& expr) {
  if (expr.kind == ExprKind::kParen) return "";
  if (expr.kind == ExprKind::kCall) return std::string(expr.function->name);
  if (expr.kind == ExprKind::kDuration) return std::string(NameOf(expr.op));
  if (!expr.without && expr.grouping.empty()) return std::string(NameOf(expr.aggregator));
  return Cat(NameOf(expr.aggregator), expr.without ? " without " : " by ",
             FormatNameList(expr.grouping), " ");
}

template <typename Format>
std::string JoinArguments(const Expr& expr, std::string_view separator, Format format) {
  std::vector<std::string> parts;
  parts.reserve(expr.operands.size());
  for (const ExprPtr& operand : expr.operands) parts.push_back(format(*operand));
  if (expr.kind == ExprKind::kAggregation) std::ranges::reverse(parts);
  return absl::StrJoin(parts, ToAbsl(separator));
}

std::string FormatCall(const Expr& expr) {
  return Cat(FormatHead(expr), "(", JoinArguments(expr, ", ", FormatExpr), ")");
}

std::string FormatInfix(const Expr& expr) {
  return Cat(FormatExpr(*expr.operands[0]), " ", FormatOperator(expr), " ",
             FormatExpr(*expr.operands[1]));
}

std::string FormatDurationExpr(const Expr& expr) {
  if (expr.op >= Operator::kStep) return FormatCall(expr);
  if (expr.operands.size() == 2) return FormatInfix(expr);
  return Cat(expr.op == Operator::kSub ? "-" : "", FormatExpr(*expr.operands[0]));
}

std::string PrettyAt(const Expr& expr, size_t level) {
  const std::string indent(2 * level, ' ');
  if (expr.kind == ExprKind::kUnary) {
    const std::string operand = PrettyAt(*expr.operands[0], level);
    return Cat(indent, NameOf(expr.op), operand.substr(operand.find_first_not_of(' ')));
  }
  if (const std::string line = FormatExpr(expr);
      line.size() <= kMaxLineBytes || expr.operands.empty()) {
    // Prometheus does not indent a short subquery.
    return expr.kind == ExprKind::kSubquery ? line : indent + line;
  }
  if (expr.kind == ExprKind::kSubquery) {
    return PrettyAt(*expr.operands[0], level) + FormatSubquerySuffix(expr);
  }
  const auto deeper = [level](const Expr& operand) { return PrettyAt(operand, level + 1); };
  if (expr.kind == ExprKind::kBinary) {
    return JoinArguments(expr, Cat("\n", indent, FormatOperator(expr), "\n"), deeper);
  }
  return Cat(indent, FormatHead(expr), "(\n", JoinArguments(expr, ",\n", deeper), "\n", indent,
             ")");
}

}  // namespace

std::string FormatExpr(const Expr& expr) {
  switch (expr.kind) {
    case ExprKind::kNumber:
      return expr.is_duration ? FormatSignedDuration(std::llround(expr.number * 1000))
                              : GoPlainFloat(expr.number);
    case ExprKind::kString:
      return GoQuote(expr.text);
    case ExprKind::kUnary:
      return Cat(NameOf(expr.op), FormatExpr(*expr.operands[0]));
    case ExprKind::kBinary:
      return FormatInfix(expr);
    case ExprKind::kVectorSelector:
    case ExprKind::kMatrixSelector:
      return FormatSelectorExpr(expr);
    case ExprKind::kSubquery:
      return FormatExpr(*expr.operands[0]) + FormatSubquerySuffix(expr);
    case ExprKind::kDuration:
      return expr.wrapped ? Cat("(", FormatDurationExpr(expr), ")") : FormatDurationExpr(expr);
    case ExprKind::kParen:
    case ExprKind::kAggregation:
    case ExprKind::kCall:
      break;
  }
  return FormatCall(expr);
}

std::string PrettyExpr(const Expr& expr) { return PrettyAt(expr, 0); }

}  // namespace millrace::promql
