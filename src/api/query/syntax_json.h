#pragma once

#include <string>

#include "promql/parser/ast.h"

namespace millrace::api {

// The syntax tree as /api/v1/parse_query returns it. Prometheus sorts the keys of each object, so
// the members are added in alphabetical order.
std::string SyntaxJson(const promql::Expr& expr);

}  // namespace millrace::api
