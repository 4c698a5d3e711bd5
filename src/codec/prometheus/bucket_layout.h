#pragma once

#include <cstdint>
#include <vector>

#include "model/histogram.h"

namespace millrace::codec {

// The union of the positive, or of the negative, buckets of several histograms. All histograms of a
// chunk share one layout.
class BucketLayout {
 public:
  // The spans of the first side added, until another brings a new bucket.
  const std::vector<BucketSpan>& spans() const { return spans_; }
  size_t size() const { return indices_.size(); }

  void Clear();
  void Add(const Buckets& side);

  // Appends a count for each bucket of the layout: that of `side`, which was added, or else zero.
  void Spread(const Buckets& side, std::vector<HistogramCount>& out) const;

 private:
  void RebuildSpans();

  std::vector<BucketSpan> spans_;
  std::vector<int64_t> indices_;
  std::vector<BucketSpan> last_added_;
};

}  // namespace millrace::codec
