#include "arrow/convert/import.h"

#include <algorithm>
#include <numeric>
#include <span>

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>

#include "arrow/convert/column_plan.h"
#include "arrow/convert/sample_reader.h"
#include "arrow/convert/series_grouper.h"
#include "arrow/ipc/ipc_reader.h"
#include "base/text.h"
#include "storage/transfer/local_times.h"

namespace millrace::arrow {
namespace {

class ArrowImport {
 public:
  // `time_field` is the layout's column of times.
  ArrowImport(TableLayout layout, const ArrowField& time_field,
              const storage::ImportOptions& options, storage::Importer& importer)
      : layout_(std::move(layout)),
        zone_(time_field.has_zone ? std::nullopt : options.time_zone),
        importer_(importer),
        slice_rows_(std::min(kSliceRows, kSliceCells / layout_.labels.size())),
        grouper_(layout_) {}

  absl::Status Add(const ArrayView& batch) {
    MR_TRY(layout_.InferTimeUnit(batch));
    std::vector<SampleReader> readers;
    for (const ReadingColumn& reading : layout_.readings)
      readers.emplace_back(layout_, batch, reading.column);
    if (readers.empty()) readers.emplace_back(layout_, batch);
    // Epoch numbers are never local.
    if (zone_ && !local_times_ && (!layout_.time.type.is_integer() || layout_.time.is_date_number))
      StartLocalTimes(readers[0], batch);
    for (size_t first = 0; first < batch.length; first += slice_rows_) {
      if (grouper_.bytes() > kMaxGrouperBytes) {
        grouper_ = SeriesGrouper(layout_);
        numbers_.clear();
        reading_numbers_.clear();
      }
      series_.resize(std::min(slice_rows_, batch.length - first));
      MR_TRY(grouper_.Group(batch, first, series_));
      numbers_.resize(grouper_.size(), {});
      const bool is_plain = layout_.readings.empty() && !local_times_ && readers[0].all_floats() &&
                            !readers[0].has_start_times();
      MR_TRY(is_plain ? AddFloats(readers[0], first) : AddRows(readers, first));
    }
    rows_before_ += batch.length;
    return absl::OkStatus();
  }

  void Finish() {
    if (const auto doubt = local_times_ ? local_times_->Doubt() : std::nullopt)
      importer_.Warn(*doubt);
  }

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

  uint32_t NumberOf(uint32_t series, size_t reading) {
    if (layout_.readings.empty()) return NumberOf(series);
    const auto [entry, is_new] = reading_numbers_.try_emplace({series, reading});
    if (is_new) {
      grouper_.ReadLabels(series, labels_);
      storage::AddColumnLabels(layout_.readings[reading].labels.view(), labels_);
      entry->second = importer_.AddSeries(labels_);
    }
    return entry->second;
  }

  absl::Status FlushIfFull() {
    if (!importer_.is_full()) return absl::OkStatus();
    ++flushes_;
    reading_numbers_.clear();
    return importer_.Flush();
  }

  void StartLocalTimes(const SampleReader& samples, const ArrayView& batch) {
    local_times_.emplace(zone_.value_or(absl::UTCTimeZone()));
    for (size_t row = 0; row < std::min(batch.length, kSliceRows); ++row) {
      if (batch.children[layout_.time.position].IsValid(row))
        local_times_->Learn(samples.TimeAt(row));
    }
  }

