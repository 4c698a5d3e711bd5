#pragma once

#include <vector>

#include "promql/engine/arithmetic.h"
#include "promql/engine/evaluation.h"
#include "promql/histogram/histogram_arithmetic.h"

namespace millrace::promql {

// One series at every step of a scope. A step has a float, a histogram or neither.
struct StepColumn {
  std::vector<double> values;            // kAbsent where there is no float.
  std::vector<HistogramPtr> histograms;  // As long as `values`, or empty if there is none.

  size_t size() const { return values.size(); }
  const FloatHistogram* histogram(size_t step) const {
    return histograms.empty() ? nullptr : histograms[step].get();
  }
  bool has(size_t step) const { return IsPresent(values[step]) || histogram(step) != nullptr; }
  bool HasSamples() const;
  bool HasHistograms() const;

  // Resizes to `steps` steps, all without a sample.
  void Reset(size_t steps);
  void Erase(size_t step);
  // A null histogram leaves the step without a sample.
  void SetHistogram(size_t step, HistogramPtr histogram);
  void CopyStep(size_t step, const StepColumn& from, size_t from_step);

  uint64_t SampleCount() const;
  size_t histogram_bytes() const;
  size_t bytes() const { return sizeof(double) * size() + histogram_bytes(); }
};

// A scalar at every step of a scope.
struct ScalarColumn {
  std::vector<double> values;
  Reservation reservation;

  double operator[](size_t step) const { return values[step]; }
};

// Shared, because the streams that use it may outlive the call that planned them.
using ScalarPtr = std::shared_ptr<ScalarColumn>;

absl::StatusOr<ScalarPtr> NewScalar(const EvaluationScope& scope, double value);

}  // namespace millrace::promql
