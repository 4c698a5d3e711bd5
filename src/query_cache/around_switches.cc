#include "query_cache/around_switches.h"

#include <algorithm>

#include "query_cache/splice.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::query_cache {
namespace {

bool CallsOneOf(const promql::Expr& expr, std::initializer_list<std::string_view> names) {
  return expr.kind == promql::ExprKind::kCall && std::ranges::count(names, expr.function->name) > 0;
}

bool HasPart(const promql::Expr* expr, bool (*test)(const promql::Expr&)) {
  if (expr == nullptr) return false;
  const auto has_it = [test](const promql::ExprPtr& one) { return HasPart(one.get(), test); };
  return test(*expr) || has_it(expr->range.expr) || has_it(expr->step.expr) ||
         has_it(expr->offset.expr) || std::ranges::any_of(expr->operands, has_it);
}

void AppendNewTexts(const std::vector<std::string>& more, std::vector<std::string>& all) {
  for (const std::string& text : more) {
    if (std::ranges::count(all, text) == 0) all.push_back(text);
  }
}

// Appends all but the series.
void AppendNotes(const promql::QueryResult& part, promql::QueryResult& whole) {
  AppendNewTexts(part.warnings, whole.warnings);
  AppendNewTexts(part.infos, whole.infos);
  promql::QueryStats& stats = whole.stats;
  stats.total_queryable_samples += part.stats.total_queryable_samples;
  stats.samples_read += part.stats.samples_read;
  stats.peak_samples = std::max(stats.peak_samples, part.stats.peak_samples);
  for (const auto counts : {&promql::QueryStats::total_queryable_samples_per_step,
                            &promql::QueryStats::samples_read_per_step}) {
    std::ranges::copy(part.stats.*counts, std::back_inserter(stats.*counts));
  }
}

absl::StatusOr<promql::QueryResult> EvaluateInHalves(const RangeQuery& query, TimeRange steps) {
  const int64_t step_ms = query.steps.step_ms;
  {
    storage::JoinReport join;
    const std::unique_ptr<storage::Queryable> joined = query.replicas->Join(query.source, &join);
    MR_ASSIGN(promql::QueryResult result,
              promql::EvaluateRange(storage::DeltaTotals(*joined), query.text, query.expr,
                                    {steps.min, steps.max, step_ms}, query.options));
    if (!join.depends_on_range || steps.max - steps.min < step_ms) return result;
  }
  const Timestamp middle = steps.min + ((steps.max - steps.min) / step_ms - 1) / 2 * step_ms;
  const TimeRange early = {steps.min, middle};
  const TimeRange late = {middle + step_ms, steps.max};
  MR_ASSIGN(const promql::QueryResult first, EvaluateInHalves(query, early));
  MR_ASSIGN(const promql::QueryResult second, EvaluateInHalves(query, late));
  promql::QueryResult whole = {.type = promql::ValueType::kMatrix,
                               .memory = MemoryReservation(query.options.context.memory)};
  const SplicePart parts[] = {{&first.series, early}, {&second.series, late}};
  MR_ASSIGN(whole.series, Splice(parts, query.options.context, whole.memory));
  AppendNotes(first, whole);
  AppendNotes(second, whole);
  return whole;
}

}  // namespace

bool NeedsPartsAroundSwitches(const promql::Expr& expr) {
  const auto asks_for_range = [](const promql::Expr& part) {
    return CallsOneOf(part, {"start", "end", "range"}) || part.op == promql::Operator::kRange;
  };
  return promql::ReadsCountersOfSubquery(expr) && !HasPart(&expr, asks_for_range);
}

void FixAtModifiers(promql::Expr& expr, promql::QuerySteps steps) {
  if (expr.at == promql::AtKind::kStart || expr.at == promql::AtKind::kEnd) {
    expr.at_time = expr.at == promql::AtKind::kStart ? steps.start : steps.end;
    expr.at = promql::AtKind::kTime;
  }
  for (const promql::ExprPtr& operand : expr.operands) FixAtModifiers(*operand, steps);
}

absl::StatusOr<promql::QueryResult> EvaluateAroundSwitches(const RangeQuery& query) {
  return EvaluateInHalves(query, {query.steps.start, query.steps.end});
}

}  // namespace millrace::query_cache
