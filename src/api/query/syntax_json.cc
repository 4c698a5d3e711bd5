#include "api/query/syntax_json.h"

#include <cmath>

#include "api/json_object.h"
#include "base/text.h"
#include "promql/parser/go_text.h"

namespace millrace::api {
namespace {

using promql::ExprKind;

std::string OperandJson(const promql::Expr& expr, size_t index) {
  return index < expr.operands.size() ? SyntaxJson(*expr.operands[index]) : "null";
}

JsonObject& AddLiteral(JsonObject& json, std::string_view type, std::string_view value) {
  return json.Text("type", type).Text("val", value);
}

std::string DurationJson(const promql::Expr* expr) {
  if (expr == nullptr) return "null";
  JsonObject json;
  if (expr->kind == ExprKind::kNumber) {
    json.Bool("duration", expr->is_duration);
    return AddLiteral(json, "numberLiteral", promql::GoPlainFloat(expr->number)).json();
  }
  const auto& operands = expr->operands;
  json.Json("lhs", DurationJson(operands.size() == 2 ? operands[0].get() : nullptr));
  json.Text("op", promql::NameOf(expr->op));
  json.Json("rhs", DurationJson(operands.empty() ? nullptr : operands.back().get()));
  return json.Text("type", "durationExpr").Bool("wrapped", expr->wrapped).json();
}

// JSON has no number for NaN or an infinity.
std::string FillJson(std::optional<double> fill) {
  if (!fill) return "null";
  const std::string number = promql::GoPlainFloat(*fill);
  return std::isfinite(*fill) ? number : JsonString(number);
}

std::string MatchingJson(const std::optional<promql::VectorMatching>& matching) {
  if (!matching) return "null";
  JsonObject fill;
  fill.Json("lhs", FillJson(matching->fill_left)).Json("rhs", FillJson(matching->fill_right));
  return JsonObject()
      .Text("card", promql::NameOf(matching->cardinality))
      .Json("fillValues", fill)
      .Json("include", JsonList(matching->include, JsonString))
      .Json("labels", JsonList(matching->labels, JsonString))
      .Bool("on", matching->on)
      .json();
}

JsonObject SignatureJson(const promql::FunctionSignature& function) {
  const auto type_json = [](promql::ValueType type) { return JsonString(promql::NameOf(type)); };
  return JsonObject()
      .Json("argTypes", JsonList(function.arguments, type_json))
      .Text("name", function.name)
      .Json("returnType", type_json(function.result))
      .Number("variadic", function.variadic);
}

JsonObject MatcherJson(const Matcher& matcher) {
  return JsonObject()
      .Text("name", matcher.name())
      .Text("type", NameOf(matcher.type()))
      .Text("value", matcher.value());
}

std::string SelectorOrSubqueryJson(const promql::Expr& expr) {
  const bool is_subquery = expr.kind == ExprKind::kSubquery;
  const bool is_instant = expr.kind == ExprKind::kVectorSelector;
  JsonObject json;
  if (is_subquery) {
    json.Json("expr", OperandJson(expr, 0));
  } else {
    json.Bool("anchored", expr.anchored).Json("matchers", JsonList(expr.matchers, MatcherJson));
    json.Text("name", expr.text);
  }
  const auto add_duration = [&json](const char* name, const auto& duration) {
    json.Number(name, duration.ms).Json(Cat(name, "Expr"), DurationJson(duration.expr.get()));
  };
  add_duration("offset", expr.offset);
  if (!is_instant) add_duration("range", expr.range);
  if (!is_subquery) json.Bool("smoothed", expr.smoothed);
  const char* end_or_null = expr.at == promql::AtKind::kEnd ? R"("end")" : "null";
  json.Json("startOrEnd", expr.at == promql::AtKind::kStart ? R"("start")" : end_or_null);
  if (is_subquery) add_duration("step", expr.step);
  json.Json("timestamp", expr.at == promql::AtKind::kTime ? Cat(expr.at_time) : "null");
  const char* selector_type = is_instant ? "vectorSelector" : "matrixSelector";
  return json.Text("type", is_subquery ? "subquery" : selector_type).json();
}

}  // namespace

std::string SyntaxJson(const promql::Expr& expr) {
  JsonObject json;
  switch (expr.kind) {
    case ExprKind::kNumber:
      return AddLiteral(json, "numberLiteral", promql::GoPlainFloat(expr.number)).json();
    case ExprKind::kString:
      return AddLiteral(json, "stringLiteral", expr.text).json();
    case ExprKind::kParen:
      return json.Json("expr", OperandJson(expr, 0)).Text("type", "parenExpr").json();
    case ExprKind::kUnary:
      json.Json("expr", OperandJson(expr, 0)).Text("op", promql::NameOf(expr.op));
      return json.Text("type", "unaryExpr").json();
    case ExprKind::kBinary:
      json.Bool("bool", expr.returns_bool).Json("lhs", OperandJson(expr, 0));
      json.Json("matching", MatchingJson(expr.matching)).Text("op", promql::NameOf(expr.op));
      return json.Json("rhs", OperandJson(expr, 1)).Text("type", "binaryExpr").json();
    case ExprKind::kAggregation:
      json.Json("expr", OperandJson(expr, 0)).Json("grouping", JsonList(expr.grouping, JsonString));
      json.Text("op", promql::NameOf(expr.aggregator)).Json("param", OperandJson(expr, 1));
      return json.Text("type", "aggregation").Bool("without", expr.without).json();
    case ExprKind::kCall:
      json.Json("args", JsonList(expr.operands, [](const auto& arg) { return SyntaxJson(*arg); }));
      return json.Json("func", SignatureJson(*expr.function)).Text("type", "call").json();
    case ExprKind::kDuration:
      return DurationJson(&expr);
    default:
      return SelectorOrSubqueryJson(expr);
  }
}

}  // namespace millrace::api
