#pragma once

#include "model/histogram.h"

namespace millrace::storage {

// Adds `delta` to `total`, at the lower of their resolutions. Returns false if their buckets cannot
// be added, and `total` is then unspecified.
bool AddToTotal(const Histogram& delta, Histogram& total);

// A histogram with the type and the bounds of `like`, and no observation.
Histogram EmptyLike(const Histogram& like);

double ObservationCount(const Histogram& histogram);

}  // namespace millrace::storage
