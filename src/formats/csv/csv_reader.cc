// Imports CSV with one sample per row. One column has the time, one has the value, and every other
// is a label:
//
//   __name__;room;timestamp;value
//   temperature;hall;03/04/2026 12:00;21,5
//   temperature;hall;25/04/2026 12:00;22,0
//
// csv_header.h finds the header and the delimiter, csv_record.h splits rows into cells, and
// csv_cell.h parses times and values. The reader first scans the look-ahead, about the first MiB,
// to infer each column's format: here 25/04 shows that the day comes first. Then it reads all rows.
//
// An invalid row is rejected and reported, and the import goes on. A cell that could mean two
// things ends the import, with an error that names the parameter to set.

#include "formats/csv/csv_reader.h"

#include <algorithm>
#include <deque>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "base/text.h"
#include "formats/csv/csv_cell.h"
#include "formats/csv/csv_header.h"
#include "formats/csv/csv_record.h"
#include "formats/text/series_cache.h"

namespace millrace::formats {
namespace {

constexpr std::string_view kNotUtf8 =
    " is not UTF-8; save the file as UTF-8, or set charset, for example to windows-1252";

class CsvReader {
 public:
  CsvReader(const CsvHeader& header, const storage::ImportOptions& options,
            storage::Importer& importer)
      : header_(header),
        options_(options),
        importer_(importer),
        series_cache_(importer),
        times_(options),
        values_(options.decimal, /*presume_point=*/header.delimiter == ',') {}

  absl::Status ReadAll(LineReader& lines) {
    MR_TRY(FindLabelColumns());
    MR_TRY(ScanLookAhead());
    CsvRecord record(header_.delimiter);
    bool is_complete = true;
    for (std::string_view line; lines.Next(line);) {
      if (lines.number() < header_.line) continue;
      if (is_complete) line_ = lines.number();
      is_complete = record.AddLine(line);
      if (record.pending_bytes() > LineReader::kMaxLineBytes) break;
      if (!is_complete || line_ <= header_.line) continue;
      if (lines.is_unterminated() && !HoldsNoData(record)) MR_TRY(CheckUnterminatedLine(line));
      MR_TRY(CheckRowNumber(record, line_));
      MR_TRY(ReadRow(record));
    }
    MR_TRY(lines.status());
    return is_complete ? absl::OkStatus() : ErrorInLine(line_, "a quote is never closed");
  }

 private:
  using Cells = std::span<const std::string_view>;

  struct LabelColumn {
    size_t index;
    std::string name;
  };

  absl::Status FindLabelColumns() {
    std::set<std::string, std::less<>> names;
    for (size_t i = 0; i < header_.cells.size(); ++i) {
      const std::string name = LabelOfCsvColumn(header_.cells[i]);
      if (!header_.cells[i].empty()) min_cells_ = i + 1;
      if (i == header_.time_column || i == header_.value_column) continue;
      if (name.empty()) {
        unnamed_columns_.push_back(i);
        continue;
      }
      if (!IsValidUtf8(name)) return ErrorInLine(header_.line, Cat(QuoteStart(name), kNotUtf8));
      if (!names.insert(name).second)
        return ErrorInLine(header_.line, Cat("two columns are named ", QuoteStart(name)));
      label_columns_.push_back({i, name});
    }
    if (!options_.metric.empty() || names.contains(kMetricNameLabel)) return absl::OkStatus();
    return ErrorInLine(header_.line,
                       "no column is named __name__; set metric to the metric's name");
  }

  // A first pass over the look-ahead, which stores nothing. A date such as 25/04/2026 further down
  // settles what 03/04/2026 means in the first row, and bad row numbers fail the import early.
  absl::Status ScanLookAhead() {
    CsvRecord record(header_.delimiter);
    std::string_view rows = header_.rows;
    for (uint64_t line = header_.line + 1; !rows.empty(); ++line) {
      if (!record.AddLine(TakeLine(rows))) continue;
      MR_TRY(CheckRowNumber(record, line));
      if (record.cells().size() < min_cells_) continue;
      Timestamp time = 0;
      FloatBits value = 0;
      if (times_.Parse(record.cells()[header_.time_column], time) != CellParseResult::kInvalid)
        values_.Parse(record.cells()[header_.value_column], value);
    }
    if (std::exchange(row_number_, std::nullopt))
      importer_.Warn("the first column has no name, and was left out as row numbers");
    return absl::OkStatus();
  }

  // RFC 4180 allows a last line without a line ending, and some spreadsheets write one. But a file
  // that was truncated inside its last cell looks the same.
  absl::Status CheckUnterminatedLine(std::string_view line) {
    if (line.ends_with('"') || line.ends_with('\r')) return absl::OkStatus();
    constexpr std::string_view kCause = "it has no line end, so it may have been cut short";
    if (options_.strict) return ErrorInLine(line_, kCause);
    importer_.Warn(Cat("line ", line_, ": ", kCause, "; strict refuses such a line"));
    return absl::OkStatus();
  }

  // pandas and R write row numbers in an unnamed first column, which is ignored. If the numbers do
  // not increase, they may identify series, and ignoring them would merge those series.
  absl::Status CheckRowNumber(const CsvRecord& record, uint64_t line) {
    if (unnamed_columns_.empty() || unnamed_columns_.front() != 0) return absl::OkStatus();
    if (RepeatsHeader(record.cells())) row_number_.reset();
    const std::string_view cell = record.cells()[0];
    if (cell.empty() || !std::ranges::all_of(cell, absl::ascii_isdigit)) return absl::OkStatus();
    uint64_t number = 0;
    if (!absl::SimpleAtoi(ToAbsl(cell), &number) || number <= row_number_) {
      return ErrorInLine(line, Cat("the first column has no name, and its ", QuoteStart(cell),
                                   " does not number the rows; name the column to make it a "
                                   "label, or remove it"));
    }
    row_number_ = number;
    return absl::OkStatus();
  }

