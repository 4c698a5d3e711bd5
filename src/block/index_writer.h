#pragma once

#include <cstdint>
#include <vector>

#include "block/index_pages.h"
#include "block/label_interner.h"
#include "block/page_queue.h"
#include "block/summary/summary_writer.h"

namespace millrace::block {

// Keeps a short record of each series, and writes the index from them once all labels are known.
class IndexWriter {
 public:
  absl::StatusOr<uint32_t> NumberOf(const LabelView& label);
  // Returns InvalidArgument unless the labels come after those of the call before. Leaves other
  // numbers in `row`.
  absl::Status StartSeries(Buffer<uint32_t>& row);
  // Keeps the series that was started last. Its chunks follow those of the series kept before it.
  void KeepSeries(TimeRange range, uint64_t sample_bytes, uint64_t exemplar_bytes,
                  SummarySizes summary_bytes);

  uint32_t series_count() const { return series_count_; }
  // As BlockWriter::peak_bytes().
  size_t peak_bytes() const;
  // Formats the labels of the series that was started last, for messages.
  std::string FormatSeries() const { return Format(started_row_); }

  // Writes the pages of series, postings and labels, and enters them in `directory`.
  absl::Status Finish(const PageTable& data, const SummaryTables& summaries, PageWriter& file,
                      RunTasks run, BlockDirectory& directory);

 private:
  // The sections of a series page. Until the page is written, labels have the interner's numbers.
  struct PendingPage {
    ByteBuffer label_rows;
    ByteBuffer times;
    ByteBuffer sizes;
    uint32_t series = 0;
    TimeRange range = TimeRange::Empty();
    uint64_t data_begin = 0;
    uint64_t data_end = 0;
    std::array<ByteBuffer, kSummaryLevels.size()> summary_sizes;
    SummarySizes summary_begin = {};
    SummarySizes summary_bytes = {};
  };

  std::string Format(std::span<const uint32_t> row) const;
  // Calls visit(label, begin, end) for runs of series that have a label: each label's in order.
  template <typename Visit>
  void ForEachPostingRun(Visit visit) const;

  static ByteBuffer BuildSeriesPage(const PendingPage& page, const PageTable& data,
                                    const SummaryTables& summaries);
  absl::Status WriteSeries(const PageTable& data, const SummaryTables& summaries,
                           std::span<const uint32_t> ranks, PageWriter& file, RunTasks run,
                           PageTable& table);
  // Fills in `lists`, and returns the bytes that they refer to.
  ByteBuffer EncodePostings(std::span<PostingsRef> lists) const;
  absl::Status WriteLabels(std::span<const uint32_t> sorted, std::span<const PostingsRef> lists,
                           PageQueue& pages, RunTasks run, BlockDirectory& directory) const;

  LabelInterner labels_;
  Buffer<bool> label_is_kept_;
  std::vector<PendingPage> pending_;
  size_t full_pages_bytes_ = 0;
  uint32_t series_count_ = 0;
  bool has_started_ = false;
  Buffer<uint32_t> started_row_;
  Buffer<uint32_t> kept_row_;
  TimeRange kept_range_;
};

}  // namespace millrace::block
