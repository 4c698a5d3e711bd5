#include "promql/engine/reset_revealer.h"

#include <cmath>

#include "storage/dedup/hidden_resets.h"

namespace millrace::promql {

void ResetRevealer::Reveal(SeriesSamples& samples, size_t first) {
  const std::span<const storage::CounterShift> shifts = samples.shifts;
  if (shifts.empty()) return;
  for (size_t i = first; i < samples.times.size(); ++i) {
    for (; next_shift_ < shifts.size() && shifts[next_shift_].from <= samples.times[i];
         ++next_shift_) {
      must_fall_ |= storage::IsHiddenReset(shifts, next_shift_);
    }
    const bool is_histogram = !samples.histograms.empty() && samples.histograms[i] != nullptr;
    const double value = is_histogram ? samples.histograms[i]->count : samples.values[i];
    if (!std::isfinite(value) || (!must_fall_ && lowered_by_ == 0)) continue;
    if (must_fall_) lowered_by_ += 2 * std::abs(value) + 1;
    if (is_histogram) {
      FloatHistogram lowered = *samples.histograms[i];
      lowered.count -= lowered_by_;
      if (must_fall_) lowered.reset_hint = ResetHint::kReset;
      samples.histograms[i] = Share(std::move(lowered));
    } else {
      samples.values[i] -= lowered_by_;
    }
    must_fall_ = false;
  }
}

}  // namespace millrace::promql
