#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "base/status.h"
#include "model/time.h"

namespace millrace::formats {

// The years 0000 to 9999.
inline constexpr TimeRange kFourDigitYears = {-62'167'219'200'000, 253'402'300'799'999};
inline constexpr size_t kUtcTimeChars = 24;

// Writes a time of those years as 2026-04-03T12:30:00.250Z, and returns the end.
char* PutUtcTime(Timestamp time, char* out);

// Quickly reads that form, also with a space for the T, and without the fraction or the Z.
std::optional<Timestamp> ParseUtcTime(std::string_view text);

// What a date means under each DateOrder. The masks have a bit for each order.
struct DateReadings {
  std::array<Timestamp, 3> times = {};
  unsigned orders = 0;        // The orders in which it is a valid date.
  unsigned usual_orders = 0;  // The subset that people use for such a date.
  // It starts with a four-digit year or has a month's name, so date_order does not apply.
  bool has_fixed_order = false;
  bool has_zone = false;
};

// Reads a date in numbers or with an English month, and then perhaps a time of day and a zone:
// 2026-04-03T12:30+02:00, 3.4.26 12:30, 4/3/2026 1:30 PM, Fri, 03 Apr 2026 12:30:00 GMT.
// The error completes the sentence "the time X ...".
absl::StatusOr<DateReadings> ScanDate(std::string_view text);

}  // namespace millrace::formats
