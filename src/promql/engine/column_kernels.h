#pragma once

// The loops that every series of a query passes through. Each runs on the widest vectors that pay
// on this CPU, and gives the same bits on all.

#include <cstddef>
#include <span>

namespace millrace::promql {

// The first step from `from` on without a float, or values.size().
size_t NextAbsent(std::span<const double> values, size_t from);

// The first sample from `from` on that is below the one before it, or values.size().
// `from` is at least 1.
size_t NextReset(std::span<const double> values, size_t from);

// AddCompensated() at each step. The columns must not overlap.
void AddColumnCompensated(std::span<const double> values, double* sums, double* errors);

// The first and last sample of some windows of a counter, and their RateFactors.
struct RateColumns {
  const double* firsts;
  const double* lasts;
  const double* factors;
  const double* min_zero_distances;
};

// Writes each rise times its factor, up to the first window that starts below its rise times its
// headroom. Returns how many windows that is.
size_t RatesClampedAtZero(const RateColumns& windows, std::span<double> out);

}  // namespace millrace::promql
