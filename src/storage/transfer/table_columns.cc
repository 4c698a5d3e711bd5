#include "storage/transfer/table_columns.h"

#include <algorithm>
#include <array>

#include <absl/container/flat_hash_map.h>
#include <absl/hash/hash.h>
#include <absl/strings/ascii.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "storage/transfer/series_name.h"

namespace millrace::storage {
namespace {

using ColumnNames = std::span<const std::string_view>;

// In the order of preference. In GreptimeDB's tables, a column with the plain name is a label.
constexpr std::array<std::string_view, 8> kTimeColumnNames = {
    "greptime_timestamp", "timestamp", "__timestamp__", "_time", "datetime", "time", "date", "ts"};
constexpr std::array<std::string_view, 4> kValueColumnNames = {"greptime_value", "value",
                                                               "__value__", "_value"};
// What pandas, Polars, R and spreadsheets call their row numbers.
constexpr std::array<std::string_view, 8> kRowNumberNames = {
    "index", "level_0", "row_nr", "row", "row_number", "rowid", "#", "...1"};
// Whole numbers under these names, or under names that end in them, often identify something.
constexpr std::array<std::string_view, 12> kIdentifierNames = {
    "id", "no", "nr", "code", "status", "port", "pid", "index", "shard", "core", "zip", "year"};

bool IsAmong(std::string_view name, ColumnNames names) {
  return std::ranges::any_of(names, [name](auto one) { return EqualsIgnoreCase(name, one); });
}

// VictoriaMetrics writes the format of its times after a colon.
std::string_view WithoutTimeFormat(std::string_view name) {
  return name.starts_with("__") ? name.substr(0, name.find(':')) : name;
}

std::vector<size_t> ColumnsNamed(ColumnNames names, std::string_view wanted) {
  std::vector<size_t> exact;
  std::vector<size_t> in_any_case;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == wanted) exact.push_back(i);
    if (EqualsIgnoreCase(names[i], wanted) || EqualsIgnoreCase(WithoutTimeFormat(names[i]), wanted))
      in_any_case.push_back(i);
  }
  return exact.empty() ? in_any_case : exact;
}

std::string ListColumns(ColumnNames names) {
  constexpr size_t kMaxShown = 20;
  std::string list;
  for (const std::string_view name : names.first(std::min(names.size(), kMaxShown)))
    list += Cat(list.empty() ? "" : ", ", Quote(name.substr(0, 64)));
  return names.size() > kMaxShown ? list + ", ..." : list;
}

absl::StatusOr<size_t> FindColumn(ColumnNames names, ColumnNames wanted,
                                  std::string_view parameter) {
  std::vector<size_t> found;
  std::string_view shown = wanted[wanted.size() > 1 ? 1 : 0];
  for (const std::string_view name : wanted) {
    found = ColumnsNamed(names, name);
    if (found.size() == 1) return found.front();
    if (found.empty()) continue;
    shown = name;
    break;
  }
  return absl::InvalidArgumentError(Cat(found.empty() ? "no column" : "more than one column",
                                        " is named ", Quote(shown), "; set ", parameter,
                                        " to one of the columns: ", ListColumns(names)));
}

bool IsNameless(std::string_view name) { return name.empty() || name.starts_with("Unnamed: "); }

bool IsIdentifier(const ColumnSample& column) {
  const std::string_view name = column.name;
  if (IsAmong(name, std::array<std::string_view, 3>{"le", "quantile", "version"})) return true;
  if (column.kind != ColumnKind::kWhole) return false;
  const bool is_camel_case = name.size() > 2 && (name.ends_with("Id") || name.ends_with("ID"));
  return is_camel_case || IsAmong(name.substr(name.find_last_of("_ .") + 1), kIdentifierNames);
}

class ColumnPlanner {
 public:
  ColumnPlanner(std::span<const ColumnSample> columns, const ImportOptions& options)
      : columns_(columns), options_(options) {
    for (const ColumnSample& column : columns) {
      names_.push_back(column.name);
      roles_.push_back(column.role);
    }
  }

