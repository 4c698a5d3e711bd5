#include "promql/functions/extended_ranges.h"

#include <algorithm>

namespace millrace::promql {
namespace {

// From the last sample at or before `start` to the first at or after `end`, as far as there are
// any. Empty if no sample is after `start`.
SampleSpan Enclosing(std::span<const Timestamp> times, Timestamp start, Timestamp end) {
  const size_t after_start = std::ranges::upper_bound(times, start) - times.begin();
  if (after_start == times.size()) return {0, 0};
  const size_t at_end = std::ranges::lower_bound(times, end) - times.begin();
  return {static_cast<uint32_t>(std::max<size_t>(after_start, 1) - 1),
          static_cast<uint32_t>(std::min(at_end + 1, times.size()))};
}

// Whether `time` lies strictly between the first and last of `times`; if so, `i` is the one after.
bool LiesBetween(std::span<const Timestamp> times, Timestamp time, size_t& i) {
  i = std::ranges::lower_bound(times, time) - times.begin();
  return i > 0 && i < times.size() && times[i] != time;
}

// The value interpolated at `time`, or the nearest sample's if there is none on one side.
double FloatAt(std::span<const Timestamp> times, std::span<const double> values, Timestamp time,
               bool is_counter) {
  size_t i = 0;
  if (!LiesBetween(times, time, i)) return values[std::min(i, values.size() - 1)];
  const double from = is_counter && values[i] < values[i - 1] ? 0 : values[i - 1];
  return from + (values[i] - from) * static_cast<double>(time - times[i - 1]) /
                    static_cast<double>(times[i] - times[i - 1]);
}

// The same for histograms, which are all custom or all exponential.
FloatHistogram HistogramAt(const SampleWindow& window, Timestamp time, bool is_counter) {
  size_t i = 0;
  if (!LiesBetween(window.times, time, i)) {
    return *window.histograms[std::min(i, window.size() - 1)];
  }
  const FloatHistogram& before = *window.histograms[i - 1];
  FloatHistogram result = *window.histograms[i];
  const bool from_zero = is_counter && IsHistogramReset(before, result);
  if (!from_zero) window.series.Report(SubtractHistogram(result, before), "subtraction");
  MultiplyHistogram(result, static_cast<double>(time - window.times[i - 1]) /
                                static_cast<double>(window.times[i] - window.times[i - 1]));
  if (!from_zero) window.series.Report(AddHistogram(result, before), "addition");
  return result;
}

bool MixesSchemas(const SampleWindow& window) {
  return std::ranges::any_of(window.histograms, [&](const HistogramPtr& histogram) {
    return histogram->has_custom_buckets() != window.histograms[0]->has_custom_buckets();
  });
}

double ExtendedFloatIncrease(const SampleWindow& window, TimeRange ends, bool is_counter) {
  const double left = window.series.call.smoothed
                          ? FloatAt(window.times, window.values, ends.min, is_counter)
                          : window.values[0];
  const double right = FloatAt(window.times, window.values, ends.max, is_counter);
  if (!is_counter) return right - left;
  double reset_correction = 0;
  double before = left;
  for (size_t i = 0; i < window.size(); ++i) {
    if (window.times[i] <= ends.min || window.times[i] >= ends.max) continue;
    if (window.values[i] < before) reset_correction += before;
    before = window.values[i];
  }
  return right - left + (right < before ? reset_correction + before : reset_correction);
}

FloatHistogram ExtendedHistogramIncrease(const SampleWindow& window, TimeRange ends,
                                         bool is_counter) {
  const WindowedSeries& series = window.series;
  const FloatHistogram left =
      series.call.smoothed ? HistogramAt(window, ends.min, is_counter) : *window.histograms[0];
  const FloatHistogram right = HistogramAt(window, ends.max, is_counter);
  if (!is_counter &&
      (left.reset_hint != ResetHint::kGauge || right.reset_hint != ResetHint::kGauge)) {
    series.Annotate(Annotation::kNotGaugeHistogram);
  }
  FloatHistogram increase = right;
  series.Report(SubtractHistogram(increase, left), "subtraction");
  if (!is_counter) return increase;
  // An interpolated left end already lies after any reset between its neighbours.
  const bool skips_first =
      series.call.smoothed && window.times[0] < ends.min && IsResetAt(window, 1);
  const FloatHistogram* before = skips_first ? window.histogram(1) : &left;
  for (size_t i = skips_first ? 2 : 1; i < window.size(); ++i) {
    const FloatHistogram* now = i + 1 == window.size() ? &right : window.histogram(i);
    if (IsHistogramReset(*before, *now)) series.Report(AddHistogram(increase, *before), "addition");
    before = now;
  }
  return increase;
}

}  // namespace

std::optional<SampleWindow> Anchored(const SampleWindow& window) {
  const WindowCall& call = window.series.call;
  const SampleSpan span =
      Enclosing(window.times, call.range_start(window.step), call.range_end(window.step));
  if (span.size() == 0) return std::nullopt;
  return window.From(span.first, span.end);
}

double ExtendedRate(const SampleWindow& window, RateKind kind) {
  const WindowCall& call = window.series.call;
  const TimeRange ends = {call.range_start(window.step), call.range_end(window.step)};
  const std::optional<SampleWindow> near = Anchored(window);
  if (!near || near->times[0] > ends.max) return kAbsent;
  const bool is_counter = kind != RateKind::kDelta;
  const double seconds = kind == RateKind::kRate ? ToSeconds(call.range_ms) : 1;
  if (near->histograms.empty()) return ExtendedFloatIncrease(*near, ends, is_counter) / seconds;

  if (MixesSchemas(*near)) return window.SkipWith(Annotation::kMixedSchemas);
  for (const HistogramPtr& histogram : near->histograms) {
    if (is_counter && histogram->reset_hint == ResetHint::kGauge) {
      window.series.Annotate(Annotation::kNotCounterHistogram);
    }
  }
  FloatHistogram increase = ExtendedHistogramIncrease(*near, ends, is_counter);
  DivideHistogram(increase, seconds);
  DropEmptyBuckets(increase);
  increase.reset_hint = ResetHint::kGauge;
  return window.Yield(Share(std::move(increase)));
}

double SmoothedSample(const SampleWindow& window) {
  if (!window.histograms.empty() && window.has_floats()) {
    return window.SkipWith(Annotation::kMixedFloatsAndHistograms);
  }
  const Timestamp time = window.series.call.range_end(window.step);
  if (window.times[0] > time) return kAbsent;
  if (window.histograms.empty()) return FloatAt(window.times, window.values, time, false);
  size_t i = 0;
  bool is_counter = false;
  if (LiesBetween(window.times, time, i)) {
    if (MixesSchemas(window.From(i - 1, i + 1))) return window.SkipWith(Annotation::kMixedSchemas);
    is_counter = window.histograms[i - 1]->reset_hint != ResetHint::kGauge ||
                 window.histograms[i]->reset_hint != ResetHint::kGauge;
  }
  FloatHistogram result = HistogramAt(window, time, is_counter);
  if (i == window.size()) result.reset_hint = ResetHint::kUnknown;
  return window.Yield(Share(std::move(result)));
}

void ExtendToRangeEnds(const WindowCall& call, std::vector<Timestamp>& times,
                       std::vector<double>& values) {
  const TimeRange ends = {call.range_start(0), call.range_end(0)};
  const SampleSpan span = Enclosing(times, ends.min, ends.max);
  std::vector<Timestamp> new_times;
  std::vector<double> new_values;
  const auto add = [&](Timestamp time, double value) {
    new_times.push_back(time);
    new_values.push_back(value);
  };
  if (span.size() != 0) {
    add(ends.min, call.smoothed ? FloatAt(times, values, ends.min, false) : values[span.first]);
    for (size_t i = span.first; i < span.end; ++i) {
      if (times[i] > ends.min && times[i] < ends.max) add(times[i], values[i]);
    }
    add(ends.max, FloatAt(times, values, ends.max, false));
  }
  times = std::move(new_times);
  values = std::move(new_values);
}

}  // namespace millrace::promql
