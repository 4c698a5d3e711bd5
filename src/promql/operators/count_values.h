#pragma once

#include "promql/engine/vector_table.h"

namespace millrace::promql {

absl::StatusOr<TablePtr> CountValues(const Expr& aggregation, const VectorStream& input);

}  // namespace millrace::promql
