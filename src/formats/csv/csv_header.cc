#include "formats/csv/csv_header.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/csv/csv_cell.h"
#include "formats/csv/csv_record.h"
#include "formats/text/line_reader.h"
#include "storage/transfer/table_columns.h"

namespace millrace::formats {
namespace {

constexpr std::string_view kLabelColumnPrefix = "label:";

// Removes one record from `text`. Returns false if its quotes are not closed.
bool TakeRecord(std::string_view& text, CsvRecord& record) {
  while (!text.empty()) {
    if (record.AddLine(TakeLine(text))) return true;
  }
  return false;
}

std::optional<size_t> FindCell(CsvCells cells, std::string_view name) {
  const auto found = std::ranges::find_if(
      cells, [name](auto cell) { return EqualsIgnoreCase(cell.substr(0, cell.find(':')), name); });
  return found == cells.end() ? std::nullopt : std::optional<size_t>(found - cells.begin());
}

CsvDialect DialectOf(CsvCells cells) {
  const auto has = [cells](std::string_view name) { return FindCell(cells, name).has_value(); };
  if (has("__value__") && has("__timestamp__")) return CsvDialect::kVictoriaMetrics;
  const bool is_influx = has("_time") && (has("_measurement") || has("_field") || has("table"));
  return is_influx && !has(kMetricNameLabel) ? CsvDialect::kInflux : CsvDialect::kPlain;
}

// The line that might be a header, and the text below it.
class HeaderCandidate {
 public:
  HeaderCandidate(CsvCells cells, std::string_view below, char delimiter)
      : cells_(cells), below_(below), delimiter_(delimiter) {}

  bool HasTimesBelow(size_t column) const {
    return HasBelow(column, [](std::string_view cell) {
      const std::optional<EpochNumber> number = EpochNumber::Parse(cell);
      return number || IsDateCell(cell);
    });
  }

  // The first columns may number the rows.
  std::optional<size_t> ColumnAboveDates() const {
    constexpr size_t kMaxColumn = 3;
    for (size_t i = 0; i < std::min(cells_.size(), kMaxColumn); ++i) {
      if (IsDateCell(cells_[i])) break;
      if (HasBelow(i, IsDateCell)) return i;
    }
    return std::nullopt;
  }

 private:
  bool HasBelow(size_t column, bool (*is_time)(std::string_view)) const {
    const size_t width = cells_.rend() - std::find_if(cells_.rbegin(), cells_.rend(),
                                                      [](auto cell) { return !cell.empty(); });
    CsvRecord record(delimiter_);
    std::string_view text = below_;
    while (TakeRecord(text, record)) {
      const CsvCells row = record.cells();
      if (record.is_blank()) continue;
      return row.size() >= std::max(width, column + 1) && is_time(row[column]) &&
             std::ranges::all_of(row.subspan(std::min(row.size(), cells_.size())),
                                 &std::string_view::empty);
    }
    return false;
  }

  const CsvCells cells_;
  const std::string_view below_;
  const char delimiter_;
};

// Keeps the best of the lines that it is shown.
class HeaderSearch {
 public:
  explicit HeaderSearch(const storage::ImportOptions& options) : options_(options) {}

  // Returns whether the search is over.
  bool Try(std::string_view text, uint64_t line, char delimiter) {
    CsvRecord record(delimiter);
    if (!TakeRecord(text, record) || record.is_malformed() || record.cells().size() < 2)
      return false;
    const CsvCells cells = record.cells();
    const HeaderCandidate candidate(cells, text, delimiter);
    const size_t width = cells.size() - std::ranges::count(cells, "");
    absl::StatusOr<CsvHeader> header = CsvHeader::Named(cells, options_);
    if (header.ok()) {
      const bool has_values = storage::FindValueColumn(cells, options_).ok();
      const bool is_certain =
          has_values || candidate.HasTimesBelow(header->date_column.value_or(header->time_column));
      // A title such as "Date,2026-04-17" is no header.
      if (!has_values && (width < 2 || std::ranges::any_of(cells.first(2), IsDateCell)))
        return false;
      if (is_certain || !found_) found_ = {delimiter, line, *std::move(header), is_certain};
      return is_certain;
    }
    if (width > widest_ && !cells[0].starts_with('#')) {
      widest_ = width;
      error_ = ErrorInLine(line, Explain(cells, header.status()));
    }
    // A row of units may lie between a header and its dates.
    if (width == 0 || !options_.time_column.empty() || (found_ && found_->line + 1 == line))
      return false;
    const std::optional<size_t> column = candidate.ColumnAboveDates();
    if (!column || std::ranges::any_of(cells, [this](auto cell) {
          return storage::IsTimeColumnName(cell, options_);
        })) {
      return false;
    }
    const bool is_row = *column > 0 && EpochNumber::Parse(cells[0]);
    if (is_row || (found_ && found_->header.cells.size() == cells.size())) return false;
    found_ = {
        delimiter, line, {.cells = {cells.begin(), cells.end()}, .time_column = *column}, true};
    return true;
  }

