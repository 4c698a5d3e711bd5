#pragma once

#include <cmath>

namespace millrace::inline model {

// Adds `value` to `sum`, and what rounding lost to `error` (Neumaier's method). Has no branch, so
// that a loop over steps is vectorized. `error` means nothing once `sum` is not finite.
inline void AddCompensated(double value, double& sum, double& error) {
  const bool sum_is_larger = std::abs(sum) >= std::abs(value);
  const double larger = sum_is_larger ? sum : value;
  const double smaller = sum_is_larger ? value : sum;
  sum += value;
  error += (larger - sum) + smaller;
}

inline double CompensatedTotal(double sum, double error) {
  return std::isinf(sum) ? sum : sum + error;
}

struct CompensatedSum {
  double sum = 0;
  double error = 0;

  void Add(double value) { AddCompensated(value, sum, error); }
  double total() const { return CompensatedTotal(sum, error); }
  // Makes `sum` the total, and `error` what its rounding loses. The two then depend only on the
  // exact sum, and not on the order of the additions.
  void Normalize() {
    if (!std::isfinite(sum)) return;
    const double lost = error;
    error = 0;
    Add(lost);
  }
};

}  // namespace millrace::inline model
