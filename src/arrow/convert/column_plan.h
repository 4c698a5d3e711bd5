#pragma once

// Decides from an import's first rows whether its table is long or wide, and which columns are
// labels, by the rules of storage/transfer/table_columns.h.

#include "arrow/ipc/array.h"
#include "storage/transfer/table_columns.h"

namespace millrace::arrow {

// `batch` is null if the table has no rows.
absl::StatusOr<storage::ColumnPlan> PlanArrowColumns(const ArrowField& schema,
                                                     const ArrayView* batch,
                                                     const storage::ImportOptions& options);

// Names a column whose type keeps any batch from being read. Call it before reading one.
absl::Status CheckColumnTypes(const ArrowField& schema);

}  // namespace millrace::arrow
