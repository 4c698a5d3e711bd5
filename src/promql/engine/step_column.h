#pragma once

#include <vector>

#include "promql/engine/arithmetic.h"
#include "promql/engine/evaluation.h"
#include "promql/histogram/histogram_arithmetic.h"

namespace millrace::promql {

// One series at every step of a frame. A step has a float, a histogram or neither.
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

  // Leaves that many steps, all without a sample.
  void Reset(size_t steps);
  void Erase(size_t step);
  // A null histogram leaves the step without a sample.
  void SetHistogram(size_t step, HistogramPtr histogram);
  void CopyStep(size_t step, const StepColumn& from, size_t from_step);

  uint64_t SampleCount() const;
  size_t histogram_bytes() const;
  size_t bytes() const { return sizeof(double) * size() + histogram_bytes(); }
};

// A scalar at every step of a frame.
struct ScalarColumn {
  std::vector<double> values;
  Reservation reservation;

  double operator[](size_t step) const { return values[step]; }
};

// Shared, as the steps of a stream read it from several threads.
using ScalarPtr = std::shared_ptr<ScalarColumn>;

absl::StatusOr<ScalarPtr> NewScalar(const EvaluationScope& scope, double value);

}  // namespace millrace::promql
