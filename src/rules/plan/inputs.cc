#include "rules/plan/inputs.h"

#include <algorithm>
#include <optional>

#include "model/tenant_label.h"
#include "promql/engine/time_modifiers.h"

namespace millrace::rules {
namespace {

using promql::AtKind;
using promql::Expr;
using promql::ExprKind;

Matcher EqualityMatcher(std::string_view name, std::string_view value) {
  return *Matcher::Create(MatchType::kEqual, name, value);
}

bool IsLiteral(const Expr& expr) {
  return expr.kind != ExprKind::kCall && !expr.is_selector() &&
         std::ranges::all_of(expr.operands, [](const auto& one) { return IsLiteral(*one); });
}

bool UsesQuerySteps(const Expr* duration) {
  return duration != nullptr &&
         (duration->op == promql::Operator::kRange || duration->op == promql::Operator::kStep ||
          std::ranges::any_of(duration->operands,
                              [](const auto& one) { return UsesQuerySteps(one.get()); }));
}

class InputFinder {
 public:
  InputFinder(const Options& options, Inputs& out) : options_(options), out_(out) {}

  // `at` has the times at which `expr` is evaluated for one step.
  void Visit(const Expr& expr, Input at) {
    if (expr.is_selector() || expr.kind == ExprKind::kSubquery) Shift(expr, at);
    if (expr.is_selector()) return AddSelector(expr, std::move(at));
    if (expr.kind == ExprKind::kAggregation) {
      out_.rounds_by_range |= expr.aggregator == promql::Aggregator::kStddev ||
                              expr.aggregator == promql::Aggregator::kStdvar;
      out_.needs_instant_queries |= expr.operands.size() > 1 && !IsLiteral(*expr.operands[1]);
    }
    if (expr.kind == ExprKind::kCall) {
      const std::string_view name = expr.function->name;
      if (name == "info") return VisitInfo(expr, std::move(at));
      out_.needs_instant_queries |=
          name == "start" || name == "end" || name == "range" || name == "step";
    }
    for (const promql::ExprPtr& operand : expr.operands) Visit(*operand, at);
  }

 private:
  // Applies @, the offset and the range.
  void Shift(const Expr& expr, Input& at) {
    for (const promql::QueryDuration* duration : {&expr.range, &expr.step, &expr.offset})
      out_.needs_instant_queries |= UsesQuerySteps(duration->expr.get());
    if (expr.at != AtKind::kNone) {
      at.is_fixed = expr.at == AtKind::kTime;
      out_.needs_instant_queries |= !at.is_fixed;
      const Timestamp time =
          at.is_fixed ? std::clamp(expr.at_time, -promql::kMaxQueryTime, promql::kMaxQueryTime) : 0;
      at.reach = {time, time};
    }
    const int64_t offset_ms = promql::DurationMs(expr.offset, {});
    at.reach = {at.reach.min - offset_ms - promql::DurationMs(expr.range, {}),
                at.reach.max - offset_ms};
  }

  void AddSelector(const Expr& expr, Input at) {
    if (expr.kind == ExprKind::kVectorSelector || expr.anchored || expr.smoothed)
      at.reach.min -= options_.lookback_ms;
    if (expr.smoothed) at.reach.max += options_.lookback_ms;
    at.reach.min = std::min(at.reach.min + 1, at.reach.max);
    at.selector = expr.matchers;
    out_.all.push_back(std::move(at));
  }

  // info() reads target_info, or the metrics that its second argument names, at about the times
  // of its first argument.
  void VisitInfo(const Expr& call, Input at) {
    out_.needs_instant_queries = true;
    const size_t first = out_.all.size();
    Visit(*call.operands[0], at);
    for (size_t i = first; i < out_.all.size(); ++i) {
      if (out_.all[i].is_fixed == at.is_fixed) at.reach.Extend(out_.all[i].reach);
    }
    at.reach.min -= options_.lookback_ms;
    if (call.operands.size() > 1) {
      for (const Matcher& matcher : promql::WithoutParens(*call.operands[1]).matchers) {
        if (matcher.name() == kMetricNameLabel) at.selector.push_back(matcher);
      }
    }
    if (at.selector.empty()) at.selector = {EqualityMatcher(kMetricNameLabel, "target_info")};
    out_.all.push_back(std::move(at));
  }

  const Options& options_;
  Inputs& out_;
};

// All values that `matcher` takes, if they are few.
std::optional<std::span<const std::string>> ListedValues(const Matcher& matcher) {
  if (matcher.type() == MatchType::kEqual) return std::span(&matcher.value(), 1);
  if (matcher.negated() || matcher.matching_values() == nullptr) return std::nullopt;
  return *matcher.matching_values();
}

bool Excludes(const Matcher& a, const Matcher& b) {
  const auto values = ListedValues(a);
  if (values) return std::ranges::none_of(*values, [&](const auto& one) { return b.Matches(one); });
  if (a.negated() || b.negated()) return false;
  const size_t shared = std::min(a.required_prefix().size(), b.required_prefix().size());
  return a.required_prefix().substr(0, shared) != b.required_prefix().substr(0, shared);
}

}  // namespace

TimeRange Input::StepsReading(TimeRange times) const {
  if (times.empty()) return times;
  if (is_fixed) return times.Overlaps(reach) ? TimeRange() : TimeRange::Empty();
  return {SaturatingAdd(times.min, -reach.max), SaturatingAdd(times.max, -reach.min)};
}

Inputs FindInputs(const RuleSpec& rule, std::string_view tenant, const Options& options) {
  Inputs inputs = {.needs_instant_queries = options.parse.features.delayed_name_removal};
  // Such a rule fails before it reads anything.
  if (!promql::CheckDurations(*rule.expr, {}).ok()) return {.needs_instant_queries = true};
  InputFinder(options, inputs).Visit(*rule.expr, {.reach = {0, 0}});
  if (tenant.empty()) return inputs;
  for (Input& input : inputs.all) input.selector.push_back(EqualityMatcher(kTenantLabel, tenant));
  return inputs;
}

Selector OutputSelector(const RuleSpec& rule, std::string_view name, std::string_view tenant) {
  Selector selector = {EqualityMatcher(kMetricNameLabel, name)};
  if (!tenant.empty()) selector.push_back(EqualityMatcher(kTenantLabel, tenant));
  if (rule.is_alert) return selector;
  for (const LabelView& label : rule.labels.view()) {
    if (tenant.empty() || label.name != kTenantLabel)
      selector.push_back(EqualityMatcher(label.name, label.value));
  }
  return selector;
}

bool MayOverlap(std::span<const Matcher> a, std::span<const Matcher> b) {
  for (const Matcher& one : a) {
    for (const Matcher& other : b) {
      if (one.name() == other.name() && (Excludes(one, other) || Excludes(other, one)))
        return false;
    }
  }
  return true;
}

bool Implies(std::span<const Matcher> narrow, std::span<const Matcher> wide) {
  return std::ranges::all_of(wide, [&](const Matcher& needed) {
    return std::ranges::any_of(narrow, [&](const Matcher& given) {
      if (given.name() != needed.name()) return false;
      if (given.type() == needed.type() && given.value() == needed.value()) return true;
      const auto values = ListedValues(given);
      return values &&
             std::ranges::all_of(*values, [&](const auto& one) { return needed.Matches(one); });
    });
  });
}

std::string_view ExactName(std::span<const Matcher> selector) {
  for (const Matcher& matcher : selector) {
    if (matcher.type() == MatchType::kEqual && matcher.name() == kMetricNameLabel)
      return matcher.value();
  }
  return {};
}

}  // namespace millrace::rules
