#pragma once

#include <string_view>

#include "base/status.h"
#include "promql/parser/ast.h"

namespace millrace::promql {

// Sets the type of each node of a freshly parsed tree, and keeps `matching` only between two
// vectors. Returns a parse error for the first node whose operands do not suit it.
absl::Status CheckTypes(std::string_view query, Expr& expr);

}  // namespace millrace::promql
