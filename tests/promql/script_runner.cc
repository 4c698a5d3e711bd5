#include "script_runner.h"

#include <re2/re2.h>

#include "answer_check.h"
#include "base/text.h"
#include "promql/functions/instant_functions.h"
#include "promql/parser/parser.h"
#include "promql/parser/printer.h"

namespace millrace {
namespace {

bool UsesQueryBounds(const std::string& query) {
  static const RE2 bounds(R"((?i)\b(start|end|range|step)\(\))");
  return RE2::PartialMatch(query, bounds);
}

// Returns false if the expression would still depend on when it is evaluated.
bool PinSelectors(promql::Expr& expr, Timestamp time) {
  if (expr.is_selector() || expr.kind == promql::ExprKind::kSubquery) {
    if (expr.at == promql::AtKind::kNone) expr.at_time = time;
    if (expr.at == promql::AtKind::kNone) expr.at = promql::AtKind::kTime;
    return expr.at == promql::AtKind::kTime;
  }
  bool is_pinned =
      expr.kind != promql::ExprKind::kCall || !promql::DependsOnStep(expr.function->name);
  for (const promql::ExprPtr& operand : expr.operands) is_pinned &= PinSelectors(*operand, time);
  return is_pinned;
}

class EvalRunner {
 public:
  EvalRunner(const EvalCommand& eval, const storage::Queryable& source,
             const promql::QueryFeatures& features)
      : eval_(eval), source_(source), options_{.features = features} {}

  std::string Run() const {
    const std::string& query = eval_.query;
    const absl::StatusOr<promql::ExprPtr> expr = promql::ParseQuery(query, {options_.features});
    if (!expr.ok()) return expr.status().ToString();
    if (eval_.is_range) {
      return CheckAnswer(eval_, 0,
                         promql::EvaluateRange(source_, query, **expr, eval_.steps, options_));
    }
    const Timestamp time = eval_.steps.end;
    std::string difference = RunInstant(query, **expr, time);
    if (!difference.empty() || !PinSelectors(**expr, time)) return difference;
    const std::string pinned = promql::FormatExpr(**expr);
    const absl::StatusOr<promql::ExprPtr> again = promql::ParseQuery(pinned, {options_.features});
    if (!again.ok()) return Cat("as ", pinned, ": ", again.status().ToString());
    for (const Timestamp other : {-10 * time - kSecondMs, time / 5, 10 * time + kSecondMs}) {
      difference = RunInstant(pinned, **again, UsesQueryBounds(query) ? time : other);
      if (!difference.empty()) return Cat("as ", pinned, " at ", other, ": ", difference);
    }
    return "";
  }

 private:
  std::string RunInstant(const std::string& query, const promql::Expr& expr, Timestamp time) const {
    const auto instant = promql::EvaluateInstant(source_, query, expr, time, options_);
    std::string difference = CheckAnswer(eval_, time, instant);
    const bool suits_range =
        expr.type == promql::ValueType::kScalar || expr.type == promql::ValueType::kVector;
    if (!difference.empty() || !instant.ok() || !suits_range || UsesQueryBounds(query)) {
      return difference;
    }
    const auto range = promql::EvaluateRange(
        source_, query, expr, {time - kMinuteMs, time + kMinuteMs, kMinuteMs}, options_);
    difference = range.ok() ? CheckStepOfRange(eval_, time, *range) : range.status().ToString();
    return difference.empty() ? "" : Cat("as a range query: ", difference);
  }

  const EvalCommand& eval_;
  const storage::Queryable& source_;
  const promql::QueryOptions options_;
};

}  // namespace

ScriptReport RunScript(const std::string& text, StoredIn place,
                       const promql::QueryFeatures& features) {
  ScriptReport report;
  std::optional<ScriptStore> store;
  for (const ScriptCommand& command : ReadScript(text)) {
    if (std::holds_alternative<ClearCommand>(command)) {
      store.reset();
      continue;
    }
    if (!store) store.emplace(place);
    if (const auto* load = std::get_if<LoadCommand>(&command)) {
      store->Load(*load);
      continue;
    }
    const auto& eval = std::get<EvalCommand>(command);
    ++report.evaluations;
    const std::string difference = EvalRunner(eval, store->source(), features).Run();
    if (difference.empty()) continue;
    report.failures.push_back(Cat("line ", eval.line, ": ", eval.query, "\n", difference));
  }
  return report;
}

}  // namespace millrace
