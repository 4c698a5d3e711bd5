#include "arrow/convert/import.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "arrow/convert/sample_reader.h"
#include "arrow/convert/series_grouper.h"
#include "arrow/ipc/ipc_reader.h"
#include "base/text.h"

namespace millrace::arrow {
namespace {

class ArrowImport {
 public:
  ArrowImport(TableLayout& layout, storage::Importer& importer)
      : layout_(layout),
        importer_(importer),
        slice_rows_(std::min(kSliceRows, kSliceCells / layout.labels.size())),
        grouper_(layout) {}

  absl::Status Add(const ArrayView& batch) {
    MR_TRY(layout_.InferTimeUnit(batch));
    const SampleReader samples(layout_, batch);
    for (size_t first = 0; first < batch.length; first += slice_rows_) {
      if (grouper_.bytes() > kMaxGrouperBytes) {
        grouper_ = SeriesGrouper(layout_);
        numbers_.clear();
      }
      series_.resize(std::min(slice_rows_, batch.length - first));
      MR_TRY(grouper_.Group(batch, first, series_));
      numbers_.resize(grouper_.size(), {});
      MR_TRY(AddSlice(samples, first));
    }
    rows_before_ += batch.length;
    return absl::OkStatus();
  }

  uint64_t rows() const { return rows_before_; }

 private:
  static constexpr size_t kSliceRows = 64 << 10;
  static constexpr size_t kSliceCells = 1 << 20;
  static constexpr size_t kColumnRows = 256;
  static constexpr size_t kMaxGrouperBytes = 16 << 20;

  // A series' number in the importer's open batch.
  struct Number {
    uint64_t flushes = UINT64_MAX;
    uint32_t number = 0;
  };

  uint32_t NumberOf(uint32_t series) {
    Number& known = numbers_[series];
    if (known.flushes != flushes_) {
      grouper_.ReadLabels(series, labels_);
      known = {flushes_, importer_.AddSeries(labels_)};
    }
    return known.number;
  }

  absl::Status AddSlice(const SampleReader& samples, size_t first) {
    const bool is_plain = samples.all_floats() && !samples.has_start_times();
    for (std::span<const uint32_t> series = series_; !series.empty();) {
      if (importer_.is_full()) {
        MR_TRY(importer_.Flush());
        ++flushes_;
      }
      size_t added = 1;
      if (is_plain) {
        added = AddSomeFloats(samples, first, series);
      } else {
        AddRow(samples, first, series.front());
      }
      first += added;
      series = series.subspan(added);
    }
    return absl::OkStatus();
  }

  // Adds rows one column at a time, and returns how many. Only the first row may add a series,
  // whose labels can be long, so the importer's batch exceeds its limit by little.
  size_t AddSomeFloats(const SampleReader& samples, size_t first,
                       std::span<const uint32_t> series) {
    NumberOf(series.front());
    storage::SampleRows& rows = importer_.rows();
    const size_t max_rows = std::min(series.size(), kColumnRows);
    uint32_t* const numbers = rows.series.Room(max_rows);
    size_t count = 0;
    for (; count < max_rows && numbers_[series[count]].flushes == flushes_; ++count)
      numbers[count] = numbers_[series[count]].number;
    rows.series.SetEnd(numbers + count);
    samples.CopyFloats(first, count, rows.times.Extend(count), rows.values.Extend(count));
    uint64_t* const places = importer_.places().Extend(count);
    std::iota(places, places + count, rows_before_ + first + 1);
    return count;
  }

  void AddRow(const SampleReader& samples, size_t row, uint32_t series) {
    const uint64_t place = rows_before_ + row + 1;
    switch (samples.KindAt(row)) {
      case SampleReader::RowKind::kFloat:
        return importer_.AddFloat(place, NumberOf(series), samples.TimeAt(row),
                                  samples.ValueAt(row), samples.StartTimeAt(row));
      case SampleReader::RowKind::kHistogram:
        samples.ReadHistogram(row, histogram_);
        return importer_.AddHistogram(place, NumberOf(series), samples.TimeAt(row), histogram_,
                                      samples.StartTimeAt(row));
      case SampleReader::RowKind::kBadTime:
        return importer_.Refuse(place, [] { return std::string(kBadTimeCause); });
      case SampleReader::RowKind::kEmpty:
        return importer_.Skip();
    }
  }

  TableLayout& layout_;
  storage::Importer& importer_;
  const size_t slice_rows_;
  SeriesGrouper grouper_;
  Buffer<uint32_t> series_;  // Of the slice's rows.
  Buffer<Number> numbers_;   // By the grouper's series.
  uint64_t flushes_ = 0;
  uint64_t rows_before_ = 0;
  std::vector<LabelView> labels_;
  Histogram histogram_;
};

}  // namespace

absl::Status ReadArrow(ByteSource& in, const storage::ImportOptions& options,
                       storage::Importer& importer) {
  MR_ASSIGN(std::unique_ptr<IpcMessages> messages, IpcMessages::From(in, options.spool_dir));
  MR_ASSIGN(IpcReader reader,
            IpcReader::Open(std::move(messages), IpcBodies::kStable, options.memory));
  MR_ASSIGN(TableLayout layout, TableLayout::Of(reader.schema(), options));
  ArrowImport import(layout, importer);
  while (true) {
    const absl::StatusOr<std::optional<IpcBatch>> batch = reader.Next();
    if (batch.ok() && !batch->has_value()) return absl::OkStatus();
    const absl::Status status = batch.ok() ? import.Add((*batch)->array) : batch.status();
    if (absl::IsInvalidArgument(status)) {
      return Annotate(status, Cat("in the batch from row ", import.rows() + 1));
    }
    MR_TRY(status);
  }
}

}  // namespace millrace::arrow
