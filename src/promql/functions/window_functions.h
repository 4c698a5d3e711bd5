#pragma once

// The functions of a range vector, and the instant selector, which is one too.

#include <string_view>

#include "promql/engine/window_stream.h"

namespace millrace::promql {

struct WindowFunction {
  std::string_view name;
  SeriesKernel kernel;
  bool keeps_name = false;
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
