#pragma once

// Values for tests: seeded generators, and printers for GoogleTest.

#include <ostream>
#include <random>
#include <vector>

#include "model/exemplar.h"
#include "model/histogram.h"
#include "model/testing/label_text.h"

namespace millrace::inline model {

// NaNs with payloads, the stale marker, both zeros, subnormals, infinities and extremes, among
// integers, decimals and random bits.
FloatBits AwkwardFloat(std::mt19937_64& random);

// Any histogram that NormalizeHistogram() leaves as it is: integer or float, exponential or custom,
// with any hint, with empty buckets and spans, and now and then a stale marker.
Histogram RandomHistogram(std::mt19937_64& random);

// What a scrape might find after `previous`. Mostly its counts have grown, sometimes into new
// buckets, and sometimes it is an unrelated histogram.
Histogram NextHistogram(const Histogram& previous, std::mt19937_64& random);

// An integer histogram of schema 0 with these positive buckets, from index `first` on.
Histogram HistogramOf(const std::vector<uint64_t>& counts, int32_t first = 0);

// The same counts as a float histogram.
Histogram AsFloatHistogram(Histogram histogram);

void PrintTo(const Histogram& histogram, std::ostream* out);
void PrintTo(const Exemplar& exemplar, std::ostream* out);
// The value and its bits.
void PrintFloat(FloatBits bits, std::ostream* out);

}  // namespace millrace::inline model
