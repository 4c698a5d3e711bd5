#pragma once

#include "block/block_reader.h"
#include "block/summary/summary_group.h"

namespace millrace::block {

// Moves forward through one level of a series' summaries.
class SummaryCursor {
 public:
  // `block` and `page` must outlive the cursor's use. `series` is an index into the page.
  void Start(const BlockReader& block, const SeriesPage& page, size_t series, SummaryLevel level);

  // Whether the series has this level.
  bool exists() const { return exists_; }

  // Moves to the first summary that does not end before `time`. False if there is none.
  absl::StatusOr<bool> MoveTo(Timestamp time) {
    if (group_.size() == 0 || group_end_ < time) return MoveToGroup(time);
    for (const int64_t* const ends = group_[SummaryColumn::kLastTime]; ends[row_] < time;) ++row_;
    return true;
  }

  SummaryGroup& group() { return group_; }
  size_t row() const { return row_; }
  // Of the current summary.
  TimeRange times() {
    const Timestamp last = group_[SummaryColumn::kLastTime][row_];
    return {WrappingSub(last, group_[SummaryColumn::kDuration][row_]), last};
  }

  absl::Status Malformed() const;
  size_t memory_bytes() const;

 private:
  absl::StatusOr<bool> MoveToGroup(Timestamp time);

  const BlockReader* block_ = nullptr;
  std::span<const PageEntry> pages_;
  PageKind kind_ = PageKind::kHourly;
  bool exists_ = false;
  uint64_t next_ = 0;  // The addresses of the groups that are left.
  uint64_t end_ = 0;
  HeldPage<ByteBuffer> page_;
  SummaryGroup group_;
  Timestamp group_end_ = 0;
  size_t row_ = 0;
};

}  // namespace millrace::block
