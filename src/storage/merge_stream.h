#pragma once

#include <memory>
#include <vector>

#include "storage/deletions.h"
#include "storage/merge.h"
#include "storage/sample_cursor.h"

namespace millrace::storage {

// The deleted ranges of the current series. Neighbouring inputs mostly have the same deletes, so
// the streams of one iterator share the last answer.
struct FoundDeletions {
  const DeletionIndex* index = nullptr;  // Null until the series has been looked up.
  std::vector<TimeRange> ranges;
};

// One input's samples of the current series, without the deleted ones. It seeks and reads the input
// only when asked.
class MergeStream {
 public:
  // Of two streams, the one with the higher `recency` holds the newer writes. `deletions` holds
  // the input's, and is null if it has none.
  MergeStream(const MergeInput& input, size_t recency, const DeletionIndex* deletions,
              FoundDeletions& found)
      : input_(&input), recency_(recency), deletions_(deletions), found_(&found) {}

  size_t recency() const { return recency_; }
  TimeRange range() const { return input_->range; }

  void MoveTo(size_t index) {
    index_ = index;
    opened_ = false;
    samples_ = {};
  }
  // Leaves out what is outside `range`, as SeriesIterator::Focus() allows. The samples that it
  // holds must not be later than the last focus.
  absl::Status Focus(TimeRange range);
  void EndSamples() {
    if (opened_) iter_->EndSamples();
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

  // After Open(): what is deleted from the series, sorted by the starts.
  std::span<const TimeRange> deleted() const { return deleted_; }
  // After Open(): the input's own iterator, which shows deleted samples too.
  SeriesIterator& unfiltered() { return *iter_; }

  // Appends the input's runs, deleted samples included. It leaves the stream where it is.
  absl::Status ReadRuns(std::vector<SampleRun>& out);
  // Replaces `out`.
  absl::Status ReadExemplars(std::vector<Exemplar>& out);

 private:
  void TakeUndeleted();

  const MergeInput* input_;
  size_t recency_;
  const DeletionIndex* deletions_;
  FoundDeletions* found_;
  std::unique_ptr<SeriesIterator> iter_;
  std::unique_ptr<SeriesIterator> runs_iter_;
  SampleCursor cursor_;
  size_t index_ = 0;
  bool opened_ = false;
  bool all_deleted_ = false;
  std::vector<TimeRange> deleted_;  // Sorted by their starts.
  size_t next_deleted_ = 0;         // Those before it have passed.
  SampleBatchView samples_;
  SampleBatchView rest_;  // The rest of the input's batch.
};

}  // namespace millrace::storage
