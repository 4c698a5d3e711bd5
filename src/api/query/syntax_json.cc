#include "api/query/syntax_json.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "api/json_text.h"
#include "promql/parser/go_text.h"

namespace millrace {
namespace {

using JsonFields = std::vector<std::pair<std::string_view, std::string>>;

std::string SortedObject(JsonFields fields) {
  std::ranges::sort(fields);
  std::string json;
  for (const auto& [key, value] : fields)
    json += Cat(json.empty() ? "{\"" : ",\"", key, "\":", value);
  return json + '}';
}

std::string SyntaxNode(std::string_view type, JsonFields fields) {
  fields.emplace_back("type", JsonString(type));
  return SortedObject(std::move(fields));
}

std::string OperandJson(const Expr& expr, size_t index) {
  return index < expr.operands.size() ? SyntaxJson(*expr.operands[index]) : "null";
}

std::string DurationJson(const Expr* expr) {
  if (expr == nullptr) return "null";
  if (expr->kind == ExprKind::kNumber) {
    return SyntaxNode("numberLiteral", {{"val", JsonString(GoPlainFloat(expr->number))},
                                        {"duration", JsonBool(expr->is_duration)}});
  }
  const auto& operands = expr->operands;
  return SyntaxNode("durationExpr",
                    {{"op", JsonString(NameOf(expr->op))},
                     {"lhs", DurationJson(operands.size() == 2 ? operands[0].get() : nullptr)},
                     {"rhs", DurationJson(operands.empty() ? nullptr : operands.back().get())},
                     {"wrapped", JsonBool(expr->wrapped)}});
}

// JSON has no number for NaN or an infinity.
std::string FillJson(std::optional<double> fill) {
  if (!fill) return "null";
  return std::isfinite(*fill) ? GoPlainFloat(*fill) : JsonString(GoPlainFloat(*fill));
}

std::string MatchingJson(const std::optional<VectorMatching>& matching) {
  if (!matching) return "null";
  return SortedObject({{"card", JsonString(NameOf(matching->cardinality))},
                       {"labels", JsonList(matching->labels, JsonString)},
                       {"on", JsonBool(matching->on)},
                       {"include", JsonList(matching->include, JsonString)},
                       {"fillValues", SortedObject({{"lhs", FillJson(matching->fill_left)},
                                                    {"rhs", FillJson(matching->fill_right)}})}});
}

std::string CallJson(const Expr& expr) {
  const FunctionSignature& function = *expr.function;
  const auto type_json = [](ValueType type) { return JsonString(NameOf(type)); };
  const std::string signature = SortedObject({{"name", JsonString(function.name)},
                                              {"argTypes", JsonList(function.arguments, type_json)},
                                              {"variadic", Cat(function.variadic)},
                                              {"returnType", type_json(function.result)}});
  const auto argument_json = [](const ExprPtr& argument) { return SyntaxJson(*argument); };
  return SyntaxNode("call",
                    {{"func", signature}, {"args", JsonList(expr.operands, argument_json)}});
}

std::string MatcherJson(const Matcher& matcher) {
  return SyntaxNode(NameOf(matcher.type()),
                    {{"name", JsonString(matcher.name())}, {"value", JsonString(matcher.value())}});
}

std::string SelectorOrSubqueryJson(const Expr& expr) {
  const char* start_or_end = expr.at == AtKind::kStart ? R"("start")" : R"("end")";
  JsonFields fields = {
      {"offset", Cat(expr.offset.ms)},
      {"offsetExpr", DurationJson(expr.offset.expr.get())},
      {"timestamp", expr.at == AtKind::kTime ? Cat(expr.at_time) : "null"},
      {"startOrEnd", expr.at == AtKind::kStart || expr.at == AtKind::kEnd ? start_or_end : "null"}};
  if (expr.kind != ExprKind::kVectorSelector) {
    fields.emplace_back("range", Cat(expr.range.ms));
    fields.emplace_back("rangeExpr", DurationJson(expr.range.expr.get()));
  }
  if (expr.kind == ExprKind::kSubquery) {
    fields.emplace_back("expr", OperandJson(expr, 0));
    fields.emplace_back("step", Cat(expr.step.ms));
    fields.emplace_back("stepExpr", DurationJson(expr.step.expr.get()));
    return SyntaxNode("subquery", std::move(fields));
  }
  fields.emplace_back("name", JsonString(expr.text));
  fields.emplace_back("matchers", JsonList(expr.matchers, MatcherJson));
  fields.emplace_back("anchored", JsonBool(expr.anchored));
  fields.emplace_back("smoothed", JsonBool(expr.smoothed));
  return SyntaxNode(expr.kind == ExprKind::kVectorSelector ? "vectorSelector" : "matrixSelector",
                    std::move(fields));
}

}  // namespace

std::string SyntaxJson(const Expr& expr) {
  switch (expr.kind) {
    case ExprKind::kNumber:
      return SyntaxNode("numberLiteral", {{"val", JsonString(GoPlainFloat(expr.number))}});
    case ExprKind::kString:
      return SyntaxNode("stringLiteral", {{"val", JsonString(expr.text)}});
    case ExprKind::kParen:
      return SyntaxNode("parenExpr", {{"expr", OperandJson(expr, 0)}});
    case ExprKind::kUnary:
      return SyntaxNode("unaryExpr",
                        {{"op", JsonString(NameOf(expr.op))}, {"expr", OperandJson(expr, 0)}});
    case ExprKind::kBinary:
      return SyntaxNode("binaryExpr", {{"op", JsonString(NameOf(expr.op))},
                                       {"lhs", OperandJson(expr, 0)},
                                       {"rhs", OperandJson(expr, 1)},
                                       {"matching", MatchingJson(expr.matching)},
                                       {"bool", JsonBool(expr.returns_bool)}});
    case ExprKind::kAggregation:
      return SyntaxNode("aggregation", {{"op", JsonString(NameOf(expr.aggregator))},
                                        {"expr", OperandJson(expr, 0)},
                                        {"param", OperandJson(expr, 1)},
                                        {"grouping", JsonList(expr.grouping, JsonString)},
                                        {"without", JsonBool(expr.without)}});
    case ExprKind::kCall:
      return CallJson(expr);
    case ExprKind::kDuration:
      return DurationJson(&expr);
    default:
      return SelectorOrSubqueryJson(expr);
  }
}

}  // namespace millrace
