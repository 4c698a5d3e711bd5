#pragma once

// Parses values and times as people and spreadsheets write them. Each parser serves one column, and
// infers its format from the unambiguous cells. For example, 1,234 is ambiguous until a cell such
// as 0,5 shows that the comma is the decimal mark.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "formats/text/number_text.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

enum class CellParseResult { kRead, kInvalid, kAmbiguous };

// Whether the cell is empty, or is a word such as NULL or N/A.
bool IsMissingCell(std::string_view cell);

// Accepts a decimal point or comma, and thousands separators.
class ValueCellParser {
 public:
  // With `presume_point`, a point is decimal unless the column shows a decimal comma.
  ValueCellParser(std::optional<char> decimal, bool presume_point)
      : given_(decimal), presume_point_(presume_point) {}

  CellParseResult Parse(std::string_view cell, FloatBits& out);
  // Why the last cell was not read.
  const std::string& error() const { return error_; }

 private:
  std::optional<FloatBits> ParseWith(char mark, std::string_view cell);
  CellParseResult ParseWithEitherMark(std::string_view cell, FloatBits& out);

  const std::optional<char> given_;
  const bool presume_point_;
  bool has_seen_point_ = false;
  bool has_seen_comma_ = false;
  std::string plain_;
  std::string error_;
};

// Takes epoch numbers and dates. A time without a zone is UTC.
class TimeCellParser {
 public:
  explicit TimeCellParser(const storage::ImportOptions& options)
      : options_(options), units_(options.time_unit) {}

  CellParseResult Parse(std::string_view cell, Timestamp& out);
  // Why the last cell was not read.
  const std::string& error() const { return error_; }

 private:
  CellParseResult ParseNumber(std::string_view cell, const EpochNumber& number, Timestamp& out);
  CellParseResult ParseDays(std::string_view cell, const EpochNumber& number, Timestamp& out);
  CellParseResult ParseDate(std::string_view cell, Timestamp& out);
  CellParseResult Fail(CellParseResult result, std::string_view cell, std::string_view why);

  const storage::ImportOptions& options_;
  EpochUnitFinder units_;
  unsigned possible_orders_ = 0b111;  // A bit for each DateOrder.
  std::string error_;
};

}  // namespace millrace::formats
