#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/transfer/import.h"

namespace millrace::formats {

using CsvCells = std::span<const std::string_view>;

enum class CsvDialect : uint8_t {
  kPlain,
  kVictoriaMetrics,  // Has __value__ and __timestamp__, and quotes as JSON does.
  kInflux,           // Has _time. The metric is named after _measurement and _field.
};

struct CsvHeader {
  // Finds the column of times by its name. Otherwise InvalidArgument lists the columns.
  static absl::StatusOr<CsvHeader> Named(CsvCells cells, const storage::ImportOptions& options);

  std::vector<std::string> cells;
  CsvDialect dialect = CsvDialect::kPlain;
  size_t time_column = 0;
  // A column "date" beside "time", which then may have only the time of day.
  std::optional<size_t> date_column;
};

struct CsvStart {
  char delimiter = ',';
  uint64_t line = 0;  // The header's.
  CsvHeader header;
  // It names a column of values too, or rows with times follow it.
  bool is_certain = false;
};

// Finds the header below any titles, trying each usual delimiter. A header names the column of
// times, or stands above rows that start with dates. Otherwise returns InvalidArgument, which says
// what the most likely line lacks.
absl::StatusOr<CsvStart> FindCsvStart(std::string_view text, const storage::ImportOptions& options);

// A label whose name would mean something else in a header is written as "label:NAME".
std::string CsvColumnOfLabel(std::string_view name);
std::string LabelOfCsvColumn(std::string_view cell);

}  // namespace millrace::formats
