#pragma once

// The inner loops that every series of a query passes through. Each uses the best SIMD instructions
// of this CPU, and gives the same bits on every CPU.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <limits>
#include <span>

#include "model/time.h"
#include "promql/engine/arithmetic.h"

namespace millrace::promql {

// The first step from `from` on without a float, or values.size().
size_t NextAbsent(std::span<const double> values, size_t from);

// Calls visit(first, end) for each run of steps with floats.
template <typename Visit>
void ForEachRun(std::span<const double> values, Visit visit) {
  for (size_t first = 0; first < values.size(); ++first) {
    if (!IsPresent(values[first])) continue;
    const size_t end = first + 1 == values.size() ? values.size() : NextAbsent(values, first);
    visit(first, end);
    first = end;
  }
}

// Whether all values have the same bits. They are not none.
inline bool IsConstant(std::span<const double> values) {
  return ToBits(values.front()) == ToBits(values.back()) &&
         std::memcmp(values.data(), values.data() + 1, values.size_bytes() - sizeof(double)) == 0;
}

bool HasNan(std::span<const double> values);

void FillColumn(std::span<double> column, double value);

// A window (start, end] that moves on by `step_ms`, and the first sample after each of its edges.
struct SlidingWindow {
  const Timestamp* after_start;
  const Timestamp* after_end;
  Timestamp start;
  Timestamp end;
  int64_t step_ms;
};

// For how many steps in a row, up to `most`, each edge passes exactly one sample. There are at
// least `most` more samples after the two.
size_t CountSlides(const SlidingWindow& window, size_t most);

// The first sample from `from` on that is below the one before it, or values.size().
// `from` is at least 1.
size_t NextReset(std::span<const double> values, size_t from);

// AddCompensated() at each step. The columns must not overlap.
void AddColumnCompensated(std::span<const double> values, double* sums, double* errors);

// The smallest and the largest absolute value of some numbers. Those that are zero, infinite or NaN
// do not count.
struct Magnitudes {
  double min = std::numeric_limits<double>::max();
  double max = 0;

  void Include(Magnitudes other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
  void Add(double value) {
    if (value != 0 && std::isfinite(value)) Include({std::abs(value), std::abs(value)});
  }
};

Magnitudes MagnitudesOf(std::span<const double> values);

// For consecutive windows of a counter: their first and last values, and their RateFactors.
struct RateColumns {
  const double* firsts;
  const double* lasts;
  const double* factors;
  const double* min_zero_distances;
};

// Writes each window's increase times its factor. Stops at the first window whose distance to zero
// is below its minimum, and returns the number written.
size_t RatesClampedAtZero(const RateColumns& windows, std::span<double> out);

}  // namespace millrace::promql
