#pragma once

// The functions of a range vector. The instant selector is here too, since it is the last sample in
// a window as wide as the lookback.
//
// To add one, give it a row in parser/signatures.cc, and a kernel and a row in kWindowFunctions in
// window_functions.cc. The simplest kernel maps one window's samples to one float:
//
//   double Spread(const SampleWindow& window) {
//     const auto [min, max] = std::ranges::minmax(window.values);
//     return max - min;
//   }
//   {"spread_over_time", kEachWindowOfFloats<Spread>},
//
// kEachWindowOfFloats leaves histograms out and annotates that; EachWindow passes them in. Scalar
// arguments are window.parameter(0) and (1). A SeriesKernel sees all windows of a series at once,
// and so can share work between them.

#include <string_view>

#include "promql/engine/window_stream.h"

namespace millrace::promql {

struct WindowFunction {
  std::string_view name;
  SeriesKernel kernel;
  // How summaries may stand in for its samples.
  storage::FoldKind fold = storage::FoldKind::kNone;
  // Whether the result keeps the metric name.
  bool keeps_name = false;
  // Whether it looks for counter resets, which start timestamps also reveal.
  bool reads_start_times = false;
};

// `name` is that of a function that takes a range vector, other than absent_over_time.
const WindowFunction& WindowFunctionNamed(std::string_view name);

// The last sample of each window, its time in seconds, or its start time. There is no result where
// that sample is a stale marker.
absl::Status LastSamples(const WindowedSeries& series);
absl::Status LastTimes(const WindowedSeries& series);
absl::Status LastStartTimes(const WindowedSeries& series);

// In rate_functions.cc: delta, increase, rate, idelta and irate.
enum class RateKind : uint8_t { kDelta, kIncrease, kRate };
absl::Status Delta(const WindowedSeries& series);
absl::Status Increase(const WindowedSeries& series);
absl::Status Rate(const WindowedSeries& series);
double InstantDelta(const SampleWindow& window);
double InstantRate(const SampleWindow& window);
// Whether there is a counter reset between samples i - 1 and i.
bool IsResetAt(const SampleWindow& window, size_t i);

}  // namespace millrace::promql
