#include "arrow/convert/table_layout.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_scan.h"

namespace millrace::arrow {
namespace {

constexpr std::string_view kLabelColumnPrefix = "label:";

// pandas saves a frame's row numbers like this. As a label, they would make each row a series.
bool IsPandasIndex(std::string_view name) { return name.starts_with("__index_level_"); }

absl::Status WrongColumnType(const ArrowField& field, std::string_view role) {
  return absl::InvalidArgumentError(Cat("column ", Quote(field.name), " has the type ",
                                        DescribeType(field), ", which cannot be ", role));
}

absl::StatusOr<SampleColumn> TimeColumnAt(const ArrowField& schema, size_t position,
                                          const storage::ImportOptions& options) {
  const ArrowField& field = schema.children[position];
  SampleColumn column = {position, field.type};
  if (!field.index && field.type.kind == ArrowKind::kTimestamp) {
    column.scale = field.type.scale;
  } else if (!field.index && field.type.is_integer()) {
    column.scale =
        3 * static_cast<int>(options.time_unit.value_or(storage::EpochUnit::kMilliseconds));
  } else if (field.index || field.type.kind != ArrowKind::kDate) {
    return WrongColumnType(field, "a time: that needs a timestamp, a date or an integer");
  }
  return column;
}

// Picks the unit in which the number is a time from 1973 on. Smaller numbers are milliseconds.
int ScaleOfEpochNumber(int64_t number) {
  if (number < 100'000'000) return 3;
  if (number < 100'000'000'000) return 0;
  if (number < 100'000'000'000'000) return 3;
  return number < 100'000'000'000'000'000 ? 6 : 9;
}

absl::Status AddOtherColumn(const ArrowField& field, size_t position, TableLayout& layout) {
  if (field.name == kStartColumnName && !field.index && field.type.kind == ArrowKind::kTimestamp &&
      !layout.start_time) {
    layout.start_time = {position, field.type, field.type.scale};
    return absl::OkStatus();
  }
  if (field.name == kHistogramColumnName && !field.index && field.type.kind == ArrowKind::kStruct &&
      !layout.histogram_position) {
    layout.histogram_position = position;
    return layout.histogram.Bind(field);
  }
  if (!field.type.can_be_label()) return WrongColumnType(field, "a label");
  if (IsPandasIndex(field.name) && field.type.is_integer()) return absl::OkStatus();
  std::string_view name = field.name;
  if (name.starts_with(kLabelColumnPrefix)) name.remove_prefix(kLabelColumnPrefix.size());
  if (name.empty() || !IsValidUtf8(name)) {
    return absl::InvalidArgumentError(
        Cat("the name of column ", position + 1, " is empty or not UTF-8"));
  }
  layout.has_metric_column |= name == kMetricNameLabel;
  layout.labels.push_back({std::string(name), position, field.type, field.index});
  return absl::OkStatus();
}

absl::Status OrderLabelColumns(TableLayout& layout) {
  if (!layout.has_metric_column) {
    if (layout.metric.empty()) {
      return absl::InvalidArgumentError("no column is named \"__name__\"; set metric to a name");
    }
    layout.labels.push_back({std::string(kMetricNameLabel)});
  }
  std::ranges::sort(layout.labels, {}, &LabelColumn::name);
  const auto twice = std::ranges::adjacent_find(layout.labels, {}, &LabelColumn::name);
  if (twice == layout.labels.end()) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("two columns hold the label ", Quote(twice->name)));
}

}  // namespace

std::string ColumnNameOfLabel(std::string_view label) {
  constexpr std::string_view kTaken[] = {kTimeColumnName,      kValueColumnName,
                                         kStartColumnName,     kHistogramColumnName,
                                         "greptime_timestamp", "greptime_value"};
  const bool taken = std::ranges::any_of(
      kTaken, [label](std::string_view name) { return EqualsIgnoreCase(name, label); });
  const bool escaped = taken || label.starts_with(kLabelColumnPrefix) || IsPandasIndex(label);
  return escaped ? Cat(kLabelColumnPrefix, label) : std::string(label);
}

absl::StatusOr<TableLayout> TableLayout::Of(const ArrowField& schema,
                                            const storage::ImportOptions& options) {
  std::vector<std::string_view> names;
  names.reserve(schema.children.size());
  for (const ArrowField& field : schema.children) names.emplace_back(field.name);
  MR_ASSIGN(const size_t time, storage::FindTimeColumn(names, options));
  MR_ASSIGN(const size_t value, storage::FindValueColumn(names, options));

  TableLayout layout = {.metric = options.metric};
  MR_ASSIGN(layout.time, TimeColumnAt(schema, time, options));
  layout.infers_time_unit = layout.time.type.is_integer() && !options.time_unit;
  const ArrowField& values = schema.children[value];
  if (values.index || !(values.type.is_number() || values.type.kind == ArrowKind::kBool ||
                        values.type.kind == ArrowKind::kNull)) {
    return WrongColumnType(values, "a value: that needs a number or a boolean");
  }
  layout.value = {value, values.type};
  for (size_t i = 0; i < names.size(); ++i) {
    if (i != time && i != value) MR_TRY(AddOtherColumn(schema.children[i], i, layout));
  }
  MR_TRY(OrderLabelColumns(layout));
  return layout;
}

absl::Status TableLayout::InferTimeUnit(const ArrayView& batch) {
  if (!infers_time_unit) return absl::OkStatus();
  const ArrayView& times = batch.children[time.position];
  for (size_t row = 0; row < batch.length; ++row) {
    const int64_t number = times.IsValid(row) ? times.IntegerAt(row, time.type) : 0;
    if (number == 0 || (number < 0 && time.type.kind == ArrowKind::kUnsigned)) continue;
    if (!first_nonzero_time) {
      first_nonzero_time = number;
      time.scale = ScaleOfEpochNumber(number);
    } else if (ScaleOfEpochNumber(number) != time.scale) {
      return absl::InvalidArgumentError(
          Cat("the times ", *first_nonzero_time, " and ", number,
              " seem to be of different units; give their column a timestamp type, or in an "
              "import set time_unit to s, ms, us or ns"));
    }
  }
  return absl::OkStatus();
}

}  // namespace millrace::arrow
