#include "storage/dedup/replica_samples.h"

#include <algorithm>

namespace millrace::storage {
namespace {

size_t BytesFor(const SampleBatchView& batch) {
  size_t bytes = batch.size() * (sizeof(Timestamp) + sizeof(FloatBits) + 1);
  bytes += batch.start_times.size_bytes();
  for (const Histogram& h : batch.histograms) {
    bytes += sizeof(h) +
             sizeof(HistogramCount) *
                 (h.positive.counts.size() + h.negative.counts.size() + h.custom_bounds.size());
  }
  return bytes;
}

}  // namespace

void SampleColumns::Clear() {
  bytes_ = 0;
  times_.clear();
  values_.clear();
  start_times_.clear();
  is_histogram_.clear();
  histograms_.clear();
}

void SampleColumns::DropBefore(Timestamp time) {
  const size_t count = CountBefore(time);
  if (count == size()) return Clear();
  if (count == 0) return;
  SampleColumns kept;
  kept.Append(*this, count, size());
  *this = std::move(kept);
}

void SampleColumns::Append(const SampleBatchView& batch) {
  bytes_ += BytesFor(batch);
  const size_t before = size();
  times_.append(batch.times);
  values_.append(batch.values);
  for (const Histogram& one : batch.histograms) {
    values_.push_back(histograms_.size());
    histograms_.push_back(one);
  }
  if (!histograms_.empty()) {
    is_histogram_.resize(before, 0);
    is_histogram_.resize(size(), batch.values.empty() ? 1 : 0);
  }
  if (!start_times_.empty() || !batch.start_times.empty()) {
    start_times_.resize(before, kNoStartTime);
    start_times_.append(batch.start_times);
    start_times_.resize(size(), kNoStartTime);
  }
}

void SampleColumns::Append(const SampleColumns& from, size_t begin, size_t end) {
  while (begin < end) {
    const SampleBatchView batch = from.BatchAt(begin, end);
    Append(batch);
    begin += batch.size();
  }
}

size_t SampleColumns::CountBefore(Timestamp time) const {
  return std::ranges::lower_bound(times_, time) - times_.begin();
}

size_t SampleColumns::CountUpTo(Timestamp time) const {
  return std::ranges::upper_bound(times_, time) - times_.begin();
}

SampleBatchView SampleColumns::BatchAt(size_t begin, size_t end) const {
  if (begin >= end) return {};
  size_t count = histograms_.empty() ? end - begin : 1;
  while (begin + count < end && is_histogram_[begin + count] == is_histogram_[begin]) ++count;
  SampleBatchView batch = {.times = times().subspan(begin, count)};
  if (!start_times_.empty()) batch.start_times = {&start_times_[begin], count};
  if (const Histogram* first = histogram(begin)) {
    batch.histograms = {first, count};
  } else {
    batch.values = {&values_[begin], count};
  }
  return batch;
}

}  // namespace millrace::storage
