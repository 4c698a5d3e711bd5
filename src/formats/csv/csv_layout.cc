#include "formats/csv/csv_layout.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/csv/csv_cell.h"
#include "formats/csv/csv_record.h"
#include "formats/text/line_reader.h"
#include "storage/transfer/table_columns.h"

namespace millrace::formats {
namespace {

using storage::ColumnRole;
using storage::ColumnSample;

std::vector<ColumnSample> SampleColumns(const CsvHeader& header, CsvRows& rows, size_t sampled,
                                        size_t min_cells) {
  constexpr size_t kMaxCells = 100'000;
  std::vector<ColumnSample> columns(header.cells.size());
  for (size_t row = 0; row < sampled && row * columns.size() < kMaxCells; ++row) {
    const CsvCells cells = rows.Get(row).cells;
    if (cells.size() < min_cells || IsMissingCell(cells[header.time_column])) continue;
    for (size_t i = 0; i < columns.size(); ++i)
      columns[i].cells.push_back(i < cells.size() ? cells[i] : "");
  }
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].name = header.cells[i];
    if (i != header.time_column) columns[i].kind = KindOfCells(columns[i].cells);
  }
  columns[header.time_column].role = ColumnRole::kTime;
  return columns;
}

bool IsNameAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [name](auto one) { return EqualsIgnoreCase(name, one); });
}

// The first column of such cells whose meaning nothing has settled.
std::optional<size_t> FindOpenColumn(std::span<const ColumnSample> columns,
                                     const storage::ImportOptions& options,
                                     bool (*is_such)(std::string_view)) {
  const auto fits = [is_such](auto cell) { return IsMissingCell(cell) || is_such(cell); };
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto names_it = [&](std::string_view name) {
      return EqualsIgnoreCase(name, columns[i].name);
    };
    if (!columns[i].role && !columns[i].name.starts_with("label:") &&
        std::ranges::none_of(options.label_columns, names_it) &&
        std::ranges::none_of(options.skipped_columns, names_it) &&
        std::ranges::any_of(columns[i].cells, is_such) &&
        std::ranges::all_of(columns[i].cells, fits)) {
      return i;
    }
  }
  return std::nullopt;
}

bool IsDayCell(std::string_view cell) { return cell.find(':') == cell.npos && IsDateCell(cell); }

// The column of days, if the column of times has only the time of day.
absl::StatusOr<std::optional<size_t>> FindDayColumn(const CsvHeader& header,
                                                    std::span<const ColumnSample> columns,
                                                    const storage::ImportOptions& options) {
  const CsvCells times = columns[header.time_column].cells;
  if (times.empty()) return std::nullopt;
  if (!IsDateCell(times[0]) && times[0].find(':') != std::string_view::npos)
    return header.date_column ? header.date_column : FindOpenColumn(columns, options, IsDayCell);
  if (!std::ranges::all_of(times, IsDayCell)) return std::nullopt;
  const std::optional<size_t> clock = FindOpenColumn(columns, options, IsTimeOfDayCell);
  if (!clock) return std::nullopt;
  return absl::InvalidArgumentError(
      Cat("the column ", QuoteStart(columns[*clock].name), " may be the time of day for ",
          QuoteStart(columns[header.time_column].name),
          "; if so name it in time_column, or else in label_column or skip_column"));
}

void ApplyInfluxRoles(const CsvAnnotations& annotations, std::span<ColumnSample> columns) {
  const bool is_pivoted = std::ranges::none_of(
      columns, [](const ColumnSample& column) { return EqualsIgnoreCase(column.name, "_value"); });
  for (size_t i = 0; i < columns.size(); ++i) {
    ColumnSample& column = columns[i];
    const std::string_view type =
        i < annotations.types.size() ? annotations.types[i] : std::string_view();
    if (column.role || EqualsIgnoreCase(column.name, "_value")) continue;
    if (IsNameAmong(column.name, {"", "result", "table", "_start", "_stop"})) {
      column.role = ColumnRole::kSkipped;
    } else if (!is_pivoted || EqualsIgnoreCase(type, "string")) {
      column.role = ColumnRole::kLabel;
    } else if (IsNameAmong(type, {"double", "long", "unsignedLong", "boolean"})) {
      column.role = ColumnRole::kReading;
    }
  }
}

