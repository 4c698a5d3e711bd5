#pragma once

// Parses values and times as people and spreadsheets write them. Each parser serves one table, and
// infers its format from the unambiguous cells. For example, 1,234 is ambiguous until a cell such
// as 0,5 shows that the comma is the decimal mark. A cell that contradicts the format is ambiguous
// too.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "formats/text/number_text.h"
#include "storage/transfer/import.h"
#include "storage/transfer/table_columns.h"

namespace millrace::formats {

enum class CellParseResult { kRead, kInvalid, kAmbiguous };

// Whether the cell is empty, or is a word such as NULL or N/A.
bool IsMissingCell(std::string_view cell);

// Whether the cell is a date, with or without a time of day, and not a plain number.
bool IsDateCell(std::string_view cell);
// As 13:05, 13:05:00.250 or 1:05 PM.
bool IsTimeOfDayCell(std::string_view cell);

storage::ColumnKind KindOfCells(std::span<const std::string_view> cells);

// Accepts a decimal point or comma, thousands separators, and true and false.
class ValueCellParser {
 public:
  // With `presume_point`, a point is decimal unless the column shows a decimal comma.
  ValueCellParser(std::optional<char> decimal, bool presume_point)
      : given_(decimal), presume_point_(presume_point) {}

  CellParseResult Parse(std::string_view cell, FloatBits& out);
  // Call it after a first pass. What was presumed there has not been stored.
  void StartStoring() { has_presumed_point_ = false; }
  // Why the last cell was not read.
  const std::string& error() const { return error_; }

 private:
  std::optional<FloatBits> ParseWith(char mark, std::string_view cell);
  CellParseResult ParseWithEitherMark(std::string_view cell, FloatBits& out);

  const std::optional<char> given_;
  const bool presume_point_;
  bool has_seen_point_ = false;
  bool has_seen_comma_ = false;
  bool has_presumed_point_ = false;
  std::string plain_;
  std::string error_;
};

// Takes epoch numbers and dates. A time without a zone is given as if it were in UTC.
class TimeCellParser {
 public:
  explicit TimeCellParser(const storage::ImportOptions& options)
      : options_(options), units_(options.time_unit) {}

  CellParseResult Parse(std::string_view cell, Timestamp& out);
  // Whether the last cell had no zone.
  bool is_local() const { return is_local_; }
  // Why the last cell was not read.
  const std::string& error() const { return error_; }

 private:
  CellParseResult ParseNumber(std::string_view cell, const EpochNumber& number, Timestamp& out);
  CellParseResult ParseDays(std::string_view cell, const EpochNumber& number, Timestamp& out);
  CellParseResult ParseDate(std::string_view cell, Timestamp& out);
  CellParseResult Fail(CellParseResult result, std::string_view cell, std::string_view why);

  const storage::ImportOptions& options_;
  EpochUnitFinder units_;
  unsigned possible_orders_ = 0b111;       // A bit for each DateOrder.
  std::optional<bool> are_numbers_dates_;  // As 20260403 is.
  bool is_local_ = false;
  std::string error_;
};

}  // namespace millrace::formats
