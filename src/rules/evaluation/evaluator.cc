#include "rules/evaluation/evaluator.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "base/text.h"
#include "model/tenant_label.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::rules {
namespace {

absl::Status SameLabelsError(std::string_view kind) {
  return absl::FailedPreconditionError(
      Cat("vector contains metrics with the same labelset after applying ", kind, " labels"));
}

absl::Status TakeSamples(promql::ResultSeries& from, Output& to) {
  if (from.histograms.empty()) {
    to.times = std::move(from.times);
    to.values.resize(from.values.size());
    std::ranges::transform(from.values, to.values.begin(), ToBits);
    return absl::OkStatus();
  }
  size_t next = 0;
  const auto take_floats_before = [&](Timestamp end) {
    for (; next < from.times.size() && from.times[next] < end; ++next)
      to.Add(from.times[next], ToBits(from.values[next]));
  };
  for (size_t i = 0; i < from.histograms.size(); ++i) {
    take_floats_before(from.histogram_times[i]);
    Histogram histogram = promql::ToStoredHistogram(from.histograms[i]);
    MR_TRY(Annotate(NormalizeHistogram(histogram), FormatLabels(to.labels.view())));
    to.Add(from.histogram_times[i], 0, &histogram);
  }
  take_floats_before(kMaxTime);
  return absl::OkStatus();
}

absl::Status CheckLimit(const Outputs& outputs, uint64_t limit) {
  if (limit == 0 || outputs.size() <= limit) return absl::OkStatus();
  absl::flat_hash_map<Timestamp, uint64_t> counts;
  uint64_t most = 0;
  for (const Output& output : outputs) {
    for (const Timestamp time : output.times) most = std::max(most, ++counts[time]);
  }
  if (most <= limit) return absl::OkStatus();
  return absl::OutOfRangeError(Cat("exceeded limit of ", limit, " with ", most, " series"));
}

// Gives `context` the series' sample at `step`. False if it has none.
bool ShowSampleAt(const promql::ResultSeries& series, Timestamp step,
                  gotemplate::Context& context) {
  const auto index_in = [step](const std::vector<Timestamp>& times) {
    const auto found = std::ranges::lower_bound(times, step);
    return found != times.end() && *found == step ? found - times.begin() : -1;
  };
  const ptrdiff_t value = index_in(series.times);
  const ptrdiff_t histogram = index_in(series.histogram_times);
  context.labels = series.labels.view();
  context.value = value < 0 ? 0 : series.values[value];
  context.histogram = histogram < 0 ? nullptr : &series.histograms[histogram];
  return value >= 0 || histogram >= 0;
}

}  // namespace

absl::StatusOr<Answer> Evaluator::Query(std::string_view text, const promql::Expr& expr,
                                        const storage::Queryable& stored, promql::QuerySteps steps,
                                        const storage::ReadContext& context,
                                        const Rule* remembering, const db::ReadMark* mark) const {
  if (expr.type != promql::ValueType::kVector && expr.type != promql::ValueType::kScalar)
    return absl::InvalidArgumentError("rule result is not a vector or scalar");
  storage::JoinReport join;
  storage::DeltaReport deltas;
  const std::unique_ptr<storage::Queryable> joined = replicas_.Join(stored, &join);
  const storage::DeltaTotals totals(*joined, &deltas);
  const storage::Queryable* source = &totals;
  std::unique_ptr<storage::Queryable> kept;
  if (remembering != nullptr) {
    kept = remembering->state->windows.Over(
        totals, {remembering->spec.expr, steps.step_ms, *mark, &kept_windows_, join, deltas});
    source = kept.get();
  }
  promql::QueryProgress progress;
  promql::RangeDependence dependence;
  const bool is_range = steps.start < steps.end;
  const promql::QueryOptions options = {.features = options_.parse.features,
                                        .lookback_ms = options_.lookback_ms,
                                        .subquery_step_ms = options_.subquery_step_ms,
                                        .max_samples = options_.max_samples,
                                        .context = context,
                                        .progress = &progress,
                                        .dependence = is_range ? &dependence : nullptr};
  MR_ASSIGN(promql::QueryResult result,
            is_range ? promql::EvaluateRange(*source, text, expr, steps, options)
                     : promql::EvaluateInstant(*source, text, expr, steps.start, options));
  // A subquery hands on counters that a switch of replicas has shifted, so later steps would differ
  // from live evaluation by more than their last bits. InPieces() halves the range on this error.
  if (is_range && join.depends_on_range && promql::ReadsCountersOfSubquery(expr))
    return absl::FailedPreconditionError("a switch of replicas shifts the counters of a subquery");
  const bool depends = dependence.in_values || join.depends_on_range || deltas.depends_on_range;
  return Answer{std::move(result), progress.samples() + progress.summarized(), is_range && depends,
                join.has_joined || deltas.has_totals};
}

absl::StatusOr<Answer> Evaluator::Ask(const Rule& rule, const storage::Queryable& stored,
                                      TimeRange steps, const storage::ReadContext& context,
                                      const db::ReadMark* mark) const {
  const auto is_long = [](const Input& one) {
    return one.reach.max - one.reach.min >= kShortestKeptWindowMs - 1;
  };
  const bool remembers = mark != nullptr && std::ranges::any_of(rule.inputs.all, is_long);
  MR_ASSIGN(Answer answer, Query(rule.spec.text, *rule.spec.expr, stored,
                                 {steps.min, steps.max, rule.group.grid.interval_ms}, context,
                                 remembers ? &rule : nullptr, mark));
  answer.depends_on_range |= rule.inputs.rounds_by_range && steps.min < steps.max;
  return answer;
}