// In these dialects, a label may well be named "value".
storage::ImportOptions WithValueColumn(const CsvHeader& header, storage::ImportOptions options) {
  if (header.dialect == CsvDialect::kPlain || !options.value_column.empty()) return options;
  for (const std::string& name : header.cells) {
    if (IsNameAmong(name, {"__value__", "_value"})) options.value_column = name;
  }
  return options;
}

absl::Status CheckNames(const CsvHeader& header, const storage::ColumnPlan& plan) {
  std::set<std::pair<ColumnRole, std::string>> seen;
  for (size_t i = 0; i < plan.roles.size(); ++i) {
    if (plan.roles[i] != ColumnRole::kLabel && plan.roles[i] != ColumnRole::kReading) continue;
    const std::string name = LabelOfCsvColumn(header.cells[i]);
    if (!IsValidUtf8(name)) return absl::InvalidArgumentError(Cat(QuoteStart(name), kNotUtf8));
    if (!seen.emplace(plan.roles[i], name).second)
      return absl::InvalidArgumentError(Cat("two columns are named ", QuoteStart(name)));
  }
  return absl::OkStatus();
}

absl::Status NameReadings(const CsvHeader& header, bool is_wide,
                          const storage::ImportOptions& options, CsvLayout& layout) {
  const auto has_label = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(layout.labels,
                               [&](const auto& label) { return IsNameAmong(label.name, names); });
  };
  const bool is_influx =
      header.dialect == CsvDialect::kInflux && has_label({"_measurement", "_field"});
  const bool rows_have_metric =
      !options.metric.empty() || is_influx || has_label({kMetricNameLabel});
  for (CsvLayout::Reading& reading : layout.readings) {
    const std::string name = WithoutFormulaGuards(header.cells[reading.column]);
    if (is_wide && is_influx) {
      reading.field = name;
    } else if (is_wide) {
      reading.labels = storage::LabelsOfReadingColumn(name, rows_have_metric);
    }
    if (rows_have_metric || !LabelValue(reading.labels.view(), kMetricNameLabel).empty()) continue;
    if (is_wide) return storage::NoMetricInColumn(name);
    return absl::InvalidArgumentError(
        "no column is named __name__; set metric to the metric's name");
  }
  return absl::OkStatus();
}

}  // namespace

bool CsvAnnotations::Add(CsvCells cells) {
  if (cells.size() < 2 || !IsNameAmong(cells[0], {"#group", "#datatype", "#default"})) return false;
  if (EqualsIgnoreCase(cells[0], "#datatype")) types.assign(cells.begin(), cells.end());
  if (EqualsIgnoreCase(cells[0], "#default")) defaults.assign(cells.begin(), cells.end());
  return true;
}

absl::StatusOr<CsvLayout> CsvLayout::Of(const CsvHeader& header, const CsvAnnotations& annotations,
                                        CsvRows& rows, size_t sampled,
                                        const storage::ImportOptions& options) {
  CsvLayout layout = {.min_cells = header.time_column + 1};
  for (size_t i = layout.min_cells; i < header.cells.size(); ++i) {
    if (!header.cells[i].empty()) layout.min_cells = i + 1;
  }
  std::vector<ColumnSample> columns = SampleColumns(header, rows, sampled, layout.min_cells);
  MR_ASSIGN(layout.date_column, FindDayColumn(header, columns, options));
  if (layout.date_column) columns[*layout.date_column].role = ColumnRole::kTime;
  if (header.dialect == CsvDialect::kInflux) ApplyInfluxRoles(annotations, columns);
  // What a row has beyond the header is a fault of that row.
  columns.resize(layout.min_cells);
  MR_ASSIGN(const storage::ColumnPlan plan,
            storage::PlanColumns(columns, WithValueColumn(header, options)));
  MR_TRY(CheckNames(header, plan));

  layout.warnings = plan.warnings;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (plan.roles[i] == ColumnRole::kLabel) {
      layout.labels.push_back({i, LabelOfCsvColumn(header.cells[i])});
    } else if (plan.roles[i] == ColumnRole::kReading) {
      const bool is_text = i < annotations.types.size() && annotations.types[i] == "string";
      layout.readings.push_back({.column = i, .is_text = is_text});
    } else if (header.cells[i].empty() && columns[i].kind == storage::ColumnKind::kEmpty) {
      layout.empty_columns.push_back(i);
    }
  }
  MR_TRY(NameReadings(header, plan.is_wide, options, layout));
  return layout;
}

}  // namespace millrace::formats
