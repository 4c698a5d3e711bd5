#pragma once

// The series that rules make.

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "model/histogram.h"
#include "model/label_hash.h"
#include "model/labels.h"
#include "model/time.h"
#include "storage/batch_builder.h"
#include "storage/merge.h"

namespace millrace::rules {

// Adds or replaces a label among sorted ones. An empty value removes it.
void SetLabel(LabelView label, std::vector<LabelView>& labels);

// One series, with its samples in time order.
struct Output {
  uint64_t hash = 0;
  Labels labels;
  std::vector<Timestamp> times;
  std::vector<FloatBits> values;  // Zero for a histogram.
  // May be shorter than `times`. Rules make only float histograms, so any other entry is a blank.
  std::vector<Histogram> histograms;

  // Without samples. `labels` are canonical.
  static Output Of(LabelsView labels) { return {HashLabels(labels), Labels(labels)}; }

  // Null for a float.
  const Histogram* histogram(size_t i) const {
    return i < histograms.size() && histograms[i].is_float ? &histograms[i] : nullptr;
  }
  bool is_stale(size_t i) const { return values[i] == kStaleMarker; }

  void Add(Timestamp time, FloatBits value, const Histogram* or_histogram = nullptr);
};

using Outputs = std::vector<Output>;

void AddToBatch(const Output& output, storage::BatchBuilder& builder);

// The series that a rule gave at its last step, so that they can be ended.
class LiveSeries {
 public:
  // Returns a stale marker at `step` for each series that `current` lacks.
  Outputs Replace(const Outputs& current, Timestamp step);
  // Series that `deletion` has left with nothing in the last `lookback_ms` need no marker, which
  // would store their labels again.
  void Forget(const storage::DeletePredicate& deletion, int64_t lookback_ms);
  Timestamp last_step() const { return last_step_; }

 private:
  Timestamp last_step_ = kMinTime;
  std::vector<uint64_t> hashes_;
  ByteBuffer packed_labels_;
};

}  // namespace millrace::rules