  absl::StatusOr<ColumnPlan> Plan() {
    MR_TRY(Assign(options_.skipped_columns, ColumnRole::kSkipped, "skip_column"));
    MR_TRY(Assign(options_.label_columns, ColumnRole::kLabel, "label_column"));
    MR_TRY(FindValues());
    MR_TRY(Assign(options_.reading_columns, ColumnRole::kReading, "reading_column"));
    plan_.is_wide = !value_ || !options_.reading_columns.empty();
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!roles_[i] && !names_[i].empty() && IsPlainLabel(columns_[i]))
        roles_[i] = ColumnRole::kLabel;
    }
    MR_TRY(SkipRowNumbers());
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (roles_[i]) {
        plan_.roles.push_back(*roles_[i]);
        continue;
      }
      MR_ASSIGN(plan_.roles.emplace_back(), RoleOf(i));
    }
    if (std::ranges::count(plan_.roles, ColumnRole::kReading) > 0) return plan_;
    MR_TRY(FindValueColumn(names_, options_).status());
    return absl::InvalidArgumentError("no column is left for the values");
  }

 private:
  // A column without a name can be given by its number.
  absl::Status Assign(const std::vector<std::string>& given, ColumnRole role,
                      std::string_view parameter) {
    for (const std::string_view name : given) {
      absl::StatusOr<size_t> found = FindColumn(names_, {&name, 1}, parameter);
      const size_t number = ParseInt<size_t>(name).value_or(0);
      if (!found.ok() && role == ColumnRole::kSkipped && number - 1 < names_.size())
        found = number - 1;
      MR_TRY(found.status());
      if (roles_[*found] == ColumnRole::kTime)
        return absl::InvalidArgumentError(Cat(parameter, " names the column of times"));
      roles_[*found] = role;
    }
    return absl::OkStatus();
  }

  absl::Status FindValues() {
    ColumnNames names = names_;
    const auto is_usual = [](std::string_view name) { return IsAmong(name, kValueColumnNames); };
    if (options_.value_column.empty() && std::ranges::none_of(names, is_usual))
      return absl::OkStatus();
    MR_ASSIGN(const size_t found, FindValueColumn(names, options_));
    if (roles_[found] == ColumnRole::kTime)
      return absl::InvalidArgumentError("time_column and value_column name the same column");
    if (options_.value_column.empty() && roles_[found].value_or(kValue) != kValue)
      return absl::OkStatus();
    value_ = found;
    roles_[found] = kValue;
    has_usual_value_ = is_usual(names[found]);
    return absl::OkStatus();
  }

  bool IsPlainLabel(const ColumnSample& column) const {
    return column.kind == ColumnKind::kText || column.name.starts_with("label:") ||
           EqualsIgnoreCase(column.name, kMetricNameLabel);
  }

  // How many rows agree with an earlier one in `columns`, but not in the time; or with `in_time`,
  // in the time too.
  size_t CountRepeats(const std::vector<size_t>& columns, bool in_time) const {
    size_t repeats = 0;
    absl::flat_hash_map<uint64_t, uint64_t> time_of;
    for (size_t row = 0; row < columns_[0].cells.size(); ++row) {
      uint64_t key = 0;
      uint64_t time = 0;
      const auto mix = [&](size_t column, uint64_t& hash) {
        hash = absl::Hash<std::pair<uint64_t, std::string_view>>()(
            {hash, columns_[column].cells[row]});
      };
      for (const size_t column : columns) mix(column, key);
      for (const size_t column : time_columns_) mix(column, in_time ? key : time);
      const auto [entry, is_new] = time_of.try_emplace(key, time);
      if (!is_new && (in_time || entry->second != time)) ++repeats;
    }
    return repeats;
  }

  // Whether the time and `labels` are too little to tell the rows apart. A few repeats are rather
  // mistakes, or an hour that came twice.
  bool OftenRepeats(const std::vector<size_t>& labels) const {
    return 4 * CountRepeats(labels, /*in_time=*/true) > columns_[0].cells.size();
  }

  std::vector<size_t> ColumnsWith(std::optional<ColumnRole> role) const {
    std::vector<size_t> found;
    for (size_t i = 0; i < roles_.size(); ++i) {
      if (roles_[i] == role) found.push_back(i);
    }
    return found;
  }

  // Row numbers may be shuffled, or start again for each series. Nameless ones must come first: at
  // a row's end, they may be the digits after a decimal comma.
  absl::Status SkipRowNumbers() {
    constexpr size_t kMaxSuspects = 4;
    time_columns_ = ColumnsWith(ColumnRole::kTime);
    // An export begins so, and has none.
    if (names_[0] == kMetricNameLabel) return absl::OkStatus();
    size_t suspects = 0;
    bool is_leading = true;
    for (size_t i = 0; i < columns_.size() && suspects < kMaxSuspects; ++i) {
      const bool has_such_name = MayNumberRows(i) && (is_leading || !IsNameless(names_[i]));
      if (!roles_[i] && columns_[i].kind == ColumnKind::kWhole &&
          (has_such_name || CountsRows(columns_[i]))) {
        ++suspects;
        MR_TRY(JudgeRowNumbers(i, has_such_name));
      }
      is_leading &= roles_[i] == ColumnRole::kSkipped;
    }
    return absl::OkStatus();
  }

  absl::Status JudgeRowNumbers(size_t i, bool has_such_name) {
    std::vector<size_t> others = ColumnsWith(ColumnRole::kLabel);
    for (const size_t open : ColumnsWith(std::nullopt)) {
      if (has_usual_value_ && open != i && !MayNumberRows(open)) others.push_back(open);
    }
    const bool is_needed = OftenRepeats(others);
    if (!has_such_name)
      return is_needed ? absl::OkStatus()
                       : Doubt(i, "may be a label or row numbers", "skip_column");
    others.push_back(i);
    if (CountRepeats(others, /*in_time=*/false) > 0 || (is_needed && !IsNameless(names_[i])))
      return absl::OkStatus();
    roles_[i] = ColumnRole::kSkipped;
    plan_.warnings.push_back(Cat("column ", i + 1, " was left out as row numbers"));
    return absl::OkStatus();
  }

  bool MayNumberRows(size_t i) const { return IsRowNumberName(names_[i]); }

  // A few consecutive numbers may as well be those of sensors, unless the name suggests a key.
  bool CountsRows(const ColumnSample& column) const {
    if (!has_usual_value_ || IsNameless(column.name) ||
        column.cells.size() < (EqualsIgnoreCase(column.name, "id") ? 3 : 10))
      return false;
    uint64_t expected = ParseInt<uint64_t>(column.cells.front()).value_or(0);
    return std::ranges::all_of(column.cells, [&expected](std::string_view cell) {
      return ParseInt<uint64_t>(cell) == expected++;
    });
  }

  absl::StatusOr<ColumnRole> RoleOf(size_t i) {
    const ColumnSample& column = columns_[i];
    if (IsNameless(column.name) && column.kind == ColumnKind::kEmpty) return ColumnRole::kSkipped;
    if (column.name.empty() || (IsNameless(column.name) && column.kind == ColumnKind::kWhole)) {
      return absl::InvalidArgumentError(
          Cat("column ", i + 1,
              " has no name, and does not number the rows; name it, or set "
              "skip_column to ",
              i + 1));
    }
    if (has_usual_value_) return ColumnRole::kLabel;
    if (column.kind == ColumnKind::kFormatted) {
      return absl::InvalidArgumentError(
          Cat("the column ", Quote(column.name.substr(0, 200)), " has numbers with units, such as ",
              Quote(ExampleOf(column)), kFormattedValuesAdvice,
              ". If they are labels, name the column in label_column"));
    }
    return value_ ? RoleBesideValue(i) : RoleInWideTable(i);
  }

  // The options chose one column of what may be a wide table.
  absl::StatusOr<ColumnRole> RoleBesideValue(size_t i) {
    const ColumnSample& column = columns_[i];
    const bool tells_rows_apart = column.kind == ColumnKind::kWhole &&
                                  ColumnsWith(std::nullopt).size() == 1 && HasEqualRows();
    if (column.kind == ColumnKind::kEmpty || column.kind == ColumnKind::kUnclear ||
        IsIdentifier(column) || tells_rows_apart) {
      return ColumnRole::kLabel;
    }
    return Doubt(i, "may be a label or more readings", "reading_column or skip_column");
  }

  absl::StatusOr<ColumnRole> RoleInWideTable(size_t i) {
    const ColumnSample& column = columns_[i];
    if (ParseSeriesName(column.name)) return ColumnRole::kReading;
    // Whole numbers may be what tells rows of one time apart.
    const bool may_be_needed = column.kind == ColumnKind::kWhole && !options_.time_zone &&
                               options_.label_columns.empty() && TellsRowsApart(i);
    if (column.kind == ColumnKind::kUnclear || IsIdentifier(column) || may_be_needed)
      return Doubt(i, "may be a label or readings", "reading_column or skip_column");
    return ColumnRole::kReading;
  }

  bool HasEqualRows() {
    if (!has_equal_rows_) has_equal_rows_ = OftenRepeats(ColumnsWith(ColumnRole::kLabel));
    return *has_equal_rows_;
  }

  bool TellsRowsApart(size_t i) {
    const std::vector<std::string_view>& cells = columns_[i].cells;
    return HasEqualRows() && std::ranges::adjacent_find(cells, std::not_equal_to()) != cells.end();
  }

  static std::string_view ExampleOf(const ColumnSample& column) {
    const auto cell = std::ranges::find_if_not(column.cells, &std::string_view::empty);
    return cell == column.cells.end() ? "" : cell->substr(0, 64);
  }

  absl::Status Doubt(size_t i, std::string_view doubt, std::string_view other_parameters) const {
    return absl::InvalidArgumentError(Cat("the column ", Quote(names_[i].substr(0, 200)), ", with ",
                                          Quote(ExampleOf(columns_[i])), ", ", doubt,
                                          "; name it in label_column, or in ", other_parameters));
  }

  static constexpr ColumnRole kValue = ColumnRole::kReading;

  const std::span<const ColumnSample> columns_;
  const ImportOptions& options_;
  std::vector<std::string_view> names_;
  std::vector<std::optional<ColumnRole>> roles_;
  std::vector<size_t> time_columns_;
  std::optional<size_t> value_;
  bool has_usual_value_ = false;
  std::optional<bool> has_equal_rows_;  // In the time and the labels that are plain.
  ColumnPlan plan_;
};

}  // namespace

