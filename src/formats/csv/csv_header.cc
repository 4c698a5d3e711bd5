#include "formats/csv/csv_header.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/csv/csv_record.h"
#include "formats/text/line_reader.h"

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

absl::Status FindColumns(std::span<const std::string_view> cells,
                         const storage::ImportOptions& options, CsvHeader& header) {
  MR_ASSIGN(header.time_column, storage::FindTimeColumn(cells, options));
  MR_ASSIGN(header.value_column, storage::FindValueColumn(cells, options));
  if (header.time_column == header.value_column)
    return absl::InvalidArgumentError("time_column and value_column name the same column");
  header.cells.assign(cells.begin(), cells.end());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CsvHeader> FindCsvHeader(std::string_view text,
                                        const storage::ImportOptions& options) {
  constexpr uint64_t kMaxLinesAbove = 200;
  absl::Status error = absl::InvalidArgumentError("the CSV has no header that names its columns");
  size_t widest = 0;
  const bool is_binary = text.substr(0, 64).find('\0') != text.npos;
  for (uint64_t line = 1; line <= kMaxLinesAbove && !text.empty(); ++line, TakeLine(text)) {
    for (const char delimiter : {',', ';', '\t', '|'}) {
      CsvHeader header = {.delimiter = delimiter, .line = line, .rows = text};
      CsvRecord record(delimiter);
      if (!TakeRecord(header.rows, record) || record.is_malformed()) continue;
      const absl::Status found = FindColumns(record.cells(), options, header);
      if (found.ok()) return header;
      const size_t width = record.cells().size() - std::ranges::count(record.cells(), "");
      if (width <= widest) continue;
      widest = width;
      error = ErrorInLine(line, std::string(found.message()));
    }
  }
  if (!is_binary) return error;
  return absl::InvalidArgumentError(ToAbsl(kNotText));
}

std::string CsvColumnOfLabel(std::string_view name) {
  bool is_taken =
      name.starts_with(kLabelColumnPrefix) || LabelOfCsvColumn(name) == kMetricNameLabel;
  for (const char* word : {"timestamp", "value", "greptime_timestamp", "greptime_value"})
    is_taken |= EqualsIgnoreCase(name, word);
  return Cat(is_taken && name != kMetricNameLabel ? kLabelColumnPrefix : "", name);
}

std::string LabelOfCsvColumn(std::string_view cell) {
  if (EqualsIgnoreCase(cell, kMetricNameLabel)) return std::string(kMetricNameLabel);
  const size_t start = cell.starts_with(kLabelColumnPrefix) ? kLabelColumnPrefix.size() : 0;
  return WithoutFormulaGuards(cell).substr(start);
}

}  // namespace millrace::formats
