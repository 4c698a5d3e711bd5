#pragma once

#include "promql/vector_table.h"

namespace millrace {

absl::StatusOr<TablePtr> CountValues(const Expr& aggregation, const VectorStream& input);

}  // namespace millrace
