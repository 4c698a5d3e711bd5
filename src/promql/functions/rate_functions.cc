// rate, increase and delta, and irate and idelta.
//
// The increase in a window is its last value minus its first, plus the value before each counter
// reset. The samples seldom lie at the ends of the range, so the increase is extrapolated to them.
// For example, in the range (0s, 60s]:
//
//   time    10s  25s  40s  55s
//   value    20   30    5   15      a counter reset before 40s
//
// The increase is 15 - 20 + 30 = 25 over 45 seconds. Extrapolating by 10s and 5s multiplies it by
// 60/45, so increase() is 33.3 and rate() is 33.3 / 60. A counter is never extrapolated back past
// the time at which it would have been zero.
//
// RateOfWindow() is the general path. PlainFloatRates() is the fast path for floats without start
// timestamps. It reuses each window's extrapolation factor for all series with the same timestamps.

#include "promql/functions/window_functions.h"

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "promql/engine/column_kernels.h"
#include "promql/functions/extended_ranges.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

bool IsGauge(const HistogramPtr& histogram) { return histogram->reset_hint == ResetHint::kGauge; }

bool StartTimeShowsReset(const SampleWindow& window, size_t i) {
  if (window.start_times.empty()) return false;
  const Timestamp start = window.start_times[i];
  const Timestamp before = window.times[i - 1];
  if (start == kNoStartTime || start >= window.times[i] || start < before) return false;
  // A start timestamp equal to the previous sample's time is a reset only in a series of deltas,
  // where the previous sample has a start timestamp too.
  const Timestamp start_before = window.start_times[i - 1];
  return start > before || (start_before != kNoStartTime && start_before < before);
}

void CheckStartTimes(const SampleWindow& window) {
  for (size_t i = 1; i < window.start_times.size(); ++i) {
    const Timestamp start = window.start_times[i];
    if (start != kNoStartTime && start < window.times[i - 1] &&
        start != window.start_times[i - 1]) {
      return window.series.Annotate(Annotation::kStartTimeOverlap);
    }
  }
}

// In seconds: the time that a window's samples cover, and how far it is extrapolated on each side.
struct Extrapolation {
  double sampled;
  double to_start;
  double to_end;

  double Factor(const WindowCall& call, RateKind kind) const {
    const double factor = sampled == 0 ? 1 : (sampled + to_start + to_end) / sampled;
    return kind == RateKind::kRate ? factor / ToSeconds(call.range_ms) : factor;
  }
};

// The switches between replicas that touch a step's range.
std::span<const storage::ReplicaSwitch> SwitchesAt(const WindowedSeries& series, size_t step) {
  const std::span<const storage::ReplicaSwitch> all = series.samples.switches;
  if (all.empty()) return all;
  const auto first =
      std::ranges::lower_bound(all, series.call.range_start(step), {},
                               [](const storage::ReplicaSwitch& one) { return one.gap.max; });
  return {first,
          std::ranges::upper_bound(first, all.end(), series.call.range_end(step), {},
                                   [](const storage::ReplicaSwitch& one) { return one.gap.min; })};
}

// If a series stops more than 1.1 scrape intervals from an end of the range, it is extrapolated by
// only half an interval, as in Prometheus. A gap where deduplication switches replicas does not
// count as a stop, and is measured against the replicas' own interval.
Extrapolation ExtrapolateTimes(const WindowedSeries& series, size_t step) {
  constexpr double kJitter = 1.1;
  const std::span<const Timestamp> times = series.samples.times;
  const SampleSpan span = series.bounds.spans[step];
  const double sampled = ToSeconds(times[span.end - 1] - times[span.first]);
  const double interval =
      span.size() < 2 ? 0 : sampled / static_cast<double>(series.Count(step) - 1);
  const auto limit = [&](int64_t gap_ms, Timestamp edge) {
    const double gap = ToSeconds(gap_ms);
    if (gap < interval * kJitter) return gap;
    const auto bridges = [&](const storage::ReplicaSwitch& one) {
      return one.gap.Contains(edge) || gap < ToSeconds(one.interval_ms) * kJitter;
    };
    return std::ranges::any_of(SwitchesAt(series, step), bridges) ? gap : interval / 2;
  };
  const Timestamp start = series.call.range_start(step);
  const Timestamp end = series.call.range_end(step);
  return {sampled, limit(times[span.first] - start, start), limit(end - times[span.end - 1], end)};
}

