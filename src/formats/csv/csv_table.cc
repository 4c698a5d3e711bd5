#include "formats/csv/csv_table.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/csv/csv_record.h"
#include "formats/text/line_reader.h"
#include "storage/transfer/series_name.h"

namespace millrace::formats {
namespace {

// VictoriaMetrics's header gives the unit of its times.
storage::ImportOptions OptionsForTable(const CsvHeader& header, storage::ImportOptions options) {
  if (header.dialect != CsvDialect::kVictoriaMetrics || options.time_unit) return options;
  const std::string_view name = header.cells[header.time_column];
  if (name.ends_with(":unix_s")) options.time_unit = storage::EpochUnit::kSeconds;
  if (name.ends_with(":unix_ms") || name == "__timestamp__")
    options.time_unit = storage::EpochUnit::kMilliseconds;
  if (name.ends_with(":unix_ns")) options.time_unit = storage::EpochUnit::kNanoseconds;
  return options;
}

// Removes the label, and returns its value.
std::string_view TakeInfluxLabel(std::vector<LabelView>& labels, std::string_view name) {
  const auto found = std::ranges::find_if(
      labels, [name](LabelView label) { return EqualsIgnoreCase(label.name, name); });
  if (found == labels.end()) return {};
  const std::string_view value = found->value;
  labels.erase(found);
  return value;
}

}  // namespace

CsvTable::CsvTable(CsvHeader header, uint64_t header_line, CsvAnnotations annotations,
                   char delimiter, const storage::ImportOptions& options,
                   storage::Importer& importer)
    : header_(std::move(header)),
      header_line_(header_line),
      annotations_(std::move(annotations)),
      options_(OptionsForTable(header_, options)),
      importer_(importer),
      series_cache_(importer),
      times_(options_),
      values_(options.decimal, /*presume_point=*/delimiter == ',') {
  if (options.time_zone) local_times_.emplace(*options.time_zone);
}

absl::Status CsvTable::Add(const CsvRow& row) {
  if (layout_) return Read(row);
  first_rows_.Add(row);
  return first_rows_.bytes() < LineReader::kLookAheadBytes ? absl::OkStatus() : ReadFirstRows();
}

absl::Status CsvTable::Finish() {
  if (!layout_) MR_TRY(ReadFirstRows());
  if (const auto doubt = local_times_ ? local_times_->Doubt() : std::nullopt)
    importer_.Warn(*doubt);
  return absl::OkStatus();
}

absl::Status CsvTable::ReadFirstRows() {
  const size_t sampled =
      sampled_ == 0 ? first_rows_.size() : std::min(sampled_, first_rows_.size());
  absl::StatusOr<CsvLayout> layout =
      CsvLayout::Of(header_, annotations_, first_rows_, sampled, options_);
  if (!layout.ok()) return Annotate(layout.status(), Cat("line ", header_line_));
  layout_ = *std::move(layout);
  for (const std::string& warning : layout_->warnings) importer_.Warn(warning);
  for (size_t i = 0; i < first_rows_.size(); ++i) Learn(first_rows_.Get(i));
  values_.StartStoring();
  for (size_t i = 0; i < first_rows_.size(); ++i) MR_TRY(Read(first_rows_.Get(i)));
  first_rows_ = {};
  return absl::OkStatus();
}

// A date such as 25/04/2026 further down settles what 03/04/2026 means in the first row.
void CsvTable::Learn(const CsvRow& row) {
  if (!Misfit(row).empty()) return;
  Timestamp time = 0;
  const CellParseResult parsed = times_.Parse(TimeCell(row.cells), time);
  if (parsed == CellParseResult::kInvalid) return;
  if (parsed == CellParseResult::kRead && local_times_) local_times_->Learn(time);
  FloatBits value = 0;
  for (const CsvLayout::Reading& reading : layout_->readings) {
    const std::string_view cell = row.cells[reading.column];
    if (!reading.is_text && !IsMissingCell(cell)) values_.Parse(cell, value);
  }
}

absl::Status CsvTable::Read(const CsvRow& row) {
  if (const std::string misfit = Misfit(row); !misfit.empty()) return Reject(row, misfit);
  const auto is_missing = [&](const CsvLayout::Reading& reading) {
    return IsMissingCell(row.cells[reading.column]);
  };
  if (IsMissingCell(row.cells[header_.time_column]) ||
      std::ranges::all_of(layout_->readings, is_missing)) {
    importer_.Skip();
    return absl::OkStatus();
  }
  Timestamp time = 0;
  const CellParseResult parsed = times_.Parse(TimeCell(row.cells), time);
  if (parsed != CellParseResult::kRead) return Reject(row, times_.error(), parsed);
  MakeKey(row.cells);
  if (!local_times_ || !times_.is_local()) return ReadValues(row, time);

  const absl::StatusOr<Timestamp> utc =
      local_times_->ToUtc(time, FingerprintOf(key_.view(), 0).low);
  if (utc.ok()) return ReadValues(row, *utc);
  return Reject(
      row, std::string(utc.status().message()),
      absl::IsOutOfRange(utc.status()) ? CellParseResult::kInvalid : CellParseResult::kAmbiguous);
}

absl::Status CsvTable::ReadValues(const CsvRow& row, Timestamp time) {
  const size_t labels_end = key_.size();
  for (const CsvLayout::Reading& reading : layout_->readings) {
    const std::string_view cell = row.cells[reading.column];
    if (IsMissingCell(cell)) continue;
    if (reading.is_text) {
      importer_.Skip();
      importer_.Warn("fields of text were left out");
      continue;
    }
    FloatBits value = 0;
    if (const CellParseResult parsed = values_.Parse(cell, value);
        parsed != CellParseResult::kRead) {
      MR_TRY(Reject(row, values_.error(), parsed));
      continue;
    }
    // The only NaN that VictoriaMetrics stores is the stale marker.
    if (header_.dialect == CsvDialect::kVictoriaMetrics && std::isnan(FromBits(value)))
      value = kStaleMarker;
    MR_TRY(series_cache_.FlushIfFull());
    key_.resize(labels_end);
    PutFixed<uint32_t>(key_, reading.column);
    if (const std::optional<uint32_t> series = SeriesOf(row, reading))
      importer_.AddFloat(row.line, *series, time, value);
  }
  return absl::OkStatus();
}

std::string CsvTable::Misfit(const CsvRow& row) const {
  if (row.is_malformed) return "text follows a closing quote";
  const CsvCells cells = row.cells;
  if (cells.size() < layout_->min_cells ||
      !std::ranges::all_of(cells.subspan(layout_->min_cells), &std::string_view::empty)) {
    return Cat("the row's ", cells.size(), " cells do not fit the ", layout_->min_cells,
               " columns that the header names");
  }
  for (const size_t i : layout_->empty_columns) {
    if (!cells[i].empty() && i != header_.time_column)
      return Cat("column ", i + 1, " has no name, but the row has ", QuoteStart(cells[i]),
                 " in it");
  }
  return "";
}

std::string_view CsvTable::TimeCell(CsvCells cells) {
  if (!layout_->date_column) return cells[header_.time_column];
  joined_time_ = Cat(cells[*layout_->date_column], " ", cells[header_.time_column]);
  return joined_time_;
}

std::string_view CsvTable::LabelCell(CsvCells cells, size_t column) const {
  const bool has_default = cells[column].empty() && column < annotations_.defaults.size();
  return has_default ? annotations_.defaults[column] : cells[column];
}

void CsvTable::MakeKey(CsvCells cells) {
  key_.clear();
  for (const CsvLayout::Label& label : layout_->labels) {
    const std::string_view cell = cells[label.column];
    if (cell.empty()) continue;
    PutFixed<uint64_t>(key_, label.column << 32 | cell.size());
    key_.append(cell);
  }
}

// Rejects the reading if a label is not UTF-8.
std::optional<uint32_t> CsvTable::SeriesOf(const CsvRow& row, const CsvLayout::Reading& reading) {
  if (const std::optional<uint32_t> known = series_cache_.Find(key_.view())) return known;
  labels_.clear();
  texts_.clear();
  for (const CsvLayout::Label& label : layout_->labels) {
    std::string_view value = LabelCell(row.cells, label.column);
    if (value.empty()) continue;
    if (header_.dialect == CsvDialect::kPlain && value.find('\'') != value.npos)
      value = texts_.emplace_back(WithoutFormulaGuards(value));
    if (!IsValidUtf8(value)) {
      importer_.Refuse(row.line, [value] { return Cat(QuoteStart(value), kNotUtf8); });
      return std::nullopt;
    }
    labels_.push_back({label.name, value});
  }
  std::string_view metric = options_.metric;
  if (header_.dialect == CsvDialect::kInflux) {
    const std::string_view measurement = TakeInfluxLabel(labels_, "_measurement");
    const std::string_view field =
        reading.field.empty() ? TakeInfluxLabel(labels_, "_field") : reading.field;
    if (!measurement.empty() || !field.empty())
      metric = texts_.emplace_back(storage::InfluxMetricName(measurement, field));
  }
  if (LabelValue(labels_, kMetricNameLabel).empty()) labels_.push_back({kMetricNameLabel, metric});
  storage::AddColumnLabels(reading.labels.view(), labels_);
  return series_cache_.Add(key_.view(), labels_);
}

absl::Status CsvTable::Reject(const CsvRow& row, std::string_view cause, CellParseResult result) {
  if (result == CellParseResult::kAmbiguous) return ErrorInLine(row.line, cause);
  importer_.Refuse(row.line, [cause] { return std::string(cause); });
  return absl::OkStatus();
}

}  // namespace millrace::formats
