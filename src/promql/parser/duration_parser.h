#pragma once

#include <string_view>

#include "promql/parser/token_stream.h"

namespace millrace::promql {

// The longest duration, as in Go: 2^63 nanoseconds.
inline constexpr double kMaxDurationSeconds = 0x1p63 / 1e9;

// Reads a range or a step. `context` and `expected` are for the error if none starts here.
absl::StatusOr<QueryDuration> ParsePositiveDuration(TokenStream& in, std::string_view context,
                                                    std::string_view expected);

// Reads what follows `offset`. It takes operators only if it starts with a parenthesis, so that
// `x offset 1m + 2` adds 2 to x.
absl::StatusOr<QueryDuration> ParseOffsetDuration(TokenStream& in);

}  // namespace millrace::promql