// Whether the counter is known to have started from zero inside the range.
bool StartsInRange(const SampleWindow& window) {
  if (window.start_times.empty()) return false;
  const Timestamp start = window.start_times[0];
  return start != kNoStartTime && start > window.series.call.range_start(window.step) &&
         start < window.times[0];
}

double FactorFor(const SampleWindow& window, RateKind kind, double first, double increase) {
  Extrapolation extrapolation = ExtrapolateTimes(window.series, window.step);
  if (StartsInRange(window)) {
    extrapolation.sampled = ToSeconds(window.times.back() - window.start_times[0]);
    extrapolation.to_start = 0;
  } else if (kind != RateKind::kDelta && increase > 0 && first >= 0) {
    // Extrapolate no further back than the distance to zero, since a counter is never negative.
    extrapolation.to_start =
        std::min(extrapolation.to_start, extrapolation.sampled * (first / increase));
  }
  return extrapolation.Factor(window.series.call, kind);
}

// How far a counter is from zero must not depend on a switch of replicas before the window.
double FirstAsStored(const SampleWindow& window, double first) {
  const std::span<const storage::CounterShift> shifts = window.series.samples.shifts;
  const auto next =
      std::ranges::upper_bound(shifts, window.times.front(), {}, &storage::CounterShift::from);
  return first - (next == shifts.begin() ? 0 : std::prev(next)->amount);
}

double FloatRate(const SampleWindow& window, RateKind kind) {
  const std::span<const double> values = window.values;
  double increase = values.back() - values.front();
  if (kind != RateKind::kDelta) {
    CheckStartTimes(window);
    const size_t first_reset = window.start_times.empty() ? NextReset(values, 1) : 1;
    for (size_t i = first_reset; i < values.size(); ++i) {
      if (values[i] < values[i - 1] || StartTimeShowsReset(window, i)) increase += values[i - 1];
    }
  }
  const double first = FirstAsStored(window, values.front());
  if (StartsInRange(window)) increase += first;
  return increase == 0 ? increase : increase * FactorFor(window, kind, first, increase);
}

std::optional<FloatHistogram> GaugeDelta(const SampleWindow& window) {
  FloatHistogram increase = *window.histograms.back();
  if (!window.series.Report(SubtractHistogram(increase, *window.histograms[0]), "subtraction")) {
    return std::nullopt;
  }
  if (!IsGauge(window.histograms.front()) || !IsGauge(window.histograms.back())) {
    window.series.Annotate(Annotation::kNotGaugeHistogram);
  }
  return increase;
}

std::optional<FloatHistogram> CounterIncrease(const SampleWindow& window) {
  const WindowedSeries& series = window.series;
  if (std::ranges::any_of(window.histograms, IsGauge)) {
    series.Annotate(Annotation::kNotCounterHistogram);
  }
  // After a reset the first sample adds nothing, so its layout must not coarsen the result.
  const size_t first = IsResetAt(window, 1) ? 1 : 0;
  FloatHistogram increase = *window.histograms.back();
  int32_t schema = increase.schema;
  for (const HistogramPtr& histogram : window.histograms.subspan(first)) {
    if (histogram->has_custom_buckets() != increase.has_custom_buckets()) {
      series.Annotate(Annotation::kMixedSchemas);
      return std::nullopt;
    }
    schema = std::min(schema, histogram->schema);
  }
  ReduceSchema(increase, schema);
  const FloatHistogram& base = *window.histograms[first];
  const FloatHistogram nothing = {.schema = base.schema, .custom_bounds = base.custom_bounds};
  series.Report(SubtractHistogram(increase, first == 0 ? base : nothing), "subtraction");
  CheckStartTimes(window);
  for (size_t i = 2; i < window.size(); ++i) {
    if (!IsResetAt(window, i)) continue;
    series.Report(AddHistogram(increase, *window.histograms[i - 1]), "addition");
  }
  return increase;
}

