#pragma once

// The arithmetic by which a joined native histogram continues from another replica's base. All
// results are float histograms without a reset hint.

#include <optional>

#include "model/histogram.h"

namespace millrace::storage {

Histogram ScaledHistogram(const Histogram& histogram, double factor);

// What was counted from `before` to `after`, or nothing if that is a counter reset. As in PromQL, a
// lower resolution or a wider zero bucket is no reset.
std::optional<Histogram> HistogramIncrease(const Histogram& before, const Histogram& after);

// Adds `increase` to `total`. Both are float histograms. Returns false if their buckets cannot be
// added, and `total` is then unspecified.
bool AddIncrease(Histogram increase, Histogram& total);

}  // namespace millrace::storage
