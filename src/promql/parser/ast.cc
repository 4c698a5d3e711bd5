#include "promql/parser/ast.h"

#include <algorithm>

#include "promql/parser/signatures.h"

namespace millrace::promql {
namespace {

void CollectSelectors(const Expr& expr, std::vector<Selector>& out) {
  if (expr.is_selector()) out.push_back(expr.matchers);
  for (const ExprPtr& operand : expr.operands) CollectSelectors(*operand, out);
}

}  // namespace

std::string_view NameOf(Operator op) {
  static constexpr std::string_view kNames[] = {"+",     "-",     "*",      "/",     "%",  "^",
                                                "atan2", "</",    ">/",     "==",    "!=", "<",
                                                "<=",    ">",     ">=",     "and",   "or", "unless",
                                                "step",  "range", "min_of", "max_of"};
  return kNames[static_cast<size_t>(op)];
}

std::string_view NameOf(Aggregator aggregator) {
  static constexpr std::string_view kNames[] = {
      "sum",    "avg",  "count",   "min",    "max",         "group",    "stddev",
      "stdvar", "topk", "bottomk", "limitk", "limit_ratio", "quantile", "count_values"};
  return kNames[static_cast<size_t>(aggregator)];
}

std::string_view NameOf(Cardinality cardinality) {
  static constexpr std::string_view kNames[] = {"one-to-one", "many-to-one", "one-to-many",
                                                "many-to-many"};
  return kNames[static_cast<size_t>(cardinality)];
}

const Expr& WithoutParens(const Expr& expr) {
  return expr.kind == ExprKind::kParen ? WithoutParens(*expr.operands[0]) : expr;
}

bool ReadsCountersOfSubquery(const Expr& expr) {
  const std::string_view name = expr.kind == ExprKind::kCall ? expr.function->name : "";
  if ((name == "rate" || name == "increase" || name == "irate" || name == "resets") &&
      WithoutParens(*expr.operands[0]).kind == ExprKind::kSubquery) {
    return true;
  }
  return std::ranges::any_of(expr.operands,
                             [](const ExprPtr& one) { return ReadsCountersOfSubquery(*one); });
}

std::vector<Selector> FindSelectors(const Expr& expr) {
  std::vector<Selector> selectors;
  CollectSelectors(expr, selectors);
  return selectors;
}

}  // namespace millrace::promql
