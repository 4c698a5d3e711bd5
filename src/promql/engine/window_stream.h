#pragma once

// Turns each series of a feed into a column: one result for each step's window.

#include <array>
#include <span>

#include "promql/engine/label_sets.h"
#include "promql/engine/range_input.h"
#include "promql/engine/window_bounds.h"

namespace millrace::promql {

// What is the same for every series.
struct WindowCall {
  WindowGrid windows;
  // The range that the query names. The windows of anchored and smoothed selectors are wider: by
  // the lookback before it, and by `lookahead_ms` after it.
  int64_t range_ms = 0;
  int64_t lookahead_ms = 0;
  bool anchored = false;
  bool smoothed = false;
  TextRange position;  // Of the first argument.
  std::array<ScalarPtr, 2> parameters;

  Timestamp range_end(size_t step) const { return windows.ends.at(step) - lookahead_ms; }
  Timestamp range_start(size_t step) const { return range_end(step) - range_ms; }
};

// One series, its windows, and where its results go.
struct WindowedSeries {
  const WindowCall& call;
  const StepGrid& steps;
  const SeriesSamples& samples;
  WindowBounds& bounds;
  WorkerContext& worker;
  Buffer<double>& scratch;
  StepColumn& out;

  std::string_view metric() const { return MetricName(samples.labels); }
  void Annotate(Annotation kind) const { worker.annotations().Add(kind, call.position, metric()); }
  // Annotates as Annotations::Report() does, and returns whether there is a result.
  bool Report(CombineOutcome outcome, std::string_view operation) const {
    return worker.annotations().Report(outcome, operation, metric(), call.position);
  }
};

// The samples of one step's window. Never empty.
struct SampleWindow {
  const WindowedSeries& series;
  size_t step;
  std::span<const Timestamp> times;
  std::span<const double> values;
  std::span<const Timestamp> start_times;    // May be empty.
  std::span<const HistogramPtr> histograms;  // Empty unless the window has one.

  size_t size() const { return times.size(); }
  bool has_floats() const;
  const FloatHistogram* histogram(size_t i) const {
    return histograms.empty() ? nullptr : histograms[i].get();
  }
  double parameter(size_t i) const { return (*series.call.parameters[i])[step]; }
  SampleWindow From(size_t first, size_t end = SIZE_MAX) const;

  // Makes a histogram the step's result. Returns kAbsent, which is then its float.
  double Yield(HistogramPtr histogram) const;
  // Annotates, and returns kAbsent.
  double SkipWith(Annotation why) const;
};

SampleWindow WindowAt(const WindowedSeries& series, size_t step);

// Writes every value of `series.out`.
using SeriesKernel = absl::Status (*)(const WindowedSeries& series);
// Returns the step's float, or kAbsent.
using WindowKernel = double (*)(const SampleWindow& window);

// The SeriesKernel that calls `kernel` for each window with a sample.
absl::Status ForEachWindow(const WindowedSeries& series, WindowKernel kernel);

template <WindowKernel kKernel>
absl::Status EachWindow(const WindowedSeries& series) {
  return ForEachWindow(series, kKernel);
}

// What the statistics count.
enum class Counted : uint8_t { kResults, kWindows, kSubqueryWindows, kNothing };

VectorPtr ApplyToWindows(EvaluationScope& scope, RangeInputPtr range_input, WindowCall call,
                         SeriesKernel kernel, Counted counted);

}  // namespace millrace::promql
