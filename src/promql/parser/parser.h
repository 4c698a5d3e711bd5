#pragma once

#include <cstddef>
#include <string_view>

#include "base/status.h"
#include "promql/parser/ast.h"
#include "promql/parser/query_features.h"

namespace millrace::promql {

struct ParseOptions {
  QueryFeatures features;
  size_t max_bytes = 1 << 20;  // --query.max-bytes
  size_t max_depth = 256;      // --query.max-depth
};

// Parses a query and checks its types. Every error is InvalidArgument, except those of a
// RegexScope. A syntax error has Prometheus's wording, as in `1:5: parse error: unexpected ")"`. An
// exceeded limit names its flag.
absl::StatusOr<ExprPtr> ParseQuery(std::string_view query, const ParseOptions& options);

// Parses a series selector on its own, as match[], --match and the config file have it:
// up{job=~"a|b"} or {"any.name", "k8s.pod"!=""}. Errors are like those of ParseQuery(). Unlike a
// query, it may match every series, as {} does.
//
// A metric name before the braces becomes the first matcher. The manifest stores a checksum that
// depends on this order.
absl::StatusOr<Selector> ParseSelector(std::string_view text);

}  // namespace millrace::promql
