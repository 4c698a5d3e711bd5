#pragma once

#include <memory>
#include <vector>

#include "storage/merge.h"

namespace millrace::storage {

// One input's samples of the current series, without the deleted ones. It seeks and reads the input
// only when asked.
class MergeStream {
 public:
  // Of two streams, the one with the higher `recency` holds the newer writes.
  MergeStream(const MergeInput& input, size_t recency) : input_(&input), recency_(recency) {}

  size_t recency() const { return recency_; }
  TimeRange range() const { return input_->range; }

  void MoveTo(size_t index) {
    index_ = index;
    opened_ = false;
    samples_ = {};
  }

  // Seeks the input, once after each MoveTo(). labels() needs it.
  absl::Status Open();
  LabelsView labels() const { return iter_->labels(); }

  // The next samples, after Fill(). They are empty at the end.
  const SampleBatchView& samples() const { return samples_; }
  Timestamp front() const { return samples_.times.front(); }

  // Reads the next samples. samples() must be empty. Earlier views become invalid.
  absl::Status Fill();
  void Skip(size_t count) { samples_ = samples_.Slice(count, samples_.size() - count); }

  // After Open(): whether a deletion applies to the series.
  bool has_deletions() const { return !deleted_.empty(); }
  // After Open(): the input's own iterator, which shows deleted samples too.
  SeriesIterator& unfiltered() { return *iter_; }

  // Replaces `out`.
  absl::Status ReadExemplars(std::vector<Exemplar>& out);

 private:
  void TakeUndeleted();

  const MergeInput* input_;
  size_t recency_;
  std::unique_ptr<SeriesIterator> iter_;
  size_t index_ = 0;
  bool opened_ = false;
  bool all_deleted_ = false;
  std::vector<TimeRange> deleted_;  // Sorted by their starts.
  size_t next_deleted_ = 0;         // Those before it have passed.
  SampleBatchView samples_;
  SampleBatchView rest_;  // The rest of the input's batch.
};

}  // namespace millrace::storage
