#include "rules/evaluation/output.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "model/serialization.h"

namespace millrace::rules {

void SetLabel(LabelView label, std::vector<LabelView>& labels) {
  const auto place = std::ranges::lower_bound(labels, label.name, {}, &LabelView::name);
  if (place == labels.end() || place->name != label.name) {
    if (!label.value.empty()) labels.insert(place, label);
  } else if (label.value.empty()) {
    labels.erase(place);
  } else {
    *place = label;
  }
}

void Output::Add(Timestamp time, FloatBits value, const Histogram* or_histogram) {
  if (or_histogram != nullptr) {
    histograms.resize(times.size());
    histograms.push_back(*or_histogram);
  }
  times.push_back(time);
  values.push_back(value);
}

void AddToBatch(const Output& output, storage::BatchBuilder& builder) {
  const uint32_t series = builder.AddSeries(output.labels.view());
  storage::SampleRows& rows = builder.batch().rows;
  for (size_t i = 0; i < output.times.size(); ++i) {
    if (const Histogram* histogram = output.histogram(i)) {
      rows.AddHistogram(series, output.times[i], *histogram);
    } else {
      rows.AddFloat(series, output.times[i], output.values[i]);
    }
  }
}

Outputs LiveSeries::Replace(const Outputs& current, Timestamp step) {
  last_step_ = step;
  Outputs markers;
  if (std::ranges::equal(hashes_, current, {}, {}, &Output::hash)) return markers;
  absl::flat_hash_set<uint64_t> goes_on;
  for (const Output& output : current) goes_on.insert(output.hash);
  ByteReader in(packed_labels_.view());
  std::vector<LabelView> labels;
  for (const uint64_t hash : hashes_) {
    UnpackLabels(in, labels);
    if (!goes_on.contains(hash)) markers.push_back({hash, Labels(labels), {step}, {kStaleMarker}});
  }
  hashes_.clear();
  packed_labels_.clear();
  for (const Output& output : current) {
    hashes_.push_back(output.hash);
    PackLabels(output.labels.view(), packed_labels_);
  }
  return markers;
}

void LiveSeries::Forget(const storage::DeletePredicate& deletion, int64_t lookback_ms) {
  if (!deletion.range.Covers({SaturatingAdd(last_step_, -lookback_ms), last_step_})) return;
  const ByteBuffer packed = std::exchange(packed_labels_, {});
  ByteReader in(packed.view());
  std::vector<LabelView> labels;
  for (const uint64_t hash : std::exchange(hashes_, {})) {
    UnpackLabels(in, labels);
    if (deletion.AppliesTo(labels)) continue;
    hashes_.push_back(hash);
    PackLabels(labels, packed_labels_);
  }
}

}  // namespace millrace::rules