  absl::Status ReadRow(const CsvRecord& record) {
    const Cells cells = record.cells();
    if (record.is_malformed()) return Reject(record, "text follows a closing quote");
    if (!FitsHeader(cells)) {
      return Reject(record, Cat("the row's ", cells.size(), " cells do not fit the ", min_cells_,
                                " columns that the header names"));
    }
    const std::string_view time_cell = cells[header_.time_column];
    const std::string_view value_cell = cells[header_.value_column];
    if (IsMissingCell(time_cell) || IsMissingCell(value_cell)) {
      if (!HoldsNoData(record)) importer_.Skip();
      return absl::OkStatus();
    }
    Timestamp time = 0;
    FloatBits value = 0;
    CellParseResult parsed = times_.Parse(time_cell, time);
    if (parsed != CellParseResult::kRead) return Reject(record, times_.error(), parsed);
    parsed = values_.Parse(value_cell, value);
    if (parsed != CellParseResult::kRead) return Reject(record, values_.error(), parsed);

    MR_TRY(series_cache_.FlushIfFull());
    if (const std::optional<uint32_t> series = SeriesOf(cells))
      importer_.AddFloat(line_, *series, time, value);
    return absl::OkStatus();
  }

  // A column without a name must be empty, unless it is the first and numbers the rows.
  bool FitsHeader(Cells cells) const {
    if (cells.size() < min_cells_) return false;
    for (const size_t i : unnamed_columns_) {
      if (i >= cells.size() || cells[i].empty()) continue;
      if (i > 0 || !std::ranges::all_of(cells[i], absl::ascii_isdigit)) return false;
    }
    return std::ranges::all_of(cells.subspan(min_cells_), &std::string_view::empty);
  }

  // The number of the row's series. Rejects the row if a label is not UTF-8.
  std::optional<uint32_t> SeriesOf(Cells cells) {
    key_.clear();
    for (const LabelColumn& column : label_columns_) {
      const std::string_view cell = cells[column.index];
      if (cell.empty()) continue;
      const uint64_t place_and_size = column.index << 32 | cell.size();
      std::memcpy(key_.Extend(sizeof(uint64_t)), &place_and_size, sizeof(uint64_t));
      key_.append(cell);
    }
    if (const std::optional<uint32_t> known = series_cache_.Find(key_.view())) return known;

    labels_.clear();
    unguarded_.clear();
    bool has_name = false;
    for (const LabelColumn& column : label_columns_) {
      std::string_view value = cells[column.index];
      if (value.empty()) continue;
      if (value.find('\'') != value.npos)
        value = unguarded_.emplace_back(WithoutFormulaGuards(value));
      if (!IsValidUtf8(value)) {
        importer_.Refuse(line_, [value] { return Cat(QuoteStart(value), kNotUtf8); });
        return std::nullopt;
      }
      has_name |= column.name == kMetricNameLabel;
      labels_.push_back({column.name, value});
    }
    if (!has_name) labels_.push_back({kMetricNameLabel, options_.metric});
    return series_cache_.Add(key_.view(), labels_);
  }

  // An empty row, a comment, a DOS end-of-file mark, or the header of a file that was appended.
  bool HoldsNoData(const CsvRecord& record) const {
    const Cells cells = record.cells();
    if (record.is_blank() || (cells.size() == 1 && cells[0] == "\x1a")) return true;
    if (cells[0].starts_with('#') && cells.size() != header_.cells.size()) return true;
    return RepeatsHeader(cells);
  }

  bool RepeatsHeader(Cells cells) const {
    return cells.size() == header_.cells.size() && cells[0].ends_with(header_.cells[0]) &&
           std::equal(cells.begin() + 1, cells.end(), header_.cells.begin() + 1);
  }

  // An ambiguous cell ends the import. Any other error rejects only its row.
  absl::Status Reject(const CsvRecord& record, std::string_view cause,
                      CellParseResult result = CellParseResult::kInvalid) {
    if (result == CellParseResult::kAmbiguous) return ErrorInLine(line_, cause);
    if (!HoldsNoData(record)) importer_.Refuse(line_, [cause] { return std::string(cause); });
    return absl::OkStatus();
  }

  const CsvHeader& header_;
  const storage::ImportOptions& options_;
  storage::Importer& importer_;
  SeriesCache series_cache_;
  TimeCellParser times_;
  ValueCellParser values_;
  std::vector<LabelColumn> label_columns_;
  std::vector<size_t> unnamed_columns_;
  size_t min_cells_ = 0;  // Up to the last column that has a name.
  uint64_t line_ = 0;     // Where the current row starts.
  std::optional<uint64_t> row_number_;
  ByteBuffer key_;
  std::vector<LabelView> labels_;
  std::deque<std::string> unguarded_;  // Values that `labels_` borrows.
};

}  // namespace

absl::Status ReadCsv(LineReader& lines, const storage::ImportOptions& options,
                     storage::Importer& importer) {
  const std::string_view start = lines.look_ahead();
  if (lines.has_seen_all() && start.find_first_not_of(" \t\r\n") == start.npos)
    return absl::OkStatus();
  MR_ASSIGN(const CsvHeader header, FindCsvHeader(start, options));
  return CsvReader(header, options, importer).ReadAll(lines);
}

}  // namespace millrace::formats
