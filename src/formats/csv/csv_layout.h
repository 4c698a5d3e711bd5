#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/csv/csv_header.h"
#include "formats/csv/csv_rows.h"

namespace millrace::formats {

// The rows above the header of one of InfluxDB's tables, with a cell for each column.
struct CsvAnnotations {
  // Returns false if `cells` are no annotation.
  bool Add(CsvCells cells);

  std::vector<std::string> types;
  std::vector<std::string> defaults;
};

// What the columns of one CSV table mean.
struct CsvLayout {
  struct Label {
    size_t column;
    std::string name;
  };
  struct Reading {
    size_t column;
    Labels labels;         // That its header gives, in a wide table.
    std::string field;     // InfluxDB's, if the header gives it.
    bool is_text = false;  // By InfluxDB's annotation.
  };

  // Goes by the first `sampled` of `rows`.
  static absl::StatusOr<CsvLayout> Of(const CsvHeader& header, const CsvAnnotations& annotations,
                                      CsvRows& rows, size_t sampled,
                                      const storage::ImportOptions& options);

  std::vector<Label> labels;
  std::vector<Reading> readings;
  std::optional<size_t> date_column;  // If the column of times has only the time of day.
  std::vector<size_t> empty_columns;  // They have no name, so they must hold nothing.
  size_t min_cells = 0;               // Up to the last column that has a name.
  std::vector<std::string> warnings;
};

// Follows a quoted name or cell.
inline constexpr std::string_view kNotUtf8 =
    " is not UTF-8; save the file as UTF-8, or set charset, for example to windows-1252";

}  // namespace millrace::formats
