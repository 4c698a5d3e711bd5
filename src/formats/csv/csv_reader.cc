// Imports CSV: one table, or several, each under its own header.
//
//   Readings of April
//   __name__;room;timestamp;value
//   temperature;hall;03/04/2026 12:00;21,5
//   temperature;hall;25/04/2026 12:00;22,0
//
// csv_header.h finds the first header and the delimiter, and csv_record.h splits lines into cells.
// This file sorts the records into titles, headers and rows. csv_layout.h works out what a table's
// columns mean, and csv_table.h turns its rows into samples, with the parsers of csv_cell.h.

#include "formats/csv/csv_reader.h"

#include <algorithm>
#include <memory>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "formats/csv/csv_cut_check.h"
#include "formats/csv/csv_record.h"
#include "formats/csv/csv_table.h"
#include "formats/text/last_line.h"

namespace millrace::formats {
namespace {

bool StartsWithDigit(std::string_view cell) {
  return !cell.empty() && absl::ascii_isdigit(cell.front());
}

class CsvReader {
 public:
  CsvReader(const CsvStart& start, const storage::ImportOptions& options,
            storage::Importer& importer)
      : start_(start), options_(options), importer_(importer), record_(start.delimiter) {}

  absl::Status ReadAll(LineReader& lines) {
    absl::Status status = ReadRecords(lines);
    // The rows that are held back lie before the fault.
    if (table_ == nullptr || has_table_failed_) return status;
    MR_TRY(AddStrayRows());
    MR_TRY(table_->Finish());
    return status;
  }

 private:
  static constexpr size_t kMaxTitleRows = 200;

  absl::Status ReadRecords(LineReader& lines) {
    bool is_complete = true;
    for (std::string_view line; lines.Next(line);) {
      if (lines.number() < start_.line) {
        CsvRecord title(start_.delimiter);
        if (title.AddLine(line)) annotations_.Add(title.cells());
        continue;
      }
      if (is_complete) line_ = lines.number();
      is_complete = record_.AddLine(line);
      if (record_.pending_bytes() > LineReader::kMaxLineBytes) break;
      if (!is_complete) continue;
      if (lines.is_unterminated()) unterminated_line_ = line;
      MR_TRY(table_ == nullptr ? StartTable(start_.header, line) : ReadRecord(line));
    }
    MR_TRY(lines.status());
    return is_complete ? absl::OkStatus() : ErrorInLine(line_, "a quote is never closed");
  }

  absl::Status ReadRecord(std::string_view line) {
    const CsvCells cells = record_.cells();
    const CsvHeader& header = table_->header();
    const std::string_view time =
        header.time_column < cells.size() ? cells[header.time_column] : "";
    if (StartsWithDigit(time) && !expects_header_) return AddRow();

    if (record_.is_blank() || (cells.size() == 1 && cells[0] == "\x1a")) {
      follows_blank_ = true;
      return absl::OkStatus();
    }
    if (annotations_.Add(cells)) {
      expects_header_ = true;
      return absl::OkStatus();
    }
    if (cells[0].starts_with('#') && cells.size() != header.cells.size()) return absl::OkStatus();
    if (!expects_header_ && RepeatsHeader(cells)) {
      stray_rows_.Clear();
      unknown_header_line_.reset();
      table_->NoteRepeatedHeader();
      return absl::OkStatus();
    }
    return ReadHeaderOrRow(line, time);
  }

  absl::Status ReadHeaderOrRow(std::string_view line, std::string_view time) {
    const CsvCells cells = record_.cells();
    const bool has_number =
        std::ranges::any_of(cells, [](auto cell) { return ParseValue(cell).has_value(); });
    const bool names_time = std::ranges::any_of(
        cells, [this](auto cell) { return storage::IsTimeColumnName(cell, options_); });
    if (expects_header_ || (names_time && cells.size() > 1 && !IsDateCell(time) &&
                            !(has_number && IsMissingCell(time)))) {
      absl::StatusOr<CsvHeader> header = CsvHeader::Named(WithoutMark(cells), options_);
      if (header.ok()) return StartTable(*std::move(header), line);
      if (expects_header_) return ErrorInLine(line_, std::string(header.status().message()));
    }
    if (std::ranges::all_of(cells, IsMissingCell) || has_number || IsDateCell(time))
      return AddRow();
    // The first header may have no usual name for its times, or none at all.
    const CsvHeader& old = table_->header();
    if (old.time_column < cells.size() && time == old.cells[old.time_column] && cells.size() > 1)
      return StartTable({.cells = {cells.begin(), cells.end()}, .time_column = old.time_column},
                        line);

    // It is a title if a header follows.
    if (stray_rows_.size() == kMaxTitleRows || stray_rows_.bytes() > LineReader::kLookAheadBytes)
      MR_TRY(AddStrayRows());
    if (unterminated_line_) MR_TRY(CheckUnterminatedRow());
    if (follows_blank_ && has_rows_ && cells.size() == old.cells.size() &&
        std::ranges::none_of(cells, &std::string_view::empty)) {
      unknown_header_line_ = line_;
    }
    stray_rows_.Add({cells, line_, record_.is_malformed()});
    return absl::OkStatus();
  }

