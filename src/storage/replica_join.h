#pragma once

// Makes one series of the samples that several replicas scraped from one target.

#include <span>
#include <vector>

#include "storage/read.h"

namespace millrace {

// The samples of one series, floats and histograms mixed, at rising times.
class SampleColumns {
 public:
  static size_t BytesFor(const SampleBatchView& batch);

  void Clear();
  void Append(const SampleBatchView& batch);
  // Sample `i` of `from`, with `value` in place of its own if it is a float.
  void Append(const SampleColumns& from, size_t i, FloatBits value);

  size_t size() const { return times_.size(); }
  std::span<const Timestamp> times() const { return times_; }
  FloatBits value(size_t i) const { return values_[i]; }
  // Null for a float.
  const Histogram* histogram(size_t i) const {
    return is_histogram_[i] != 0 ? &histograms_[values_[i]] : nullptr;
  }
  bool is_stale(size_t i) const {
    return is_histogram_[i] != 0 ? histogram(i)->is_stale() : values_[i] == kStaleMarker;
  }

  // The samples of one type from `first` on; empty at the end.
  SampleBatchView RunAt(size_t first) const;

 private:
  std::vector<Timestamp> times_;
  std::vector<Timestamp> start_times_;
  std::vector<FloatBits> values_;  // For a histogram, its place in `histograms_`.
  std::vector<uint8_t> is_histogram_;
  std::vector<Histogram> histograms_;
  bool has_start_times_ = false;
};

enum class ReplicaValues {
  kAsStored,
  // A value falls only where the replica that it comes from saw a reset. Floats are shifted to that
  // end; a histogram that lags behind the one before it is left out.
  kCounters,
};

// Takes every sample of the first replica, and fills each gap in them from the next replica, and so
// on, at about the spacing of one replica. A stale marker stays only if no replica has the series.
void JoinReplicas(std::span<const SampleColumns> replicas, ReplicaValues values,
                  SampleColumns& joined);

}  // namespace millrace
