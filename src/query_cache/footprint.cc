#include "query_cache/footprint.h"

#include <algorithm>

#include "promql/engine/time_modifiers.h"
#include "promql/functions/instant_functions.h"

namespace millrace::query_cache {
namespace {

using promql::AtKind;
using promql::Expr;
using promql::ExprKind;

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool IsConstant(const Expr& expr) {
  return expr.kind != ExprKind::kCall && !expr.is_selector() &&
         std::ranges::all_of(expr.operands, [](const auto& one) { return IsConstant(*one); });
}

bool UsesQueryRange(const Expr* duration) {
  if (duration == nullptr) return false;
  return duration->op == promql::Operator::kRange ||
         std::ranges::any_of(duration->operands,
                             [](const auto& one) { return UsesQueryRange(one.get()); });
}

// What encloses a part of the query.
struct Surroundings {
  TimeRange times = {0, 0};  // At which it is evaluated for one step of the query.
  bool is_fixed = false;
  int64_t step_ms = 0;
  bool in_subquery = false;
  // Under histogram_count() and the like, a histogram's reset hint comes from the one that was read
  // before it, which may lie outside the window.
  bool has_unstable_hints = false;
  bool ignores_first_hint = false;  // The function that takes this part directly does.
};

// Each function returns false if the query cannot be cached.
class FootprintFinder {
 public:
  FootprintFinder(promql::QuerySteps steps, const promql::QueryOptions& options, Footprint& out)
      : steps_(steps), options_(options), out_(out) {}

  bool Visit(const Expr& expr, Surroundings around) {
    if (expr.is_selector()) return Shift(expr, around) && AddSelector(expr, around);
    if (expr.kind != ExprKind::kParen) around.ignores_first_hint = false;
    if (expr.kind == ExprKind::kSubquery && !EnterSubquery(expr, around)) return false;
    if (expr.kind == ExprKind::kCall && !EnterCall(expr.function->name, around)) return false;
    if (expr.kind == ExprKind::kAggregation && !IsStepwise(expr)) return false;
    return std::ranges::all_of(expr.operands, [&](const auto& one) { return Visit(*one, around); });
  }

 private:
  // The last bits of a variance follow the morsels. A parameter is checked over all steps at once.
  static bool IsStepwise(const Expr& aggregation) {
    return aggregation.aggregator != promql::Aggregator::kStddev &&
           aggregation.aggregator != promql::Aggregator::kStdvar &&
           (aggregation.operands.size() < 2 || IsConstant(*aggregation.operands[1]));
  }

  bool EnterCall(std::string_view name, Surroundings& around) {
    out_.reads_counters |= IsOneOf(name, {"rate", "increase", "irate", "resets"});
    const bool uses_totals = promql::UsesOnlyTotals(name);
    around.has_unstable_hints |= uses_totals;
    around.ignores_first_hint =
        uses_totals || (IsOneOf(name, {"rate", "increase", "irate", "delta", "idelta"}) &&
                        !options_.features.start_timestamps);
    // A sort warns only if it has several steps, which in a subquery depends on the range.
    if (name.starts_with("sort")) return !around.in_subquery;
    return !IsOneOf(name, {"start", "end", "range", "step", "info"});
  }

  // Applies @ and the offset.
  bool Shift(const Expr& expr, Surroundings& around) const {
    if (expr.at == AtKind::kStart || expr.at == AtKind::kEnd) return false;
    for (const promql::QueryDuration* duration : {&expr.range, &expr.step, &expr.offset}) {
      if (UsesQueryRange(duration->expr.get())) return false;
    }
    if (expr.at == AtKind::kTime) {
      const Timestamp at = std::clamp(expr.at_time, -promql::kMaxQueryTime, promql::kMaxQueryTime);
      around.times = {at, at};
      around.is_fixed = true;
    }
    const int64_t offset_ms = promql::DurationMs(expr.offset, steps_);
    around.times = {around.times.min - offset_ms, around.times.max - offset_ms};
    return true;
  }

  bool EnterSubquery(const Expr& expr, Surroundings& around) {
    if (!Shift(expr, around)) return false;
    const int64_t range_ms = promql::DurationMs(expr.range, steps_);
    out_.has_sparse_subquery |= expr.at == AtKind::kNone && range_ms < around.step_ms;
    around.times.min -= std::max<int64_t>(range_ms - 1, 0);
    around.step_ms = promql::DurationMs(expr.step, steps_);
    if (around.step_ms == 0) around.step_ms = std::max<int64_t>(options_.subquery_step_ms, 1);
    out_.has_sparse_subquery |= range_ms < around.step_ms;
    around.in_subquery = true;
    around.has_unstable_hints = false;
    // The limit on a subquery's steps must hold for the whole range, not only for a part.
    const int64_t span_ms = steps_.end - steps_.start + (around.times.max - around.times.min);
    return static_cast<uint64_t>(span_ms / around.step_ms) <
           std::min<uint64_t>(options_.max_samples, UINT32_MAX);
  }

  // As promql::WindowsOf().
  bool AddSelector(const Expr& expr, const Surroundings& around) {
    const int64_t lookback_ms = std::clamp<int64_t>(options_.lookback_ms, 1, promql::kMaxQueryTime);
    const bool looks_back =
        expr.kind == ExprKind::kVectorSelector || expr.anchored || expr.smoothed;
    const int64_t before = promql::DurationMs(expr.range, steps_) + (looks_back ? lookback_ms : 0);
    const int64_t after = expr.smoothed ? lookback_ms : 0;
    out_.selectors.push_back({&expr.matchers,
                              {around.times.min - before + 1, around.times.max + after},
                              around.is_fixed});
    return !around.has_unstable_hints || around.ignores_first_hint;
  }

  const promql::QuerySteps steps_;
  const promql::QueryOptions& options_;
  Footprint& out_;
};

}  // namespace

std::optional<Footprint> FindFootprint(const Expr& expr, promql::QuerySteps steps,
                                       const promql::QueryOptions& options) {
  // With delayed name removal, a series at any step decides whether its group keeps its name.
  if (options.features.delayed_name_removal || steps.start < -promql::kMaxQueryTime ||
      steps.end > promql::kMaxQueryTime || !promql::CheckDurations(expr, steps).ok()) {
    return std::nullopt;
  }
  // One step is evaluated like an instant query.
  if (steps.step_ms <= 0 || steps.end < steps.start || steps.end - steps.start < steps.step_ms ||
      static_cast<uint64_t>((steps.end - steps.start) / steps.step_ms) >= options.max_samples) {
    return std::nullopt;
  }
  Footprint footprint;
  if (!FootprintFinder(steps, options, footprint).Visit(expr, {.step_ms = steps.step_ms}) ||
      footprint.selectors.empty()) {
    return std::nullopt;
  }
  return footprint;
}

}  // namespace millrace::query_cache
