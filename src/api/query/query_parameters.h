#pragma once

// The parameters of the query API. Errors are InvalidArgument, in Prometheus's words.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "api/parameters.h"
#include "model/matcher.h"

namespace millrace::api {

inline constexpr std::string_view kTruncationWarning = "results truncated due to limit";

absl::StatusOr<Timestamp> ParseQueryTime(std::string_view text);
// The error lacks the "invalid parameter" prefix, which Prometheus adds only on some routes.
absl::StatusOr<Timestamp> ReadTimeOr(const Parameters& parameters, std::string_view name,
                                     Timestamp if_absent);
// `start` and `end`; by default all of time.
absl::StatusOr<TimeRange> ReadRange(const Parameters& parameters);

// Float seconds, or a duration with units.
absl::StatusOr<int64_t> ParseDurationNs(std::string_view text);

std::optional<int64_t> ParseInteger(std::string_view text);
// `limit`; SIZE_MAX if there is none.
absl::StatusOr<size_t> ReadLimit(const Parameters& parameters);

// Parses each match[] parameter.
absl::StatusOr<std::vector<Selector>> ReadSelectors(const Parameters& parameters);
// The same, but each selector needs a matcher that does not match the empty string.
absl::StatusOr<std::vector<Selector>> ReadNarrowSelectors(const Parameters& parameters);

// Undoes Prometheus's escaping of a name as U__ and _hex_. Any other text stays as it is.
std::string UnescapeName(std::string_view name);

}  // namespace millrace::api