  absl::StatusOr<CsvStart> result() const {
    if (found_) return *found_;
    return error_;
  }

 private:
  static std::string Explain(CsvCells cells, const absl::Status& error) {
    const auto is_time = [](std::string_view cell) {
      const std::optional<EpochNumber> number = EpochNumber::Parse(cell);
      return number ? number->PlausibleUnit().has_value() : IsDateCell(cell);
    };
    if (std::ranges::none_of(cells.first(std::min<size_t>(cells.size(), 32)), is_time))
      return std::string(error.message());
    return "the CSV has no header; add one line that names all its columns. For VictoriaMetrics's "
           "export, that is the text of its format parameter";
  }

  const storage::ImportOptions& options_;
  std::optional<CsvStart> found_;
  absl::Status error_ = absl::InvalidArgumentError("the CSV has no header that names its columns");
  size_t widest_ = 0;
};

}  // namespace

absl::StatusOr<CsvHeader> CsvHeader::Named(CsvCells cells, const storage::ImportOptions& options) {
  if (cells.size() == 3 && cells[1] == "error" && cells[2] == "reference" && cells[0].empty())
    return absl::InvalidArgumentError("InfluxDB wrote an error in place of a table; export again");
  CsvHeader header = {.dialect = DialectOf(cells)};
  if (header.dialect == CsvDialect::kPlain || !options.time_column.empty()) {
    MR_ASSIGN(header.time_column, storage::FindTimeColumn(cells, options));
  } else {
    const bool is_influx = header.dialect == CsvDialect::kInflux;
    header.time_column = FindCell(cells, is_influx ? "_time" : "__timestamp__").value_or(0);
  }
  if (options.time_column.empty() && EqualsIgnoreCase(cells[header.time_column], "time"))
    header.date_column = FindCell(cells, "date");
  header.cells.assign(cells.begin(), cells.end());
  return header;
}

absl::StatusOr<CsvStart> FindCsvStart(std::string_view text,
                                      const storage::ImportOptions& options) {
  constexpr uint64_t kMaxLinesAbove = 200;
  const bool is_binary = text.substr(0, 64).find('\0') != text.npos;
  HeaderSearch search(options);
  for (uint64_t line = 1; line <= kMaxLinesAbove && !text.empty(); ++line, TakeLine(text)) {
    for (const char delimiter : {',', ';', '\t', '|'}) {
      if (search.Try(text, line, delimiter)) return search.result();
    }
  }
  if (is_binary) return absl::InvalidArgumentError(ToAbsl(kNotText));
  return search.result();
}

std::string CsvColumnOfLabel(std::string_view name) {
  const bool is_taken = name.starts_with(kLabelColumnPrefix) ||
                        LabelOfCsvColumn(name) == kMetricNameLabel ||
                        storage::IsReservedColumnName(name);
  return Cat(is_taken && name != kMetricNameLabel ? kLabelColumnPrefix : "", name);
}

std::string LabelOfCsvColumn(std::string_view cell) {
  if (EqualsIgnoreCase(cell, kMetricNameLabel)) return std::string(kMetricNameLabel);
  const size_t start = cell.starts_with(kLabelColumnPrefix) ? kLabelColumnPrefix.size() : 0;
  return WithoutFormulaGuards(cell).substr(start);
}

}  // namespace millrace::formats