double HistogramRate(const SampleWindow& window, RateKind kind) {
  const FloatHistogram& first = *window.histograms.front();
  std::optional<FloatHistogram> increase = first;
  if (window.size() > 1) {
    increase = kind == RateKind::kDelta ? GaugeDelta(window) : CounterIncrease(window);
    if (!increase) return kAbsent;
    increase->reset_hint = ResetHint::kGauge;
    DropEmptyBuckets(*increase);
    if (StartsInRange(window) &&
        !window.series.Report(AddHistogram(*increase, first), "addition")) {
      return kAbsent;
    }
  }
  MultiplyHistogram(*increase,
                    FactorFor(window, kind, FirstAsStored(window, first.count), increase->count));
  return window.Yield(Share(*std::move(increase)));
}

template <RateKind kKind>
double RateOfWindow(const SampleWindow& window) {
  const bool has_histograms = !window.histograms.empty();
  if (has_histograms && window.has_floats()) {
    return window.SkipWith(Annotation::kMixedFloatsAndHistograms);
  }
  const WindowCall& call = window.series.call;
  if (call.anchored || call.smoothed) return ExtendedRate(window, kKind);
  if (window.size() < 2 && !StartsInRange(window)) return kAbsent;
  return has_histograms ? HistogramRate(window, kKind) : FloatRate(window, kKind);
}

bool HasRateFactors(const WindowedSeries& series) {
  const RateFactors& known = series.bounds.rate_factors;
  const auto same = [](const storage::ReplicaSwitch& a, const storage::ReplicaSwitch& b) {
    return a.gap == b.gap && a.interval_ms == b.interval_ms;
  };
  return !known.factors.empty() &&
         std::ranges::equal(known.switches, series.samples.switches, same) &&
         std::ranges::equal(known.hidden, series.samples.hidden);
}

// What a window's factor depends on, unless replicas switch in it.
struct WindowLayout {
  uint64_t samples = 0;
  int64_t since_first = 0;
  int64_t since_last = 0;

  bool operator==(const WindowLayout&) const = default;
};

struct KnownFactor {
  WindowLayout layout;
  double factor = 0;
  double min_zero_distance = 0;
};

void FillRateFactors(const WindowedSeries& series, RateKind kind) {
  // The margin sends a counter that is within a rounding error of the limit to the general path.
  constexpr double kMargin = 1 + 1e-9;
  RateFactors& out = series.bounds.rate_factors;
  out.hidden.assign(series.samples.hidden.begin(), series.samples.hidden.end());
  out.switches.assign(series.samples.switches.begin(), series.samples.switches.end());
  const size_t steps = series.steps.count;
  out.factors.resize(steps);
  out.min_zero_distances.resize(steps);
  double* const factors = out.factors.data();
  double* const min_zero_distances = out.min_zero_distances.data();
  const Timestamp* const times = series.samples.times.data();
  const SampleSpan* const spans = series.bounds.spans.data();
  const bool is_simple = out.hidden.empty() && out.switches.empty();
  const int64_t step_ms = series.call.windows.ends.step_ms;
  // A factor costs seven divisions. It usually equals that of the previous window or, if that had a
  // scrape that was a little late, that of the one before.
  KnownFactor latest;
  KnownFactor earlier;
  for (size_t step = 0; step < steps;) {
    const SampleSpan span = spans[step];
    if (span.size() < 2) {
      ++step;
      continue;
    }
    Timestamp end = series.call.range_end(step);
    const WindowLayout layout = {series.Count(step), end - times[span.first],
                                 end - times[span.end - 1]};
    const bool has_switch = !out.switches.empty() && !SwitchesAt(series, step).empty();
    if (layout != latest.layout || has_switch) std::swap(latest, earlier);
    if (layout != latest.layout || has_switch) {
      const Extrapolation extrapolation = ExtrapolateTimes(series, step);
      latest = {has_switch ? WindowLayout() : layout, extrapolation.Factor(series.call, kind),
                extrapolation.to_start / extrapolation.sampled * kMargin};
    }
    const double factor = latest.factor;
    const double min_zero_distance = latest.min_zero_distance;
    do {
      factors[step] = factor;
      min_zero_distances[step] = min_zero_distance;
      if (++step == steps) return;
      end += step_ms;
    } while (is_simple && spans[step].size() == span.size() &&
             end - times[spans[step].first] == layout.since_first &&
             end - times[spans[step].end - 1] == layout.since_last);
  }
}

