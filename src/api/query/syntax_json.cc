#include "api/query/syntax_json.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "api/json_text.h"
#include "base/text.h"
#include "promql/parser/go_text.h"

namespace millrace::api {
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

std::string OperandJson(const promql::Expr& expr, size_t index) {
  return index < expr.operands.size() ? SyntaxJson(*expr.operands[index]) : "null";
}

std::string DurationJson(const promql::Expr* expr) {
  if (expr == nullptr) return "null";
  if (expr->kind == promql::ExprKind::kNumber) {
    return SyntaxNode("numberLiteral", {{"val", JsonString(promql::GoPlainFloat(expr->number))},
                                        {"duration", JsonBool(expr->is_duration)}});
  }
  const auto& operands = expr->operands;
  return SyntaxNode("durationExpr",
                    {{"op", JsonString(promql::NameOf(expr->op))},
                     {"lhs", DurationJson(operands.size() == 2 ? operands[0].get() : nullptr)},
                     {"rhs", DurationJson(operands.empty() ? nullptr : operands.back().get())},
                     {"wrapped", JsonBool(expr->wrapped)}});
}

// JSON has no number for NaN or an infinity.
std::string FillJson(std::optional<double> fill) {
  if (!fill) return "null";
  return std::isfinite(*fill) ? promql::GoPlainFloat(*fill)
                              : JsonString(promql::GoPlainFloat(*fill));
}

std::string MatchingJson(const std::optional<promql::VectorMatching>& matching) {
  if (!matching) return "null";
  return SortedObject({{"card", JsonString(promql::NameOf(matching->cardinality))},
                       {"labels", JsonList(matching->labels, JsonString)},
                       {"on", JsonBool(matching->on)},
                       {"include", JsonList(matching->include, JsonString)},
                       {"fillValues", SortedObject({{"lhs", FillJson(matching->fill_left)},
                                                    {"rhs", FillJson(matching->fill_right)}})}});
}

std::string CallJson(const promql::Expr& expr) {
  const promql::FunctionSignature& function = *expr.function;
  const auto type_json = [](promql::ValueType type) { return JsonString(promql::NameOf(type)); };
  const std::string signature = SortedObject({{"name", JsonString(function.name)},
                                              {"argTypes", JsonList(function.arguments, type_json)},
                                              {"variadic", Cat(function.variadic)},
                                              {"returnType", type_json(function.result)}});
  const auto argument_json = [](const promql::ExprPtr& argument) { return SyntaxJson(*argument); };
  return SyntaxNode("call",
                    {{"func", signature}, {"args", JsonList(expr.operands, argument_json)}});
}

std::string MatcherJson(const Matcher& matcher) {
  return SyntaxNode(NameOf(matcher.type()),
                    {{"name", JsonString(matcher.name())}, {"value", JsonString(matcher.value())}});
}

std::string SelectorOrSubqueryJson(const promql::Expr& expr) {
  const char* start_or_end = expr.at == promql::AtKind::kStart ? R"("start")" : R"("end")";
  JsonFields fields = {
      {"offset", Cat(expr.offset.ms)},
      {"offsetExpr", DurationJson(expr.offset.expr.get())},
      {"timestamp", expr.at == promql::AtKind::kTime ? Cat(expr.at_time) : "null"},
      {"startOrEnd", expr.at == promql::AtKind::kStart || expr.at == promql::AtKind::kEnd
                         ? start_or_end
                         : "null"}};
  if (expr.kind != promql::ExprKind::kVectorSelector) {
    fields.emplace_back("range", Cat(expr.range.ms));
    fields.emplace_back("rangeExpr", DurationJson(expr.range.expr.get()));
  }
  if (expr.kind == promql::ExprKind::kSubquery) {
    fields.emplace_back("expr", OperandJson(expr, 0));
    fields.emplace_back("step", Cat(expr.step.ms));
    fields.emplace_back("stepExpr", DurationJson(expr.step.expr.get()));
    return SyntaxNode("subquery", std::move(fields));
  }
  fields.emplace_back("name", JsonString(expr.text));
  fields.emplace_back("matchers", JsonList(expr.matchers, MatcherJson));
  fields.emplace_back("anchored", JsonBool(expr.anchored));
  fields.emplace_back("smoothed", JsonBool(expr.smoothed));
  return SyntaxNode(
      expr.kind == promql::ExprKind::kVectorSelector ? "vectorSelector" : "matrixSelector",
      std::move(fields));
}

}  // namespace

std::string SyntaxJson(const promql::Expr& expr) {
  switch (expr.kind) {
    case promql::ExprKind::kNumber:
      return SyntaxNode("numberLiteral", {{"val", JsonString(promql::GoPlainFloat(expr.number))}});
    case promql::ExprKind::kString:
      return SyntaxNode("stringLiteral", {{"val", JsonString(expr.text)}});
    case promql::ExprKind::kParen:
      return SyntaxNode("parenExpr", {{"expr", OperandJson(expr, 0)}});
    case promql::ExprKind::kUnary:
      return SyntaxNode("unaryExpr", {{"op", JsonString(promql::NameOf(expr.op))},
                                      {"expr", OperandJson(expr, 0)}});
    case promql::ExprKind::kBinary:
      return SyntaxNode("binaryExpr", {{"op", JsonString(promql::NameOf(expr.op))},
                                       {"lhs", OperandJson(expr, 0)},
                                       {"rhs", OperandJson(expr, 1)},
                                       {"matching", MatchingJson(expr.matching)},
                                       {"bool", JsonBool(expr.returns_bool)}});
    case promql::ExprKind::kAggregation:
      return SyntaxNode("aggregation", {{"op", JsonString(promql::NameOf(expr.aggregator))},
                                        {"expr", OperandJson(expr, 0)},
                                        {"param", OperandJson(expr, 1)},
                                        {"grouping", JsonList(expr.grouping, JsonString)},
                                        {"without", JsonBool(expr.without)}});
    case promql::ExprKind::kCall:
      return CallJson(expr);
    case promql::ExprKind::kDuration:
      return DurationJson(&expr);
    default:
      return SelectorOrSubqueryJson(expr);
  }
}

}  // namespace millrace::api