  absl::Status StartTable(CsvHeader header, std::string_view line) {
    if (table_ != nullptr) MR_TRY(Noting(table_->Finish()));
    const bool is_victoria = header.dialect == CsvDialect::kVictoriaMetrics;
    record_.set_backslash_escapes(is_victoria);
    record_.set_keeps_blanks(is_victoria && line.find(' ') == line.npos);
    table_ = std::make_unique<CsvTable>(std::move(header), line_, std::exchange(annotations_, {}),
                                        start_.delimiter, options_, importer_);
    stray_rows_.Clear();
    unknown_header_line_.reset();
    cut_check_ = {};
    expects_header_ = follows_blank_ = has_rows_ = false;
    if (unterminated_line_) importer_.Warn(Cat("line ", line_, ": ", kNoLineEnd));
    return absl::OkStatus();
  }

  absl::Status AddRow() {
    if (unknown_header_line_) {
      stray_rows_.Clear();
      return ErrorInLine(*unknown_header_line_,
                         "it looks like a new header, but names no column of times; import its "
                         "table as a file of its own");
    }
    if (stray_rows_.size() > 0) MR_TRY(AddStrayRows());
    if (unterminated_line_) MR_TRY(CheckUnterminatedRow());
    cut_check_.Note(record_.cells());
    follows_blank_ = false;
    has_rows_ = true;
    return Noting(table_->Add({record_.cells(), line_, record_.is_malformed()}));
  }

  // The table rejects them, with the cause.
  absl::Status AddStrayRows() {
    for (size_t i = 0; i < stray_rows_.size(); ++i) MR_TRY(Noting(table_->Add(stray_rows_.Get(i))));
    stray_rows_.Clear();
    return absl::OkStatus();
  }

  absl::Status Noting(absl::Status of_table) {
    if (!of_table.ok()) has_table_failed_ = true;
    return of_table;
  }

  absl::Status CheckUnterminatedRow() {
    using Verdict = CsvCutCheck::Verdict;
    const CsvHeader& header = table_->header();
    Verdict verdict = cut_check_.Judge(record_.cells(), *unterminated_line_, header);
    // Grafana never ends its last line, and its series often end before the panel does.
    if (verdict == Verdict::kCut && header.cells[0] == "Time" &&
        record_.cells().size() == header.cells.size()) {
      verdict = Verdict::kUnknown;
    }
    if (verdict == Verdict::kCut) {
      return ErrorInLine(line_,
                         "it has no line end and is shorter than the rows above it, so the "
                         "file seems cut short; if it is whole, add a line end");
    }
    if (verdict == Verdict::kWhole) return absl::OkStatus();
    if (options_.strict) return ErrorInLine(line_, kNoLineEnd);
    importer_.Warn(Cat("line ", line_, ": ", kNoLineEnd, "; strict refuses such a line"));
    return absl::OkStatus();
  }

  bool RepeatsHeader(CsvCells cells) {
    return std::ranges::equal(WithoutMark(cells), table_->header().cells);
  }

  // A file that was appended may bring its byte-order mark, which also hides an opening quote.
  CsvCells WithoutMark(CsvCells cells) {
    if (!cells[0].starts_with("\ufeff")) return cells;
    unmarked_.assign(cells.begin(), cells.end());
    std::string_view& first = unmarked_[0];
    first.remove_prefix(3);
    if (first.size() >= 2 && first.starts_with('"')) first = first.substr(1, first.size() - 2);
    return unmarked_;
  }

  const CsvStart& start_;
  const storage::ImportOptions& options_;
  storage::Importer& importer_;
  CsvRecord record_;
  uint64_t line_ = 0;  // Where the record starts.
  std::optional<std::string_view> unterminated_line_;
  std::vector<std::string_view> unmarked_;

  std::unique_ptr<CsvTable> table_;
  CsvCutCheck cut_check_;
  bool has_rows_ = false;
  bool has_table_failed_ = false;

  // What has come since the last row.
  CsvAnnotations annotations_;
  bool expects_header_ = false;
  bool follows_blank_ = false;
  CsvRows stray_rows_;
  std::optional<uint64_t> unknown_header_line_;
};

}  // namespace

absl::Status ReadCsv(LineReader& lines, const storage::ImportOptions& options,
                     storage::Importer& importer) {
  const std::string_view text = lines.look_ahead();
  if (lines.has_seen_all() && text.find_first_not_of(" \t\r\n") == text.npos)
    return absl::OkStatus();
  MR_ASSIGN(const CsvStart start, FindCsvStart(text, options));
  return CsvReader(start, options, importer).ReadAll(lines);
}

}  // namespace millrace::formats
