#pragma once

// Decides from an import's first rows whether its table is long or wide, and which columns are
// labels, by the rules of storage/transfer/table_columns.h.

#include "arrow/convert/table_layout.h"
#include "arrow/ipc/array.h"
#include "storage/transfer/table_columns.h"

namespace millrace::arrow {

// `batch` is null if the table has no rows.
absl::StatusOr<storage::ColumnPlan> PlanArrowColumns(const ArrowField& schema,
                                                     const ArrayView* batch,
                                                     const storage::ImportOptions& options);

// For a table that is read in place, whose layout was made from its schema alone. Removes the
// labels that an import of `batch` would leave out as row numbers, such as pandas's "index".
void LeaveOutRowNumbers(const ArrowField& schema, const ArrayView& batch, TableLayout& layout);

// Names a column whose type keeps any batch from being read. Call it before reading one.
absl::Status CheckColumnTypes(const ArrowField& schema);

}  // namespace millrace::arrow
