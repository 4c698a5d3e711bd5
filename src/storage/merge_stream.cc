#include "storage/merge_stream.h"

#include <algorithm>

namespace millrace::storage {

absl::Status MergeStream::Open() {
  if (opened_) return absl::OkStatus();
  if (iter_ == nullptr) iter_ = input_->series->NewIterator();
  MR_TRY(iter_->Seek(index_));
  opened_ = true;
  cursor_.Reset(*iter_);
  rest_ = {};
  all_deleted_ = false;
  deleted_.clear();
  next_deleted_ = 0;
  if (deletions_ == nullptr) return absl::OkStatus();
  if (std::exchange(found_->index, deletions_) != deletions_)
    deletions_->FindRanges(labels(), found_->ranges);
  deleted_ = found_->ranges;
  for (const TimeRange one : deleted_) all_deleted_ |= one.Covers(range());
  return absl::OkStatus();
}

absl::Status MergeStream::Focus(TimeRange range) {
  MR_TRY(Open());
  samples_ = rest_ = {};
  cursor_.Focus(range);
  return absl::OkStatus();
}

absl::Status MergeStream::Fill() {
  MR_TRY(Open());
  if (deleted_.empty()) {
    MR_ASSIGN(samples_, cursor_.Next());
    return absl::OkStatus();
  }
  while (samples_.empty() && !all_deleted_) {
    if (rest_.empty()) {
      MR_ASSIGN(rest_, cursor_.Next());
      if (rest_.empty()) break;
    }
    TakeUndeleted();
  }
  return absl::OkStatus();
}

// Moves the samples before the next deleted range to samples_, or drops those inside it.
void MergeStream::TakeUndeleted() {
  const std::span<const Timestamp> times = rest_.times;
  while (next_deleted_ < deleted_.size() && deleted_[next_deleted_].max < times.front()) {
    ++next_deleted_;
  }
  size_t count = times.size();
  if (next_deleted_ < deleted_.size()) {
    count = std::ranges::lower_bound(times, deleted_[next_deleted_].min) - times.begin();
  }
  samples_ = rest_.Slice(0, count);
  if (count == 0) {
    count = std::ranges::upper_bound(times, deleted_[next_deleted_].max) - times.begin();
  }
  rest_ = rest_.Slice(count, times.size() - count);
}

absl::Status MergeStream::ReadRuns(std::vector<SampleRun>& out) {
  if (runs_iter_ == nullptr) runs_iter_ = input_->series->NewIterator();
  MR_TRY(runs_iter_->Seek(index_));
  return runs_iter_->ReadRuns(out);
}

absl::Status MergeStream::ReadExemplars(std::vector<Exemplar>& out) {
  MR_TRY(Open());
  MR_TRY(iter_->ReadExemplars(out));
  for (const TimeRange deleted : deleted_) {
    std::erase_if(out, [&](const Exemplar& exemplar) { return deleted.Contains(exemplar.time); });
  }
  return absl::OkStatus();
}

}  // namespace millrace::storage
