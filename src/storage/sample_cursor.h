#pragma once

#include <algorithm>

#include "storage/read.h"

namespace millrace::storage {

// Reads an iterator's series one range at a time. Unlike the iterator, it gives exactly the samples
// of the range, and keeps the rest of a batch for the next.
class SampleCursor {
 public:
  // After each Seek() of `iter`. The range is then all of time.
  void Reset(SeriesIterator& iter) {
    iter_ = &iter;
    range_ = {};
    rest_ = {};
  }

  // `range` must be later than the one before.
  void Focus(TimeRange range) {
    range_ = range;
    iter_->Focus(range);
  }

  // Empty at the end of the range. Valid until the next call.
  absl::StatusOr<SampleBatchView> Next() {
    if (range_ == TimeRange()) return iter_->Next();
    while (true) {
      if (rest_.empty()) {
        MR_ASSIGN(rest_, iter_->Next());
        if (rest_.empty()) return rest_;
      }
      const SampleBatchView inside = rest_.Within(range_);
      const size_t used = inside.times.data() + inside.size() - rest_.times.data();
      rest_ = rest_.Slice(used, rest_.size() - used);
      if (!inside.empty() || !rest_.empty()) return inside;
    }
  }

 private:
  SeriesIterator* iter_ = nullptr;
  TimeRange range_;
  SampleBatchView rest_;
};

}  // namespace millrace::storage
