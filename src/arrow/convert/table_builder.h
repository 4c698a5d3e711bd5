#pragma once

#include <memory>
#include <string>
#include <vector>

#include "arrow/convert/histogram_column.h"
#include "arrow/convert/value_table.h"
#include "storage/read.h"

namespace millrace::arrow {

// Builds record batches from series. The columns are `timestamp` and `value`, then
// `start_timestamp` and `histogram` if any sample needs them, then one dictionary column per label,
// sorted by name. Labels are stored once per series, and are expanded to rows only by Describe().
class TableBuilder {
 public:
  // The columns beside times, values and labels.
  struct Extras {
    bool start_times = false;
    bool histograms = false;

    friend bool operator==(const Extras&, const Extras&) = default;
  };

  explicit TableBuilder(size_t max_labels) : max_labels_(max_labels) {}

  // The rows that follow have these labels, which may be in any order. If they break a write rule,
  // or make more than `max_labels` columns, it is InvalidArgument, and no row may follow.
  absl::Status StartSeries(LabelsView labels);

  void AddFloat(Timestamp time, FloatBits value, Timestamp start = kNoStartTime) {
    if (start != kNoStartTime) SetStartTime(start);
    times_.push_back(time);
    values_.push_back(value);
  }
  void AddHistogram(Timestamp time, const Histogram& histogram, Timestamp start = kNoStartTime);
  void Add(const storage::SampleBatchView& samples);

  // Adds these columns even if no row has needed them yet.
  void Include(Extras extras);
  Extras extras() const { return extras_; }
  size_t rows() const { return times_.size(); }
  size_t label_columns() const { return columns_.size(); }
  size_t dictionary_bytes() const;
  size_t histogram_bytes() const { return histograms_.bytes(); }

  // Updates schema() and batch() to show what was added. They are valid until the next change.
  // Columns that are all null share one buffer.
  void Describe();
  const ArrowField& schema() const { return schema_; }
  const ArrayView& batch() const { return batch_; }

  // Starts the next batch of the same table: the columns, dictionaries and current series stay.
  void ClearRows();
  // Starts another table, with the memory of this one.
  void Clear();

 private:
  struct Column {
    std::string label;
    std::string name;
    ValueTable values;
    ValueCode last_code = kAbsentValue;
    uint64_t last_series = 0;
    Buffer<ValueCode> codes;  // For each run, as far as the last run that has the label.
    Buffer<int32_t> dictionary_offsets;
    ByteBuffer indices;
    BitmapBuilder present;
  };

  absl::StatusOr<Column*> FindOrAddColumn(std::string_view label, LabelsView labels);
  void EndRun();
  void SetStartTime(Timestamp start);
  void DescribeSamples();
  void DescribeLabel(Column& column, ArrowField& field, ArrayView& array);
  template <typename Index>
  void ExpandIndices(Column& column);
  const char* Zeros();

  const size_t max_labels_;
  std::vector<std::unique_ptr<Column>> columns_;  // By label.
  std::vector<Column*> previous_columns_;         // Of the last series' labels, by position.
  std::vector<Column*> current_;                  // Those of the current series.
  uint64_t series_count_ = 0;
  Buffer<size_t> run_ends_;  // A run is the consecutive rows of one series.

  Extras extras_;
  Buffer<Timestamp> times_;
  Buffer<FloatBits> values_;
  BitmapBuilder has_value_;
  Buffer<Timestamp> start_times_;
  BitmapBuilder has_start_time_;
  HistogramColumnBuilder histograms_;
  ByteBuffer zeros_;

  ArrowField schema_ = {.type = {ArrowKind::kStruct}};
  ArrayView batch_;
};

}  // namespace millrace::arrow
