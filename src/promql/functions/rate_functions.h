#pragma once

// The functions that take differences across a window, and make up for a counter's resets.

#include "promql/engine/window_stream.h"

namespace millrace::promql {

enum class RateKind : uint8_t { kDelta, kIncrease, kRate };

absl::Status Delta(const WindowedSeries& series);
absl::Status Increase(const WindowedSeries& series);
absl::Status Rate(const WindowedSeries& series);

double InstantDelta(const SampleWindow& window);
double InstantRate(const SampleWindow& window);

// Whether the counter started anew between samples i - 1 and i.
bool IsResetAt(const SampleWindow& window, size_t i);

}  // namespace millrace::promql
