#pragma once

// Times and durations as Go's time package writes them.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gotemplate/value.h"

namespace millrace::gotemplate {

inline constexpr int64_t kSecondNs = 1'000'000'000;

absl::TimeZone ZoneOf(Moment moment);
// From 0 for Sunday.
int WeekdayOf(absl::CivilSecond civil);

// `layout` shows how Mon Jan 2 15:04:05 MST 2006 would be written.
std::string FormatMoment(Moment moment, std::string_view layout);
// As in 2026-01-02 15:04:05.25 +0000 UTC.
std::string MomentText(Moment moment);

// As in 1h0m2.5s or 15ms.
std::string DurationText(int64_t ns);
double DurationIn(int64_t unit_ns, int64_t ns);

// The text of a value that has a String method: a time, a duration, a month, a weekday or a
// histogram.
std::optional<std::string> OwnText(const Value& value);

}  // namespace millrace::gotemplate
