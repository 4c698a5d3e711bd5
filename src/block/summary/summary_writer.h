#pragma once

#include <array>

#include "block/page_queue.h"
#include "block/summary/summary_rows.h"

namespace millrace::block {

// By level: the bytes of one series' summaries, and the pages of all.
using SummarySizes = std::array<uint64_t, kSummaryLevels.size()>;
using SummaryTables = std::array<PageTable, kSummaryLevels.size()>;

// Writes the summaries of one series after another, each level into a stream of its own.
class SummaryWriter {
 public:
  // `pages` must outlive the writer.
  explicit SummaryWriter(PageQueue& pages);

  void Add(SummaryLevel level, std::string_view group);
  SummarySizes EndSeries();
  // Queues the last pages.
  void Finish();
  SummaryTables tables() const {
    return {streams_[kHours].pages.table(), streams_[kDays].pages.table()};
  }

  size_t memory_bytes() const;

 private:
  // Records wait here, so that a level's pages lie together in the file and not among the data.
  struct Stream {
    void WriteWaiting();

    PageTableWriter pages;
    SummaryRecords waiting;
  };

  SummarySizes sizes_ = {};  // Of the open series.
  std::array<Stream, kSummaryLevels.size()> streams_;
};

}  // namespace millrace::block
