#include "promql/engine/step_column.h"

#include <algorithm>

#include "promql/engine/column_kernels.h"

namespace millrace::promql {

bool StepColumn::HasSamples() const {
  return std::ranges::any_of(values, [](double value) { return IsPresent(value); }) ||
         HasHistograms();
}

bool StepColumn::HasHistograms() const {
  return std::ranges::any_of(histograms, [](const HistogramPtr& h) { return h != nullptr; });
}

void StepColumn::Reset(size_t steps) {
  values.assign(steps, kAbsent);
  histograms.clear();
}

void StepColumn::Erase(size_t step) {
  values[step] = kAbsent;
  if (!histograms.empty()) histograms[step] = nullptr;
}

void StepColumn::SetHistogram(size_t step, HistogramPtr histogram) {
  values[step] = kAbsent;
  histograms.resize(size());
  histograms[step] = std::move(histogram);
}

void StepColumn::CopyStep(size_t step, const StepColumn& from, size_t from_step) {
  if (from.histogram(from_step) != nullptr) return SetHistogram(step, from.histograms[from_step]);
  Erase(step);
  values[step] = from.values[from_step];
}

uint64_t StepColumn::SampleCount() const {
  uint64_t count = 0;
  ForEachRun(values, [&](size_t first, size_t end) { count += end - first; });
  for (const HistogramPtr& histogram : histograms)
    count += histogram ? SampleWeight(*histogram) : 0;
  return count;
}

size_t StepColumn::histogram_bytes() const {
  size_t total = sizeof(HistogramPtr) * histograms.size();
  for (const HistogramPtr& histogram : histograms) total += histogram ? MemoryBytes(*histogram) : 0;
  return total;
}

absl::StatusOr<ScalarPtr> NewScalar(const EvaluationScope& scope, double value) {
  const size_t steps = scope.grid.count;
  MR_TRY(scope.evaluation.CheckDeadlineIfLong(steps));
  Reservation reservation(scope.evaluation);
  MR_TRY(reservation.Add(steps, steps * sizeof(double)));
  return std::make_shared<ScalarColumn>(
      ScalarColumn{std::vector<double>(steps, value), std::move(reservation)});
}

}  // namespace millrace::promql
