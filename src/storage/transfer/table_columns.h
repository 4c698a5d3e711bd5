#pragma once

// What each column of a table means, for CSV and Arrow alike. A long table has a column of values,
// and labels beside it. A wide table has a column of readings for each series:
//
//   timestamp,host,value          time,site,web-1,web-2
//   1775217600,web-1,0.25         1775217600,berlin,0.25,0.5
//
// Errors are InvalidArgument, and name the parameter that would settle the doubt.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "storage/transfer/import.h"

namespace millrace::storage {

// The index of the column that the options name, else of the one with the most usual name, in any
// letter case.
absl::StatusOr<size_t> FindTimeColumn(std::span<const std::string_view> names,
                                      const ImportOptions& options);
absl::StatusOr<size_t> FindValueColumn(std::span<const std::string_view> names,
                                       const ImportOptions& options);
// Whether FindTimeColumn() could pick it.
bool IsTimeColumnName(std::string_view name, const ImportOptions& options);
// Whether a column of that name is a label only if it is written as "label:NAME".
bool IsReservedColumnName(std::string_view name);

// Whether whole numbers under that name may be left out as row numbers.
bool IsRowNumberName(std::string_view name);

// What most cells of a column are.
enum class ColumnKind : uint8_t {
  kEmpty,
  kWhole,  // All of them are whole numbers.
  kNumber,
  kFormatted,  // Numbers with a unit, such as 12 ms.
  kUnclear,    // Booleans, dates, or text with some measurements in it.
  kText,
};

enum class ColumnRole : uint8_t { kTime, kReading, kLabel, kSkipped };

// A column's first rows.
struct ColumnSample {
  std::string_view name;
  std::vector<std::string_view> cells;  // As many in each column.
  ColumnKind kind = ColumnKind::kText;
  std::optional<ColumnRole> role;  // If the format settles it. One column, at least, is kTime.
};

struct ColumnPlan {
  std::vector<ColumnRole> roles;
  bool is_wide = false;
  std::vector<std::string> warnings;
};

absl::StatusOr<ColumnPlan> PlanColumns(std::span<const ColumnSample> columns,
                                       const ImportOptions& options);

// The labels that a wide table's header gives to a column's series. A header in PromQL's form has
// them itself. Any other is the label `series` if the rows have a metric name, and else is that
// name.
Labels LabelsOfReadingColumn(std::string_view header, bool rows_have_metric);

// For a header that gives no metric name, where the rows have none either.
absl::Status NoMetricInColumn(std::string_view header);

// Adds such labels to a row's. Their metric name replaces the row's.
void AddColumnLabels(LabelsView added, std::vector<LabelView>& labels);

// Completes "the value X is not a number".
inline constexpr std::string_view kFormattedValuesAdvice =
    "; if Grafana wrote it, turn off \"Formatted data\" under Inspect, Data, Data options";

}  // namespace millrace::storage
