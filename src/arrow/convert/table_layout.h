#pragma once

// What each column of a table means.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "arrow/convert/histogram_column.h"
#include "arrow/ipc/field.h"
#include "storage/transfer/table_columns.h"

namespace millrace::arrow {

inline constexpr std::string_view kTimeColumnName = "timestamp";
inline constexpr std::string_view kValueColumnName = "value";
inline constexpr std::string_view kStartColumnName = "start_timestamp";
inline constexpr std::string_view kHistogramColumnName = "histogram";

// The label's name, after "label:" if a reader would take it for something else.
std::string ColumnNameOfLabel(std::string_view label);

// By name as in CSV, or else the only column of timestamps.
absl::StatusOr<size_t> FindArrowTimeColumn(const ArrowField& schema,
                                           const storage::ImportOptions& options);
// Whether it is the column of start times or of histograms.
bool IsSampleDetail(const ArrowField& field);
bool IsPandasRowNumbers(const ArrowField& field);
absl::Status WrongColumnType(const ArrowField& field, std::string_view role);

// The time that 20260403 or 20260403120000 spells, in the years 1900 to 2099.
std::optional<Timestamp> DateOfNumber(int64_t number);

struct LabelColumn {
  std::string name;                // The label's.
  std::optional<size_t> position;  // Empty for a metric name that only TableLayout::metric gives.
  ArrowType type;
  std::optional<ArrowType> index;

  const ArrowType& stored_type() const { return index ? *index : type; }
};

struct SampleColumn {
  size_t position = 0;
  ArrowType type;
  int scale = 3;                // For times: the decimal places of their seconds.
  bool is_date_number = false;  // See DateOfNumber().
};

// A column of a wide table, with the labels that its name gives.
struct ReadingColumn {
  SampleColumn column;
  Labels labels;
};

struct TableLayout {
  // For a table with a column of values, whose other columns are labels. Returns InvalidArgument if
  // a column is missing or has an unusable type, and names the column.
  static absl::StatusOr<TableLayout> Of(const ArrowField& schema,
                                        const storage::ImportOptions& options);
  // The same for any table, whose columns `plan` has sorted.
  static absl::StatusOr<TableLayout> Of(const ArrowField& schema, const storage::ColumnPlan& plan,
                                        const storage::ImportOptions& options);

  // Infers the unit of integer times from their magnitude, unless the options gave it. Call it for
  // each batch before reading its samples. Times that imply different units are InvalidArgument. If
  // it is never called, the unit is milliseconds.
  absl::Status InferTimeUnit(const ArrayView& batch);

  SampleColumn time;
  bool infers_time_unit = false;
  std::optional<int64_t> first_nonzero_time;  // The time that the unit was inferred from.
  SampleColumn value;
  std::vector<ReadingColumn> readings;  // In place of `value`, if the table is wide.
  std::optional<SampleColumn> start_time;
  std::optional<size_t> histogram_position;
  HistogramColumnReader histogram;
  std::vector<LabelColumn> labels;  // Sorted by name. One is __name__.
  std::string metric;               // For rows without a metric name.
  bool has_metric_column = false;
};

}  // namespace millrace::arrow
