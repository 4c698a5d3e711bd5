#pragma once

#include <cstddef>
#include <string_view>

#include "formats/csv/csv_header.h"

namespace millrace::formats {

// Judges a last row that has no line end. RFC 4180 allows one, and Grafana and some spreadsheets
// write it. But a file that was cut short inside its last cell looks the same, unless the rows
// above show what that cell should be like.
class CsvCutCheck {
 public:
  enum class Verdict : uint8_t { kWhole, kUnknown, kCut };

  // Takes each earlier row of the table.
  void Note(CsvCells cells);
  Verdict Judge(CsvCells cells, std::string_view line, const CsvHeader& header) const;

 private:
  size_t rows_ = 0;
  size_t min_cells_ = SIZE_MAX;
  // Of the rows' last cells.
  size_t min_size_ = SIZE_MAX;
  size_t max_size_ = 0;
  size_t min_decimals_ = SIZE_MAX;
  size_t max_decimals_ = 0;
};

}  // namespace millrace::formats