  absl::Status AddFloats(const SampleReader& samples, size_t first) {
    for (size_t done = 0; done < series_.size();) {
      MR_TRY(FlushIfFull());
      done +=
          AddSomeFloats(samples, first + done, std::span<const uint32_t>(series_).subspan(done));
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

  absl::Status AddRows(std::span<const SampleReader> readers, size_t first) {
    for (size_t i = 0; i < series_.size(); ++i) MR_TRY(AddRow(readers, first + i, series_[i]));
    return absl::OkStatus();
  }

  absl::Status AddRow(std::span<const SampleReader> readers, size_t row, uint32_t series) {
    using RowKind = SampleReader::RowKind;
    const uint64_t place = rows_before_ + row + 1;
    std::optional<Timestamp> time;
    for (size_t reading = 0; reading < readers.size(); ++reading) {
      const SampleReader& samples = readers[reading];
      const RowKind kind = samples.KindAt(row);
      if (kind == RowKind::kEmpty) continue;
      if (!time) {
        const absl::StatusOr<Timestamp> utc = kind == RowKind::kBadTime
                                                  ? absl::OutOfRangeError(ToAbsl(kBadTimeCause))
                                                  : ToUtc(samples.TimeAt(row), series);
        if (absl::IsOutOfRange(utc.status())) {
          importer_.Refuse(place, [&] { return std::string(utc.status().message()); });
          return absl::OkStatus();
        }
        MR_ASSIGN(time, utc);
      }
      MR_TRY(FlushIfFull());
      const uint32_t number = NumberOf(series, reading);
      if (kind == RowKind::kFloat) {
        importer_.AddFloat(place, number, *time, samples.ValueAt(row), samples.StartTimeAt(row));
      } else {
        samples.ReadHistogram(row, histogram_);
        importer_.AddHistogram(place, number, *time, histogram_, samples.StartTimeAt(row));
      }
    }
    if (!time) importer_.Skip();
    return absl::OkStatus();
  }

  absl::StatusOr<Timestamp> ToUtc(Timestamp time, uint32_t series) {
    if (!local_times_) return time;
    // The grouper's numbers start again when it is full, so the labels identify the series.
    uint64_t key = 0;
    grouper_.ForEachLabel(series, [&key](std::string_view name, std::string_view value) {
      key = absl::Hash<std::tuple<uint64_t, std::string_view, std::string_view>>()(
          {key, name, value});
    });
    return local_times_->ToUtc(time, key);
  }

  TableLayout layout_;
  const std::optional<absl::TimeZone> zone_;
  std::optional<storage::LocalTimes> local_times_;
  storage::Importer& importer_;
  const size_t slice_rows_;
  SeriesGrouper grouper_;
  Buffer<uint32_t> series_;  // Of the slice's rows.
  Buffer<Number> numbers_;   // By the grouper's series.
  // In a wide table: by the grouper's series and the reading, for the open batch.
  absl::flat_hash_map<std::pair<uint32_t, size_t>, uint32_t> reading_numbers_;
  uint64_t flushes_ = 0;
  uint64_t rows_before_ = 0;
  std::vector<LabelView> labels_;
  Histogram histogram_;
};

absl::StatusOr<std::unique_ptr<ArrowImport>> StartArrowImport(const ArrowField& schema,
                                                              const ArrayView* batch,
                                                              const storage::ImportOptions& options,
                                                              storage::Importer& importer) {
  MR_ASSIGN(const storage::ColumnPlan plan, PlanArrowColumns(schema, batch, options));
  MR_ASSIGN(TableLayout layout, TableLayout::Of(schema, plan, options));
  if (options.time_zone && layout.start_time &&
      !schema.children[layout.start_time->position].has_zone)
    return absl::InvalidArgumentError(
        "time_zone does not apply to start_timestamp; give that column a zone");
  for (const std::string& warning : plan.warnings) importer.Warn(warning);
  const ArrowField& time_field = schema.children[layout.time.position];
  return std::make_unique<ArrowImport>(std::move(layout), time_field, options, importer);
}

}  // namespace

absl::Status ReadArrow(ByteSource& in, const storage::ImportOptions& options,
                       storage::Importer& importer) {
  MR_ASSIGN(std::unique_ptr<IpcMessages> messages, IpcMessages::From(in, options.spool_dir));
  MR_ASSIGN(IpcReader reader,
            IpcReader::Open(std::move(messages), IpcBodies::kStable, options.memory));
  MR_TRY(CheckColumnTypes(reader.schema()));
  std::unique_ptr<ArrowImport> import;
  uint64_t rows = 0;
  const auto in_batch = [&rows](const absl::Status& status) {
    return absl::IsInvalidArgument(status)
               ? Annotate(status, Cat("in the batch from row ", rows + 1))
               : status;
  };
  while (true) {
    const absl::StatusOr<std::optional<IpcBatch>> batch = reader.Next();
    MR_TRY(in_batch(batch.status()));
    const ArrayView* const array = batch->has_value() ? &(*batch)->array : nullptr;
    if (array != nullptr && array->length == 0) continue;
    if (import == nullptr) {
      MR_ASSIGN(import, StartArrowImport(reader.schema(), array, options, importer));
    }
    if (array == nullptr) break;
    MR_TRY(in_batch(import->Add(*array)));
    rows += array->length;
  }
  import->Finish();
  return absl::OkStatus();
}

}  // namespace millrace::arrow
