#pragma once

#include <string>

#include "promql/parser/ast.h"

namespace millrace::promql {

// The expression on one line, in Prometheus's canonical spelling.
std::string FormatExpr(const Expr& expr);

// The same, with what is longer than 100 bytes split over lines, as /api/v1/format_query gives it.
std::string PrettyExpr(const Expr& expr);

}  // namespace millrace::promql
