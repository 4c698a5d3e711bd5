#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "storage/transfer/import.h"

namespace millrace::formats {

struct CsvHeader {
  char delimiter = ',';
  uint64_t line = 0;
  std::string_view rows;  // The text after it.
  std::vector<std::string> cells;
  size_t time_column = 0;
  size_t value_column = 0;
};

// Finds the first line of `text` that names a time and a value column, trying each usual delimiter.
// Otherwise returns InvalidArgument, which says what the most likely line lacks.
absl::StatusOr<CsvHeader> FindCsvHeader(std::string_view text,
                                        const storage::ImportOptions& options);

// A label whose name would mean something else in a header is written as "label:NAME".
std::string CsvColumnOfLabel(std::string_view name);
std::string LabelOfCsvColumn(std::string_view cell);

}  // namespace millrace::formats
