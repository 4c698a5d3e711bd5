#include "arrow/convert/table_layout.h"

#include <algorithm>

#include <absl/time/civil_time.h>

#include "base/text.h"
#include "base/text_scan.h"

namespace millrace::arrow {
namespace {

constexpr std::string_view kLabelColumnPrefix = "label:";

// pandas saves a frame's row numbers like this. As a label, they would make each row a series.
bool IsPandasIndex(std::string_view name) { return name.starts_with("__index_level_"); }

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

// As 20260231 does.
bool ResemblesDate(int64_t number) { return number >= 19'000'000 && number < 21'000'000; }

std::vector<std::string_view> NamesOfColumns(const ArrowField& schema) {
  std::vector<std::string_view> names;
  names.reserve(schema.children.size());
  for (const ArrowField& field : schema.children) names.emplace_back(field.name);
  return names;
}

absl::Status AddValueColumn(const ArrowField& field, size_t position, bool is_wide,
                            TableLayout& layout) {
  if (field.index || !(field.type.is_number() || field.type.kind == ArrowKind::kBool ||
                       field.type.kind == ArrowKind::kNull)) {
    return WrongColumnType(field, "a value: that needs a number or a boolean");
  }
  layout.value = {position, field.type};
  if (is_wide) layout.readings.push_back({layout.value});
  return absl::OkStatus();
}

absl::Status NameReadingColumns(const ArrowField& schema, TableLayout& layout) {
  const bool rows_have_metric = layout.has_metric_column || !layout.metric.empty();
  for (ReadingColumn& reading : layout.readings) {
    const std::string& name = schema.children[reading.column.position].name;
    reading.labels = storage::LabelsOfReadingColumn(name, rows_have_metric);
    if (!rows_have_metric && LabelValue(reading.labels.view(), kMetricNameLabel).empty())
      return storage::NoMetricInColumn(name);
  }
  return absl::OkStatus();
}

absl::Status AddSampleDetail(const ArrowField& field, size_t position, bool is_wide,
                             TableLayout& layout) {
  const bool is_start = field.name == kStartColumnName;
  if (is_wide || (is_start ? layout.start_time.has_value() : layout.histogram_position.has_value()))
    return WrongColumnType(field, "a label");
  if (is_start) {
    layout.start_time = {position, field.type, field.type.scale};
    return absl::OkStatus();
  }
  layout.histogram_position = position;
  return layout.histogram.Bind(field);
}

absl::Status AddLabelColumn(const ArrowField& field, size_t position, TableLayout& layout) {
  if (!field.type.can_be_label()) return WrongColumnType(field, "a label");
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
    if (layout.metric.empty() && layout.readings.empty()) {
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

absl::Status WrongColumnType(const ArrowField& field, std::string_view role) {
  return absl::InvalidArgumentError(Cat("column ", Quote(field.name), " has the type ",
                                        DescribeType(field), ", which cannot be ", role));
}

bool IsSampleDetail(const ArrowField& field) {
  return !field.index &&
         ((field.name == kStartColumnName && field.type.kind == ArrowKind::kTimestamp) ||
          (field.name == kHistogramColumnName && field.type.kind == ArrowKind::kStruct));
}

bool IsPandasRowNumbers(const ArrowField& field) {
  return IsPandasIndex(field.name) && field.type.is_integer();
}

absl::StatusOr<size_t> FindArrowTimeColumn(const ArrowField& schema,
                                           const storage::ImportOptions& options) {
  absl::StatusOr<size_t> named = storage::FindTimeColumn(NamesOfColumns(schema), options);
  const auto holds_times = [](const ArrowField& field) {
    return field.type.kind == ArrowKind::kTimestamp && !IsSampleDetail(field);
  };
  if (named.ok() || !options.time_column.empty() ||
      std::ranges::count_if(schema.children, holds_times) != 1) {
    return named;
  }
  return std::ranges::find_if(schema.children, holds_times) - schema.children.begin();
}

std::optional<Timestamp> DateOfNumber(int64_t number) {
  if (number > 0 && number < 100'000'000) number *= 1'000'000;
  const int64_t year = number / 10'000'000'000;
  if (year < 1900 || year > 2099) return std::nullopt;
  const auto part = [number](int64_t unit) { return number / unit % 100; };
  const absl::CivilSecond time(year, part(100'000'000), part(1'000'000), part(10'000), part(100),
                               part(1));
  // Abseil carries a part that is out of range into the next.
  if (time.month() != part(100'000'000) || time.day() != part(1'000'000) ||
      time.hour() != part(10'000) || time.minute() != part(100)) {
    return std::nullopt;
  }
  return (time - absl::CivilSecond(1970)) * kSecondMs;
}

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
  using storage::ColumnRole;
  MR_ASSIGN(const size_t time, FindArrowTimeColumn(schema, options));
  MR_ASSIGN(const size_t value, storage::FindValueColumn(NamesOfColumns(schema), options));
  if (time == value) return absl::InvalidArgumentError("one column cannot hold times and values");
  storage::ColumnPlan plan;
  for (const ArrowField& field : schema.children) {
    const bool is_label = !IsSampleDetail(field) && !IsPandasRowNumbers(field);
    plan.roles.push_back(is_label ? ColumnRole::kLabel : ColumnRole::kSkipped);
  }
  plan.roles[time] = ColumnRole::kTime;
  plan.roles[value] = ColumnRole::kReading;
  return Of(schema, plan, options);
}

absl::StatusOr<TableLayout> TableLayout::Of(const ArrowField& schema,
                                            const storage::ColumnPlan& plan,
                                            const storage::ImportOptions& options) {
  using storage::ColumnRole;
  TableLayout layout = {.metric = options.metric};
  for (size_t i = 0; i < plan.roles.size(); ++i) {
    const ArrowField& field = schema.children[i];
    if (plan.roles[i] == ColumnRole::kTime) {
      MR_ASSIGN(layout.time, TimeColumnAt(schema, i, options));
    } else if (plan.roles[i] == ColumnRole::kReading) {
      MR_TRY(AddValueColumn(field, i, plan.is_wide, layout));
    } else if (plan.roles[i] == ColumnRole::kLabel) {
      MR_TRY(AddLabelColumn(field, i, layout));
    } else if (IsSampleDetail(field) &&
               std::ranges::count(options.skipped_columns, field.name) == 0) {
      MR_TRY(AddSampleDetail(field, i, plan.is_wide, layout));
    }
  }
  layout.infers_time_unit = layout.time.type.is_integer() && !options.time_unit;
  MR_TRY(NameReadingColumns(schema, layout));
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
      time.is_date_number = DateOfNumber(number).has_value();
      if (number < 1'000'000'000'000 && number > 100'000'000'000 && DateOfNumber(number * 100)) {
        return absl::InvalidArgumentError(
            Cat("the time ", number,
                " may be a date or an epoch number; add its seconds, or set "
                "time_unit to ms"));
      }
    } else if (time.is_date_number ? !DateOfNumber(number)
                                   : ResemblesDate(*first_nonzero_time) && DateOfNumber(number)) {
      return absl::InvalidArgumentError(
          Cat("the times ", *first_nonzero_time, " and ", number,
              " are not both dates or both epoch numbers; correct them, or set time_unit"));
    } else if (!time.is_date_number && ScaleOfEpochNumber(number) != time.scale) {
      return absl::InvalidArgumentError(
          Cat("the times ", *first_nonzero_time, " and ", number,
              " seem to be of different units; give their column a timestamp type, or in an "
              "import set time_unit to s, ms, us or ns"));
    }
  }
  return absl::OkStatus();
}

}  // namespace millrace::arrow
