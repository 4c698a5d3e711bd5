#pragma once

#include <string>

#include "promql/parser/ast.h"

namespace millrace::api {

// The tree as /api/v1/parse_query gives it. The keys of each object are sorted.
std::string SyntaxJson(const promql::Expr& expr);

}  // namespace millrace::api
