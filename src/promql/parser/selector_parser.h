#pragma once

#include "promql/parser/token_stream.h"

namespace millrace::promql {

// Reads the braces, if any, of a selector that starts at `begin` with `name`, which may be empty.
absl::StatusOr<ExprPtr> ParseVectorSelector(TokenStream& in, uint32_t begin, std::string_view name);

// Reads what may follow `operand`: ranges, subqueries, offset, @, anchored and smoothed.
absl::StatusOr<ExprPtr> ParseTimeModifiers(TokenStream& in, ExprPtr operand);

}  // namespace millrace::promql