// Computes consecutive steps from `step` on with vector instructions. Stops at a window that does
// not slide by one sample, includes the sample `next_reset`, or starts too close to zero. Returns
// the first step that it did not compute.
size_t SlidingRates(const WindowedSeries& series, size_t step, size_t next_reset) {
  const WindowBounds& bounds = series.bounds;
  const SampleSpan span = bounds.spans[step];
  if (span.size() < 2 || next_reset < span.end) return step;
  const size_t count = std::min(bounds.sliding_end - step, next_reset - span.end + 1);
  const double* const values = series.samples.values.data();
  return step + RatesClampedAtZero(
                    {values + span.first, values + span.end - 1, &bounds.rate_factors.factors[step],
                     &bounds.rate_factors.min_zero_distances[step]},
                    {&series.out.values[step], count});
}

// If a window has no counter reset and starts far enough from zero, its result is one subtraction
// and one multiplication by a cached factor. Other windows go to FloatRate(). Both paths give the
// same bits.
template <RateKind kKind>
absl::Status PlainFloatRates(const WindowedSeries& series) {
  const std::span<const double> values = series.samples.values;
  if (std::isfinite(values[0]) && (series.samples.is_constant || IsConstant(values))) {
    if (const StepRun run = series.bounds.RunWith<2>(); !run.empty()) {
      series.Repeat(0, run);
      return absl::OkStatus();
    }
  }
  if (!HasRateFactors(series)) FillRateFactors(series, kKind);
  const std::span<const SampleSpan> spans = series.bounds.spans;
  const double* const factors = series.bounds.rate_factors.factors.data();
  const double* const min_zero_distances = series.bounds.rate_factors.min_zero_distances.data();
  const size_t sliding_first = series.bounds.sliding_first;
  const size_t sliding_end = series.bounds.sliding_end;
  double* const out = series.out.values.data();
  size_t next_reset = kKind == RateKind::kDelta ? values.size() : NextReset(values, 1);
  for (size_t step = 0; step < spans.size(); ++step) {
    if (kKind != RateKind::kDelta && step >= sliding_first && step < sliding_end) {
      step = SlidingRates(series, step, next_reset);
      if (step == spans.size()) break;
    }
    const SampleSpan span = spans[step];
    if (span.size() < 2) [[unlikely]] {
      out[step] = kAbsent;
      continue;
    }
    const double first = values[span.first];
    const double increase = values[span.end - 1] - first;
    out[step] = increase * factors[step];
    if (kKind == RateKind::kDelta) continue;
    if (next_reset >= span.end && first >= increase * min_zero_distances[step]) [[likely]]
      continue;
    if (next_reset <= span.first) next_reset = NextReset(values, span.first + 1);
    out[step] = FloatRate(WindowAt(series, step), kKind);
    MR_TRY(series.worker.Progress(span.size()));
  }
  return absl::OkStatus();
}

