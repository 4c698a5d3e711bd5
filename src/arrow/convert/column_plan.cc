#include "arrow/convert/column_plan.h"

#include <algorithm>
#include <deque>

#include "arrow/convert/cells.h"

namespace millrace::arrow {
namespace {

storage::ColumnKind KindOfColumn(const ArrowField& field) {
  using storage::ColumnKind;
  if (field.index) return ColumnKind::kText;
  if (field.type.is_integer()) return ColumnKind::kWhole;
  if (field.type.is_number()) return ColumnKind::kNumber;
  if (field.type.kind == ArrowKind::kNull) return ColumnKind::kEmpty;
  return field.type.kind == ArrowKind::kBool ? ColumnKind::kUnclear : ColumnKind::kText;
}

// Equal for equal cells. A bad dictionary index is reported when the row is imported.
std::string SampleText(const ArrowField& field, const ArrayView& array, size_t row) {
  constexpr size_t kMaxBytes = 256;
  const ArrowType& type = field.stored_type();
  if (type.kind == ArrowKind::kTimestamp || type.kind == ArrowKind::kDate)
    return array.IsValid(row) ? std::to_string(array.IntegerAt(row, type)) : "";
  std::string scratch;
  if (!type.can_be_label()) return "";
  return std::string(CellText(type, array, row, scratch).substr(0, kMaxBytes));
}

}  // namespace

absl::StatusOr<storage::ColumnPlan> PlanArrowColumns(const ArrowField& schema,
                                                     const ArrayView* batch,
                                                     const storage::ImportOptions& options) {
  constexpr size_t kMaxCells = 20'000;
  MR_ASSIGN(const size_t time, FindArrowTimeColumn(schema, options));
  const size_t width = schema.children.size();
  const size_t rows = batch == nullptr ? 0 : std::min(batch->length, 1 + kMaxCells / width);
  std::deque<std::string> texts;
  std::vector<storage::ColumnSample> columns;
  for (size_t i = 0; i < width; ++i) {
    const ArrowField& field = schema.children[i];
    storage::ColumnSample column = {.name = field.name, .kind = KindOfColumn(field)};
    if (IsSampleDetail(field) || IsPandasRowNumbers(field))
      column.role = storage::ColumnRole::kSkipped;
    if (i == time) column.role = storage::ColumnRole::kTime;
    for (size_t row = 0; row < rows; ++row)
      column.cells.push_back(texts.emplace_back(SampleText(field, batch->children[i], row)));
    columns.push_back(std::move(column));
  }
  return storage::PlanColumns(columns, options);
}

void LeaveOutRowNumbers(const ArrowField& schema, const ArrayView& batch, TableLayout& layout) {
  storage::ImportOptions options = {.time_column = schema.children[layout.time.position].name,
                                    .value_column = schema.children[layout.value.position].name};
  bool has_suspect = false;
  for (const LabelColumn& label : layout.labels) {
    if (!label.position) continue;
    const ArrowField& field = schema.children[*label.position];
    if (field.type.is_integer() && storage::IsRowNumberName(field.name)) {
      has_suspect = true;
    } else {
      options.label_columns.push_back(field.name);
    }
  }
  if (!has_suspect) return;
  const absl::StatusOr<storage::ColumnPlan> plan = PlanArrowColumns(schema, &batch, options);
  // Nobody can be asked about a doubtful column, and as a label it loses nothing.
  if (!plan.ok()) return;
  std::erase_if(layout.labels, [&](const LabelColumn& label) {
    return label.position && plan->roles[*label.position] == storage::ColumnRole::kSkipped;
  });
}

absl::Status CheckColumnTypes(const ArrowField& schema) {
  for (const ArrowField& field : schema.children) {
    const ArrowKind kind = field.type.kind;
    const bool is_time =
        !field.index && (kind == ArrowKind::kTimestamp || kind == ArrowKind::kDate);
    if (is_time || field.type.can_be_label()) continue;
    if (!IsSampleDetail(field)) return WrongColumnType(field, "a label");
    MR_TRY(HistogramColumnReader().Bind(field));
  }
  return absl::OkStatus();
}

}  // namespace millrace::arrow
