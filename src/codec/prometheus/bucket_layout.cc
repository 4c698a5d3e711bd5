#include "codec/prometheus/bucket_layout.h"

#include <algorithm>
#include <limits>

namespace millrace::codec {

void BucketLayout::Clear() {
  spans_.clear();
  indices_.clear();
  last_added_.clear();
}

void BucketLayout::Add(const Buckets& side) {
  if (side.spans == last_added_) return;
  last_added_ = side.spans;
  const size_t known = indices_.size();
  size_t at = 0;
  ForEachBucketIndex(side.spans, [&](int64_t index) {
    while (at < known && indices_[at] < index) ++at;
    if (at == known || indices_[at] != index) indices_.push_back(index);
  });
  if (known == 0) {
    spans_ = side.spans;
  } else if (indices_.size() > known) {
    std::inplace_merge(indices_.begin(), indices_.begin() + known, indices_.end());
    RebuildSpans();
  }
}

void BucketLayout::Spread(const Buckets& side, std::vector<HistogramCount>& out) const {
  if (side.counts.size() == size()) {
    out.insert(out.end(), side.counts.begin(), side.counts.end());
    return;
  }
  const size_t start = out.size();
  out.resize(start + size());
  size_t at = 0;
  auto count = side.counts.begin();
  ForEachBucketIndex(side.spans, [&](int64_t index) {
    while (indices_[at] != index) ++at;
    out[start + at] = *count++;
  });
}

void BucketLayout::RebuildSpans() {
  constexpr int32_t kMaxOffset = std::numeric_limits<int32_t>::max();
  spans_.clear();
  int64_t end = 0;
  for (const int64_t index : indices_) {
    if (spans_.empty() || index != end) {
      // Buckets of different histograms can lie further apart than one offset reaches.
      for (; index - end > kMaxOffset; end += kMaxOffset) spans_.push_back({kMaxOffset, 0});
      spans_.push_back({static_cast<int32_t>(index - end), 0});
    }
    ++spans_.back().length;
    end = index + 1;
  }
}

}  // namespace millrace::codec
