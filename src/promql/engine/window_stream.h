#pragma once

// Turns a range vector into an instant vector, by running a kernel on each step's window. Range
// functions and instant selectors both work this way. For sum_over_time(m[20s]):
//
//   samples   1 at 10s, 2 at 20s, 3 at 30s, 4 at 40s
//   steps     20s          40s
//   windows   (0s, 20s]    (20s, 40s]
//   spans     [0, 2)       [2, 4)        indices into the samples (window_bounds.h)
//   result    3            7
//
// For each series, the stream reads the samples, finds the spans and calls the kernel once. A very
// long series is read in parts, and the kernel is called for the steps that each completes.

#include <array>
#include <span>

#include "promql/engine/label_sets.h"
#include "promql/engine/range_input.h"
#include "promql/engine/window_bounds.h"

namespace millrace::promql {

// The parts of a call that are the same for every series.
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
  size_t first_step = 0;  // Of the parameters' steps, the one that is this call's first.

  double parameter(size_t i, size_t step) const { return (*parameters[i])[first_step + step]; }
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
  StepRun& constant_run;  // As in VectorRow. It is empty unless the kernel calls Repeat().

  // Gives `value` at the steps of `run`, and no result at the others.
  void Repeat(double value, StepRun run) const;
  // The number of samples in a step's window, hidden ones too. It is not empty.
  uint64_t Count(size_t step) const {
    return samples.Count(bounds.spans[step].first, bounds.spans[step].end);
  }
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
  double parameter(size_t i) const { return series.call.parameter(i, step); }
  SampleWindow From(size_t first, size_t end = SIZE_MAX) const;

  // Sets the step's result to a histogram. Returns kAbsent, for the kernel to return.
  double Yield(HistogramPtr histogram) const;
  // Adds an annotation and returns kAbsent, so that the step has no result.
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

// Which samples the query statistics count.
enum class Counted : uint8_t { kResults, kWindows, kSubqueryWindows, kNothing };

VectorPtr ApplyToWindows(EvaluationScope& scope, RangeInputPtr range_input, WindowCall call,
                         SeriesKernel kernel, Counted counted);

}  // namespace millrace::promql