absl::StatusOr<size_t> FindTimeColumn(ColumnNames names, const ImportOptions& options) {
  const std::string_view given = options.time_column;
  return FindColumn(names, given.empty() ? kTimeColumnNames : ColumnNames(&given, 1),
                    "time_column");
}

absl::StatusOr<size_t> FindValueColumn(ColumnNames names, const ImportOptions& options) {
  const std::string_view given = options.value_column;
  return FindColumn(names, given.empty() ? kValueColumnNames : ColumnNames(&given, 1),
                    "value_column");
}

bool IsTimeColumnName(std::string_view name, const ImportOptions& options) {
  return IsAmong(WithoutTimeFormat(name), kTimeColumnNames) ||
         (!name.empty() && EqualsIgnoreCase(name, options.time_column));
}

bool IsReservedColumnName(std::string_view name) {
  return IsNameless(name) ||
         IsAmong(WithoutTimeFormat(name), ColumnNames(kTimeColumnNames).first(3)) ||
         IsAmong(name, ColumnNames(kValueColumnNames).first(3));
}

bool IsRowNumberName(std::string_view name) {
  return IsNameless(name) || IsAmong(name, kRowNumberNames);
}

absl::StatusOr<ColumnPlan> PlanColumns(std::span<const ColumnSample> columns,
                                       const ImportOptions& options) {
  return ColumnPlanner(columns, options).Plan();
}

Labels LabelsOfReadingColumn(std::string_view header, bool rows_have_metric) {
  const std::optional<Labels> parsed = ParseSeriesName(header);
  if (!parsed) {
    const LabelView label = {rows_have_metric ? "series" : kMetricNameLabel, header};
    return Labels({&label, 1});
  }
  // Grafana calls a series without a name "Value".
  std::vector<LabelView> labels(parsed->view().begin(), parsed->view().end());
  if (header.starts_with("Value {")) std::erase(labels, LabelView{kMetricNameLabel, "Value"});
  return Labels(labels);
}

absl::Status NoMetricInColumn(std::string_view header) {
  return absl::InvalidArgumentError(Cat("the column ", Quote(header.substr(0, 200)),
                                        " names no metric; set metric to the metric's name"));
}

void AddColumnLabels(LabelsView added, std::vector<LabelView>& labels) {
  for (const LabelView& label : added) {
    // Any other name that comes twice is left for the store to refuse.
    if (label.name == kMetricNameLabel)
      std::erase_if(labels, [](LabelView old) { return old.name == kMetricNameLabel; });
    labels.push_back(label);
  }
}

}  // namespace millrace::storage
