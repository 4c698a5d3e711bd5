#pragma once

// Proves that a group's sums have the same bits in whatever order, and whatever morsels, their
// terms are added.
//
// A compensated sum holds the rounded sum and the total of its rounding errors. Only that total is
// inexact. So the result does not depend on the order if either of these holds:
//
//   - The terms are of similar size. The errors then all fit in one double, their total is exact,
//     and the result is the true sum, rounded once.
//   - The result stays the same if the total is moved by the most that it can be off.

#include <optional>

#include "promql/engine/column_kernels.h"
#include "promql/engine/step_column.h"

namespace millrace::promql {

// The mean of a compensated sum. It depends only on the exact value of `sum` + `error`.
double NormalizedMean(double sum, double error, double count);

class SumOrderCheck {
 public:
  explicit SumOrderCheck(bool is_mean) : is_mean_(is_mean) {}

  void Add(const StepColumn& column);
  void Merge(const SumOrderCheck& other);

  // For one step, at which `count` floats were added.
  bool HoldsForFloats(double sum, double error, double count) const;
  // For all steps.
  bool HoldsForHistograms() const;

 private:
  void AddLayout(const FloatHistogram& histogram);

  const bool is_mean_;
  Magnitudes floats_;
  Magnitudes histogram_counts_;
  Magnitudes histogram_sums_;
  size_t histogram_rows_ = 0;
  std::optional<FloatHistogram> layout_;  // Of the first histogram, without its buckets.
  bool has_other_layouts_ = false;
};

}  // namespace millrace::promql
