#include "promql/functions/window_functions.h"

#include <algorithm>

#include <absl/strings/str_format.h>

#include "base/text.h"
#include "promql/engine/column_kernels.h"
#include "promql/functions/extended_ranges.h"

namespace millrace::promql {
namespace {

// Calls result(span) for each window with a sample, of the steps from `first` to before `end`.
template <typename Result>
void FillFromSpans(const WindowedSeries& series, size_t first, size_t end, Result result) {
  const SampleSpan* const spans = series.bounds.spans.data();
  double* const out = series.out.values.data();
  for (size_t step = first; step < end; ++step) {
    out[step] = spans[step].size() == 0 ? kAbsent : result(spans[step]);
  }
}

template <typename Result>
absl::Status FromSpans(const WindowedSeries& series, Result result) {
  FillFromSpans(series, 0, series.bounds.spans.size(), result);
  return absl::OkStatus();
}

// Outputs one sample of each window. `pick` returns its index: the first or the last.
template <typename Pick>
absl::Status PickSamples(const WindowedSeries& series, Pick pick) {
  const SeriesSamples& samples = series.samples;
  if (const StepRun run = samples.is_constant ? series.bounds.RunWith<1>() : StepRun();
      !run.empty()) {
    series.Repeat(samples.values[0], run);
    return absl::OkStatus();
  }
  if (!samples.histograms.empty()) {
    for (size_t step = 0; step < series.steps.count; ++step) {
      const SampleSpan span = series.bounds.spans[step];
      if (span.size() != 0) series.out.SetHistogram(step, samples.histograms[pick(span)]);
    }
  }
  const double* const values = samples.values.data();
  const auto picked = [=](SampleSpan span) { return values[pick(span)]; };
  const WindowBounds& bounds = series.bounds;
  FillFromSpans(series, 0, bounds.sliding_first, picked);
  if (bounds.sliding_first != bounds.sliding_end) {
    std::copy_n(values + pick(bounds.spans[bounds.sliding_first]),
                bounds.sliding_end - bounds.sliding_first,
                &series.out.values[bounds.sliding_first]);
  }
  FillFromSpans(series, bounds.sliding_end, bounds.spans.size(), picked);
  return absl::OkStatus();
}

absl::Status FirstSamples(const WindowedSeries& series) {
  return PickSamples(series, [](SampleSpan span) { return span.first; });
}

absl::Status LastTimesOf(const WindowedSeries& series, std::span<const Timestamp> times) {
  const SeriesSamples& samples = series.samples;
  return FromSpans(series, [&](SampleSpan span) {
    const size_t i = span.end - 1;
    const bool is_stale =
        !IsPresent(samples.values[i]) && (samples.histograms.empty() || !samples.histograms[i]);
    return is_stale ? kAbsent : ToSeconds(times.empty() ? kNoStartTime : times[i]);
  });
}

absl::Status FirstTimes(const WindowedSeries& series) {
  return FromSpans(series,
                   [&](SampleSpan span) { return ToSeconds(series.samples.times[span.first]); });
}

absl::Status WindowSizes(const WindowedSeries& series) {
  return FromSpans(series, [&](SampleSpan span) {
    return static_cast<double>(series.samples.Count(span.first, span.end));
  });
}

absl::Status WindowPresence(const WindowedSeries& series) {
  return FromSpans(series, [](SampleSpan) { return 1.0; });
}

// Runs a float-only kernel on a window, leaving out any histograms.
template <WindowKernel kKernel>
double OnFloats(const SampleWindow& window) {
  if (window.histograms.empty()) return kKernel(window);
  std::vector<Timestamp> times;
  std::vector<double> values;
  for (size_t i = 0; i < window.size(); ++i) {
    if (window.histograms[i] != nullptr) continue;
    times.push_back(window.times[i]);
    values.push_back(window.values[i]);
  }
  if (times.empty()) return kAbsent;
  window.series.Annotate(Annotation::kIgnoredInMixedRange);
  return kKernel({window.series, window.step, times, values});
}

template <WindowKernel kKernel>
constexpr SeriesKernel kEachWindowOfFloats = EachWindow<OnFloats<kKernel>>;

template <bool kIsMax>
double BetterOf(double earlier, double later) {
  return Outranks<kIsMax>(later, earlier) ? later : earlier;
}

template <bool kIsMax>
double Extreme(const SampleWindow& window) {
  double best = window.values[0];
  for (const double value : window.values) best = BetterOf<kIsMax>(best, value);
  return best;
}

// max_over_time and min_over_time, in constant time per sample however much the windows overlap.
// Each window is divided at `split`. `best_from[i]` is the extreme from sample i up to the split,
// and `best_after` is the running extreme after it. Both are rebuilt when a window starts past the
// split.
template <typename Better>
absl::Status SlidingBest(const WindowedSeries& series, Better better_of) {
  const double* const values = series.samples.values.data();
  series.scratch.resize(series.samples.values.size());
  double* const best_from = series.scratch.data();
  uint32_t split = 0;
  uint32_t seen = 0;
  double best_after = kNotANumber;
  double* out = series.out.values.data();
  for (const SampleSpan span : series.bounds.spans) {
    if (span.size() == 0) {
      *out++ = kAbsent;
      continue;
    }
    if (span.first >= split) {
      split = seen = span.end;
      double best = best_after = values[split - 1];
      for (uint32_t i = split; i-- > span.first;) best_from[i] = best = better_of(values[i], best);
    }
    // A window mostly gains one sample, and taking its last again does no harm.
    if (span.end - seen > 1) [[unlikely]] {
      for (; seen + 1 < span.end; ++seen) best_after = better_of(best_after, values[seen]);
    }
    seen = span.end;
    best_after = better_of(best_after, values[seen - 1]);
    *out++ = better_of(best_from[span.first], best_after);
  }
  return absl::OkStatus();
}

template <bool kIsMax>
absl::Status SlidingExtreme(const WindowedSeries& series) {
  if (!series.samples.histograms.empty()) return kEachWindowOfFloats<Extreme<kIsMax>>(series);
  if (HasNan(series.samples.values))
    return SlidingBest(series, [](double a, double b) { return BetterOf<kIsMax>(a, b); });
  // One instruction, and no branch.
  return SlidingBest(series, [](double earlier, double later) {
    return (kIsMax ? later > earlier : later < earlier) ? later : earlier;
  });
}

// Of equal values, the latest counts.
template <bool kIsMax>
double TimeOfExtreme(const SampleWindow& window) {
  size_t best = 0;
  for (size_t i = 1; i < window.size(); ++i) {
    const double value = window.values[i];
    if (value == window.values[best] || Outranks<kIsMax>(value, window.values[best])) best = i;
  }
  return ToSeconds(window.times[best]);
}

double SumHistograms(const SampleWindow& window, bool is_mean) {
  if (window.has_floats()) return window.SkipWith(Annotation::kMixedFloatsAndHistograms);
  HistogramSum sum(is_mean);
  for (const HistogramPtr& histogram : window.histograms) sum.Add(*histogram);
  if (!window.series.Report(sum.outcome(), "aggregation")) return kAbsent;
  if (sum.outcome().resets_conflict) {
    window.series.worker.annotations().Add(Annotation::kConflictingResets,
                                           window.series.call.position, "aggregation");
  }
  return window.Yield(Share(sum.Result()));
}

CompensatedSum ScaledSum(std::span<const double> values, double scale) {
  CompensatedSum sum;
  for (const double value : values) sum.Add(value * scale);
  return sum;
}

double SumOfWindow(const SampleWindow& window) {
  if (!window.histograms.empty()) return SumHistograms(window, false);
  return ScaledSum(window.values, 1).total();
}

double MeanOfWindow(const SampleWindow& window) {
  if (!window.histograms.empty()) return SumHistograms(window, true);
  const auto count = static_cast<double>(window.series.Count(window.step));
  CompensatedSum sum = ScaledSum(window.values, 1);
  // A long window's last digit must not depend on whether summaries served.
  if (window.series.call.range_ms >= storage::kShortestFoldMs) sum.Normalize();
  if (std::isfinite(sum.sum)) return CompensatedMean(sum.sum, sum.error, count);
  sum = ScaledSum(window.values, kHugeScale);
  return CompensatedMean(sum.sum, sum.error, count) / kHugeScale;
}

// Welford's method, with compensated sums.
double Variance(const SampleWindow& window) {
  CompensatedSum mean;
  CompensatedSum squares;
  double count = 0;
  for (const double value : window.values) {
    const double distance = value - mean.total();
    mean.Add(distance / ++count);
    squares.Add(distance * (value - mean.total()));
  }
  return squares.total() / count;
}

double StandardDeviation(const SampleWindow& window) { return std::sqrt(Variance(window)); }

std::span<double> CopyOfValues(const SampleWindow& window) {
  Buffer<double>& copy = window.series.scratch;
  copy.clear();
  copy.append(window.values);
  return copy;
}

double QuantileOfWindow(const SampleWindow& window) {
  const double quantile = window.parameter(0);
  window.series.worker.annotations().CheckQuantile(quantile, window.series.call.position);
  return QuantileOf(quantile, CopyOfValues(window));
}

double MedianDeviation(const SampleWindow& window) {
  const std::span<double> values = CopyOfValues(window);
  if (std::ranges::any_of(values, [](double v) { return std::isnan(v); })) return kNotANumber;
  const double median = QuantileOf(0.5, values);
  for (double& value : values) value = std::abs(value - median);
  return QuantileOf(0.5, values);
}

struct FittedLine {
  double slope;      // Per second.
  double intercept;  // At the origin.
};

FittedLine LeastSquares(const SampleWindow& window, Timestamp origin) {
  const double first = window.values[0];
  if (std::ranges::all_of(window.values, [first](double value) { return value == first; })) {
    return std::isinf(first) ? FittedLine{kNotANumber, kNotANumber} : FittedLine{0, first};
  }
  CompensatedSum x, y, xy, xx;
  for (size_t i = 0; i < window.size(); ++i) {
    const double seconds = ToSeconds(window.times[i] - origin);
    x.Add(seconds);
    y.Add(window.values[i]);
    xy.Add(seconds * window.values[i]);
    xx.Add(seconds * seconds);
  }
  const double count = window.size();
  const double slope =
      (xy.total() - x.total() * y.total() / count) / (xx.total() - x.total() * x.total() / count);
  return {slope, y.total() / count - slope * x.total() / count};
}

double Derivative(const SampleWindow& window) {
  return window.size() < 2 ? kAbsent : LeastSquares(window, window.times[0]).slope;
}

double Prediction(const SampleWindow& window) {
  if (window.size() < 2) return kAbsent;
  const FittedLine line = LeastSquares(window, window.series.steps.at(window.step));
  return line.slope * window.parameter(0) + line.intercept;
}

// Holt's linear method.
double SmoothedLevel(const SampleWindow& window) {
  if (window.size() < 2) return kAbsent;
  const double smoothing = window.parameter(0);
  const double trending = window.parameter(1);
  double level = window.values[0];
  double trend = window.values[1] - window.values[0];
  for (const double value : window.values.subspan(1)) {
    const double next = smoothing * value + (1 - smoothing) * (level + trend);
    trend = trending * (next - level) + (1 - trending) * trend;
    level = next;
  }
  return level;
}

absl::Status DoubleExponentialSmoothing(const WindowedSeries& series) {
  for (size_t step = 0; step < series.steps.count; ++step) {
    for (size_t i = 0; i < 2 && series.bounds.spans[step].size() != 0; ++i) {
      const double factor = series.call.parameter(i, step);
      if (!(factor <= 0 || factor >= 1)) continue;
      return ExecutionError(Cat(i == 0 ? "invalid smoothing factor. Expected: 0 < sf < 1"
                                       : "invalid trend factor. Expected: 0 < tf < 1",
                                absl::StrFormat(", got: %f", factor)));
    }
  }
  return kEachWindowOfFloats<SmoothedLevel>(series);
}

bool IsChange(const SampleWindow& window, size_t i) {
  const FloatHistogram* before = window.histogram(i - 1);
  const FloatHistogram* now = window.histogram(i);
  if (before != nullptr || now != nullptr) return !before || !now || !SameHistogram(*before, *now);
  const double a = window.values[i - 1];
  const double b = window.values[i];
  return a != b && !(std::isnan(a) && std::isnan(b));
}

template <bool (*kIsEvent)(const SampleWindow&, size_t)>
double CountEvents(const SampleWindow& full) {
  const std::optional<SampleWindow> window = full.series.call.anchored ? Anchored(full) : full;
  if (!window) return kAbsent;
  size_t count = 0;
  for (size_t i = 1; i < window->size(); ++i) count += kIsEvent(*window, i);
  return count;
}

using storage::FoldKind;

constexpr WindowFunction kWindowFunctions[] = {
    {"avg_over_time", EachWindow<MeanOfWindow>, FoldKind::kSum},
    {"changes", EachWindow<CountEvents<IsChange>>, FoldKind::kConstant},
    {"count_over_time", WindowSizes, FoldKind::kEnds},
    {"delta", Delta, FoldKind::kEnds},
    {"deriv", kEachWindowOfFloats<Derivative>},
    {"double_exponential_smoothing", DoubleExponentialSmoothing},
    {.name = "first_over_time",
     .kernel = FirstSamples,
     .fold = FoldKind::kEnds,
     .keeps_name = true},
    {"idelta", EachWindow<InstantDelta>},
    {.name = "increase", .kernel = Increase, .fold = FoldKind::kCounter, .reads_start_times = true},
    {.name = "irate", .kernel = EachWindow<InstantRate>, .reads_start_times = true},
    {.name = "last_over_time", .kernel = LastSamples, .fold = FoldKind::kLast, .keeps_name = true},
    {"mad_over_time", kEachWindowOfFloats<MedianDeviation>},
    {"max_over_time", SlidingExtreme<true>, FoldKind::kMax},
    {"min_over_time", SlidingExtreme<false>, FoldKind::kMin},
    {"predict_linear", kEachWindowOfFloats<Prediction>},
    {"present_over_time", WindowPresence, FoldKind::kLast},
    {"quantile_over_time", kEachWindowOfFloats<QuantileOfWindow>},
    {.name = "rate", .kernel = Rate, .fold = FoldKind::kCounter, .reads_start_times = true},
    {.name = "resets",
     .kernel = EachWindow<CountEvents<IsResetAt>>,
     .fold = FoldKind::kCounter,
     .reads_start_times = true},
    {"stddev_over_time", kEachWindowOfFloats<StandardDeviation>},
    {"stdvar_over_time", kEachWindowOfFloats<Variance>},
    {"sum_over_time", EachWindow<SumOfWindow>, FoldKind::kSum},
    {"ts_of_first_over_time", FirstTimes, FoldKind::kEnds},
    {"ts_of_last_over_time", LastTimes, FoldKind::kLast},
    {"ts_of_max_over_time", kEachWindowOfFloats<TimeOfExtreme<true>>},
    {"ts_of_min_over_time", kEachWindowOfFloats<TimeOfExtreme<false>>},
};

}  // namespace

const WindowFunction& WindowFunctionNamed(std::string_view name) {
  const auto* found = std::ranges::find(kWindowFunctions, name, &WindowFunction::name);
  MR_CHECK(found != std::end(kWindowFunctions));
  return *found;
}

absl::Status LastSamples(const WindowedSeries& series) {
  return PickSamples(series, [](SampleSpan span) { return span.end - 1; });
}

absl::Status LastTimes(const WindowedSeries& series) {
  return LastTimesOf(series, series.samples.times);
}

absl::Status LastStartTimes(const WindowedSeries& series) {
  return LastTimesOf(series, series.samples.start_times);
}

}  // namespace millrace::promql
