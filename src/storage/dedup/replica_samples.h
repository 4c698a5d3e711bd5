#pragma once

#include <span>
#include <vector>

#include "base/buffer.h"
#include "storage/read.h"

namespace millrace::storage {

// The samples of one series, floats and histograms mixed, at increasing times.
class SampleColumns {
 public:
  void Clear();
  void DropBefore(Timestamp time);
  void Append(const SampleBatchView& batch);
  // The samples of `from` in [begin, end).
  void Append(const SampleColumns& from, size_t begin, size_t end);

  size_t size() const { return times_.size(); }
  size_t bytes() const { return bytes_; }
  std::span<const Timestamp> times() const { return times_; }
  // How many samples are before `time`, or also at it.
  size_t CountBefore(Timestamp time) const;
  size_t CountUpTo(Timestamp time) const;

  FloatBits value(size_t i) const { return values_[i]; }
  // Null for a float.
  const Histogram* histogram(size_t i) const {
    return !histograms_.empty() && is_histogram_[i] != 0 ? &histograms_[values_[i]] : nullptr;
  }
  bool is_stale(size_t i) const {
    return histogram(i) != nullptr ? histogram(i)->is_stale() : values_[i] == kStaleMarker;
  }

  // The first samples of [begin, end) that have one type; empty if there are none.
  SampleBatchView BatchAt(size_t begin, size_t end) const;

 private:
  Buffer<Timestamp> times_;
  Buffer<FloatBits> values_;       // For a histogram, its place in `histograms_`.
  Buffer<Timestamp> start_times_;  // Empty until a sample has one.
  Buffer<uint8_t> is_histogram_;   // Empty until a sample is one.
  std::vector<Histogram> histograms_;
  size_t bytes_ = 0;
};

}  // namespace millrace::storage
