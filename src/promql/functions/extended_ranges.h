#pragma once

// The anchored and smoothed modifiers. Both put a sample at each end of a range, so that nothing is
// extrapolated. Anchored repeats the last sample at or before that end. Smoothed interpolates
// between the samples on either side. With the samples 10 at 0s and 20 at 10s, a range that starts
// at 4s starts with 10 if anchored, and with 14 if smoothed.

#include <optional>

#include "promql/functions/window_functions.h"

namespace millrace::promql {

// The window from the last sample at or before the range's start. Empty if none is after the start.
std::optional<SampleWindow> Anchored(const SampleWindow& window);

// The window has floats only, or histograms only.
double ExtendedRate(const SampleWindow& window, RateKind kind);

// A smoothed instant selector.
double SmoothedSample(const SampleWindow& window);

// Replaces the samples of an extended range selector, which are floats, with those of its range.
void ExtendToRangeEnds(const WindowCall& call, std::vector<Timestamp>& times,
                       std::vector<double>& values);

}  // namespace millrace::promql
