#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "arrow/convert/sample_reader.h"
#include "arrow/convert/series_grouper.h"
#include "arrow/directory/mapped_file.h"
#include "arrow/ipc/ipc_reader.h"
#include "storage/read.h"

namespace millrace::arrow {

// Whether the metric's name passes the matchers that test it.
bool MayMatchMetric(std::span<const Matcher> selector, std::string_view metric);

// Records which rows of an Arrow file belong to each series, so that samples are read in place.
// Immutable, and so thread-safe. The file must outlive it.
class ArrowFileIndex {
 public:
  // Evenly spaced rows of one batch, all floats or all histograms. Adjacent rows have a stride of
  // 1. In a table that lists the series a, b, c for each scrape, b is one run with first 1 and
  // stride 3.
  struct Run {
    uint32_t batch;
    uint32_t first;
    uint32_t stride;
    uint32_t count;

    size_t row(size_t i) const { return first + i * stride; }
  };

  // `reader` reads `file` in place, and `layout` is that of its schema.
  static absl::StatusOr<std::unique_ptr<ArrowFileIndex>> Build(const MappedFile& file,
                                                               IpcReader reader,
                                                               TableLayout layout);
  ArrowFileIndex(const MappedFile& file, TableLayout layout)
      : file_(file), layout_(std::move(layout)), grouper_(layout_) {}
  ArrowFileIndex(const ArrowFileIndex&) = delete;

  // The index must outlive the result.
  std::unique_ptr<storage::SeriesSet> Select(std::span<const Matcher> selector,
                                             TimeRange range) const;
  // Sorted.
  std::vector<std::string_view> Metrics() const;
  bool HasLabelColumn(std::string_view name) const {
    return std::ranges::find(layout_.labels, name, &LabelColumn::name) != layout_.labels.end();
  }
  const MappedFile& file() const { return file_; }
  // From the first sample to the last.
  TimeRange range() const { return range_; }

  void ReadLabels(uint32_t series, std::vector<LabelView>& out) const {
    grouper_.ReadLabels(series, out);
  }
  // In strictly increasing time order.
  std::span<const Run> runs(uint32_t series) const { return series_[series].runs; }
  const SampleReader& samples(const Run& run) const { return batches_[run.batch]->samples; }

 private:
  struct Batch {
    Batch(const TableLayout& layout, IpcBatch read)
        : data(std::move(read)), samples(layout, data.array) {}

    IpcBatch data;
    SampleReader samples;
  };
  struct Series {
    std::vector<Run> runs;
    TimeRange range = TimeRange::Empty();
    bool in_order = true;
  };

  absl::Status Finish();
  absl::Status AddBatch(IpcBatch read);
  absl::Status AddRow(uint32_t batch, uint32_t row, Series& series);
  void Append(uint32_t batch, uint32_t row, std::vector<Run>& runs) const;
  void OrderByTime(Series& series) const;

  const MappedFile& file_;
  TableLayout layout_;
  SeriesGrouper grouper_;
  std::vector<std::unique_ptr<Batch>> batches_;
  std::vector<Series> series_;
  std::vector<uint32_t> order_;  // The series with a sample, by labels.
  std::map<std::string_view, std::vector<uint32_t>> places_by_metric_;  // In `order_`.
  TimeRange range_ = TimeRange::Empty();
};

}  // namespace millrace::arrow
