#pragma once

// The anchored and smoothed modifiers. Both give a range a sample at each of its ends: the last one
// before that end, or one on the line between its neighbours.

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