void CheckIsCounter(const WindowedSeries& series) {
  const std::string_view name = series.metric();
  const bool goes_by_type = series.worker.evaluation().features().type_and_unit_labels;
  const std::string_view type = goes_by_type ? LabelValue(series.samples.labels, "__type__") : "";
  const bool is_counter = goes_by_type ? type == "counter" || type == "histogram"
                                       : name.ends_with("_total") || name.ends_with("_sum") ||
                                             name.ends_with("_count") || name.ends_with("_bucket");
  if (is_counter || name.empty() || std::ranges::none_of(series.out.values, IsPresent)) return;
  if (!goes_by_type) return series.Annotate(Annotation::kNotCounterByName);
  series.worker.annotations().Add(Annotation::kNotCounterByType, series.call.position,
                                  Cat(GoQuote(type), ": ", GoQuote(name)));
}

template <RateKind kKind>
absl::Status RatesOfSeries(const WindowedSeries& series) {
  const bool is_plain = series.samples.histograms.empty() && series.samples.start_times.empty() &&
                        series.samples.shifts.empty() && !series.call.anchored &&
                        !series.call.smoothed;
  if (!is_plain) {
    MR_TRY(ForEachWindow(series, RateOfWindow<kKind>));
  } else if (series.steps.count > 1) {
    MR_TRY(PlainFloatRates<kKind>(series));
  } else {
    // A single factor is not worth keeping.
    const bool has_rate = series.bounds.spans[0].size() > 1;
    series.out.values[0] = has_rate ? FloatRate(WindowAt(series, 0), kKind) : kAbsent;
  }
  if (kKind != RateKind::kDelta) CheckIsCounter(series);
  return absl::OkStatus();
}

// The difference of the last two samples.
double LastDifference(const SampleWindow& full, bool is_rate) {
  if (full.size() < 2) return kAbsent;
  const SampleWindow window = full.From(full.size() - 2);
  const double seconds = is_rate ? ToSeconds(window.times[1] - window.times[0]) : 1;
  const bool was_reset = is_rate && IsResetAt(window, 1);
  if (window.histograms.empty()) {
    return (was_reset ? window.values[1] : window.values[1] - window.values[0]) / seconds;
  }
  if (window.has_floats()) return window.SkipWith(Annotation::kMixedFloatsAndHistograms);
  if (std::ranges::count_if(window.histograms, IsGauge) != (is_rate ? 0 : 2)) {
    window.series.Annotate(is_rate ? Annotation::kNotCounterHistogram
                                   : Annotation::kNotGaugeHistogram);
  }
  FloatHistogram result = *window.histograms[1];
  if (!was_reset &&
      !window.series.Report(SubtractHistogram(result, *window.histograms[0]), "subtraction")) {
    return kAbsent;
  }
  result.reset_hint = ResetHint::kGauge;
  DropEmptyBuckets(result);
  DivideHistogram(result, seconds);
  return window.Yield(Share(std::move(result)));
}

}  // namespace

absl::Status Delta(const WindowedSeries& series) { return RatesOfSeries<RateKind::kDelta>(series); }

absl::Status Increase(const WindowedSeries& series) {
  return RatesOfSeries<RateKind::kIncrease>(series);
}

absl::Status Rate(const WindowedSeries& series) { return RatesOfSeries<RateKind::kRate>(series); }

double InstantDelta(const SampleWindow& window) { return LastDifference(window, false); }
double InstantRate(const SampleWindow& window) { return LastDifference(window, true); }

bool IsResetAt(const SampleWindow& window, size_t i) {
  if (StartTimeShowsReset(window, i)) return true;
  const FloatHistogram* before = window.histogram(i - 1);
  const FloatHistogram* now = window.histogram(i);
  if (before == nullptr && now == nullptr) return window.values[i] < window.values[i - 1];
  return before == nullptr || now == nullptr || IsHistogramReset(*before, *now);
}

}  // namespace millrace::promql
