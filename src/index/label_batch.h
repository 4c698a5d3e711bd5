#pragma once

#include <span>

#include "base/buffer.h"
#include "index/label_pool.h"

namespace millrace::index {

// The labels of many series, on their way to ids. Only Intern() changes the pool, and only for
// labels that it lacks, so many threads can prepare their series at once. The texts are borrowed.
class LabelBatch {
 public:
  void Add(LabelsView labels);

  // Returns whether the pool has every label. Nothing may change the pool meanwhile.
  bool Find(const LabelPool& pool);
  // Adds those that Find() has missed.
  void Intern(LabelPool& pool);

  // Calls visit(ids) for each series, once all labels have ids.
  template <typename Visit>
  void ForEachSeries(Visit visit) {
    for (uint32_t& use : uses_) use = ids_[use];
    size_t start = 0;
    for (const size_t end : ends_) {
      visit(std::span<const LabelId>(uses_.data() + start, end - start));
      start = end;
    }
  }

 private:
  Buffer<LabelView> labels_;  // One that the series before has too is not repeated.
  Buffer<LabelId> ids_;       // Of those.
  Buffer<uint32_t> uses_;     // Each series' labels, as places in `labels_`.
  Buffer<size_t> ends_;       // Of each series in `uses_`.
};

}  // namespace millrace::index