absl::StatusOr<Outputs> Evaluator::Record(const Rule& rule, Answer& answer) {
  const std::string& tenant = rule.group.spec.tenant;
  Outputs outputs;
  outputs.reserve(answer.result.series.size());
  absl::flat_hash_set<uint64_t> seen;
  seen.reserve(answer.result.series.size());
  std::vector<LabelView> labels;
  for (promql::ResultSeries& series : answer.result.series) {
    if (series.times.empty() && series.histograms.empty()) continue;
    labels.assign(series.labels.view().begin(), series.labels.view().end());
    SetLabel({kMetricNameLabel, rule.spec.name}, labels);
    for (const LabelView& label : rule.spec.labels.view()) SetLabel(label, labels);
    if (!tenant.empty()) SetLabel({kTenantLabel, tenant}, labels);
    Output& output = outputs.emplace_back(Output::Of(labels));
    if (!seen.insert(output.hash).second) return SameLabelsError("rule");
    MR_TRY(TakeSamples(series, output));
  }
  answer.result.series.clear();
  MR_TRY(CheckLimit(outputs, rule.group.spec.limit));
  return outputs;
}

absl::StatusOr<std::vector<gotemplate::Sample>> Evaluator::QueryForTemplate(
    std::string_view text, const storage::Queryable& stored, Timestamp time,
    const storage::ReadContext& context) const {
  MR_ASSIGN(const promql::ExprPtr expr, promql::ParseQuery(text, options_.parse));
  MR_ASSIGN(Answer answer, Query(text, *expr, stored, {time, time}, context));
  std::vector<gotemplate::Sample> samples;
  for (promql::ResultSeries& series : answer.result.series) {
    gotemplate::Sample& sample = samples.emplace_back();
    sample.labels = std::move(series.labels);
    if (!series.values.empty()) sample.value = series.values[0];
    if (!series.histograms.empty())
      sample.histogram = std::make_shared<promql::FloatHistogram>(std::move(series.histograms[0]));
  }
  return samples;
}

absl::StatusOr<std::vector<Alert>> Evaluator::FindAlerts(
    const Rule& rule, const Globals& globals, const Answer& answer, Timestamp step,
    const storage::Queryable& stored, const storage::ReadContext& context) const {
  const RuleSpec& spec = rule.spec;
  const std::string& tenant = rule.group.spec.tenant;
  gotemplate::Context shown = {.external_labels = globals.external_labels.view(),
                               .external_url = options_.external_url,
                               .time_ms = step + rule.group.spec.offset_ms};
  // At the step, so that a template sees the data that its alert did.
  shown.query = [&](std::string_view text) {
    return QueryForTemplate(text, stored, step, context);
  };
  std::vector<Alert> alerts;
  absl::flat_hash_set<uint64_t> seen;
  MemoryReservation memory(context.memory);
  std::vector<std::string> texts;
  std::vector<LabelView> labels;
  const auto expand = [&](const std::vector<gotemplate::Template>& templates) -> absl::Status {
    texts.clear();
    size_t bytes = sizeof(Alert);
    for (const gotemplate::Template& one : templates) {
      bytes += texts.emplace_back(one.ExpandOrExplain(shown)).size();
      // A template hides the error of a query, but one that was cut short must not name an alert.
      MR_TRY(context.Check());
    }
    return memory.Grow(bytes);
  };
  for (const promql::ResultSeries& series : answer.result.series) {
    if (!ShowSampleAt(series, step, shown)) continue;
    Alert& alert = alerts.emplace_back();
    alert.value = shown.value;

    MR_TRY(expand(spec.label_templates));
    labels.assign(shown.labels.begin(), shown.labels.end());
    SetLabel({kMetricNameLabel, ""}, labels);
    for (size_t i = 0; i < texts.size(); ++i)
      SetLabel({spec.labels.view()[i].name, texts[i]}, labels);
    SetLabel({"alertname", spec.name}, labels);
    if (!tenant.empty()) SetLabel({kTenantLabel, tenant}, labels);
    if (!seen.insert(HashLabels(labels)).second) return SameLabelsError("alert");
    alert.labels.Assign(labels);

    MR_TRY(expand(spec.annotation_templates));
    labels.clear();
    for (size_t i = 0; i < texts.size(); ++i)
      labels.push_back({spec.annotations.view()[i].name, texts[i]});
    alert.annotations.Assign(labels);
  }
  return alerts;
}

bool IsRulesFault(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsOutOfRange(status) ||
         absl::IsInvalidArgument(status);
}

absl::Status InPieces(const Rule& rule, TimeRange steps,
                      absl::FunctionRef<absl::Status(TimeRange)> attempt,
                      absl::FunctionRef<void(Timestamp, const absl::Status&)> fail) {
  const bool is_single = steps.min == steps.max;
  if (is_single || !rule.inputs.needs_instant_queries) {
    absl::Status status = attempt(steps);
    if (!IsRulesFault(status)) return status;
    if (is_single) {
      fail(steps.min, status);
      return absl::OkStatus();
    }
  }
  const Grid& grid = rule.group.grid;
  const Timestamp middle = grid.LastUpTo(steps.min + (steps.max - steps.min) / 2);
  MR_TRY(InPieces(rule, {steps.min, middle}, attempt, fail));
  return InPieces(rule, {middle + grid.interval_ms, steps.max}, attempt, fail);
}

}  // namespace millrace::rules
