#include "formats/csv/date_text.h"

#include <algorithm>
#include <chrono>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "base/text.h"
#include "base/time_text.h"
#include "storage/transfer/import.h"

namespace millrace::formats {
namespace {

std::optional<Timestamp> MidnightOf(int year, int month, int day) {
  if (year < 0 || month < 1 || month > 12 || day < 1 || day > 31) return std::nullopt;
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return std::chrono::sys_days(date).time_since_epoch().count() * kDayMs;
}

std::optional<int64_t> TimeOfDay(int hour, int minute, int second, int ms) {
  if (std::min({hour, minute, second, ms}) < 0 || hour > 23 || minute > 59 || second > 59)
    return std::nullopt;
  return hour * kHourMs + minute * kMinuteMs + second * kSecondMs + ms;
}

// Negative unless `text` is a few digits.
int SmallNumber(std::string_view text) {
  if (text.empty() || text.size() > 4) return -1;
  int number = 0;
  for (const char c : text) {
    if (!absl::ascii_isdigit(c)) return -1;
    number = number * 10 + (c - '0');
  }
  return number;
}

char* PutDigits(int64_t number, int count, char after, char* out) {
  for (int i = count - 1; i >= 0; --i, number /= 10) out[i] = static_cast<char>('0' + number % 10);
  out[count] = after;
  return out + count + 1;
}

// Formats that programs write. The text is in lower case, and %Ez also takes a "z".
constexpr std::array kFullDateFormats = {"%E4Y-%m-%d%ET%H:%M:%E*S%Ez",
                                         "%E4Y-%m-%d %H:%M:%E*S%Ez",
                                         "%E4Y-%m-%d%ET%H:%M:%E*S",
                                         "%E4Y-%m-%d %H:%M:%E*S",
                                         "%d/%b/%E4Y:%H:%M:%E*S %Ez",
                                         "%d/%b/%E4Y:%H:%M:%E*S",
                                         "%a %b %d %H:%M:%E*S %E4Y",
                                         "%a %b %d %H:%M:%E*S utc %E4Y",
                                         "%a %b %d %H:%M:%E*S gmt %E4Y",
                                         "%a %b %d %H:%M:%E*S %Ez %E4Y",
                                         "%d%b%E4Y:%H:%M:%E*S",
                                         "%d%b%E4Y %H:%M:%E*S",
                                         "%d%b%E4Y"};

constexpr std::array kClockFormats = {"%H:%M:%E*S", "%H:%M",      "%I:%M:%E*S %p", "%I:%M %p",
                                      "%I %p",      "%H.%M.%E*S", "%H.%M",         "%I.%M.%E*S %p",
                                      "%I.%M %p",   "%H%M%E*S",   "%H%M",          "%H"};

// People combine any date with any clock and zone, so those are cut apart and parsed one by one.
// The pattern also fixes the number of digits, which Abseil leaves open: it would read 04/2012 as
// 04/20/12.
struct DateParts {
  std::string first, separator, second, third, compact, clock, utc, offset, zone_name;

  bool Split(const std::string& text) {
    static const RE2 pattern(
        R"((?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?)"
        R"((?:(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/._, ]+)(?:of )?)"
        R"((\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/._, ]+(\d{1,4})\.?|(\d{8})))"
        R"((?:[-_, t]+(?:at )?)"
        R"(((?:(?:\d\d?[:.]\d\d[:.]\d\d|\d{6})(?:[.,]\d+)?|\d\d?(?:[:.]\d\d)?|\d{4})(?: *[ap]m)?))?)"
        R"( *(z|utc|gmt)? *([-+](?:\d\d:?\d\d|\d(?::\d\d)?|\d\d))? *([a-z]{3,5})?)");
    return RE2::FullMatch(text, pattern, &first, &separator, &second, &third, &compact, &clock,
                          &utc, &offset, &zone_name);
  }
};

// Milliseconds after the date's midnight in UTC.
std::optional<int64_t> ParseClock(DateParts parts) {
  // In 2026-04-17_13-05, the end is no offset.
  if (parts.clock.size() <= 2 && !parts.offset.empty()) return std::nullopt;
  if (parts.clock.empty()) return 0;
  std::ranges::replace(parts.clock, ',', '.');
  if (parts.offset.size() == 2 || parts.offset.find(':') == 2) parts.offset.insert(1, "0");
  const std::string text = Cat(parts.clock, " ", parts.offset.empty() ? "z" : parts.offset);
  for (const char* format : kClockFormats) {
    if (const std::optional<int64_t> ms = ParseTimeAs(Cat(format, " %Ez"), text)) return ms;
  }
  return std::nullopt;
}

DateReadings ReadingsOf(const DateParts& parts, int64_t after_midnight) {
  const auto year = [](const std::string& digits) { return digits.size() == 2 ? "%y" : "%E4Y"; };
  const std::string date =
      parts.compact.empty() ? Cat(parts.first, "/", parts.second, "/", parts.third) : parts.compact;
  const bool names_month = std::ranges::any_of(date, absl::ascii_isalpha);
  // One for each DateOrder.
  const std::array<std::string, 3> formats = {
      Cat(names_month ? "%d/%b/" : "%d/%m/", year(parts.third)),
      Cat(names_month ? "%b/%d/" : "%m/%d/", year(parts.third)),
      !parts.compact.empty() ? "%E4Y%m%d"
      : names_month          ? "%E4Y/%b/%d"
                             : Cat(year(parts.first), "/%m/%d")};
  DateReadings readings = {
      .has_fixed_order = names_month || parts.first.size() == 4 || !parts.compact.empty(),
      .has_zone = !parts.utc.empty() || !parts.offset.empty()};
  for (size_t order = 0; order < formats.size(); ++order) {
    const std::optional<Timestamp> day = ParseTimeAs(formats[order], date);
    readings.times[order] = day.value_or(0) + after_midnight;
    if (day) readings.orders |= 1U << order;
  }
  // Where dates have dots, the day comes first.
  constexpr unsigned kDayFirst = 1U << static_cast<unsigned>(storage::DateOrder::kDayFirst);
  const bool is_day_first = parts.separator.starts_with('.') && (readings.orders & kDayFirst) != 0;
  readings.usual_orders = is_day_first ? kDayFirst : readings.orders;
  return readings;
}

}  // namespace

char* PutUtcTime(Timestamp time, char* out) {
  const int64_t days = time / kDayMs - static_cast<int64_t>(time % kDayMs < 0);
  const int64_t ms = time - days * kDayMs;
  const std::chrono::year_month_day date{std::chrono::sys_days(std::chrono::days(days))};
  out = PutDigits(static_cast<int>(date.year()), 4, '-', out);
  out = PutDigits(static_cast<unsigned>(date.month()), 2, '-', out);
  out = PutDigits(static_cast<unsigned>(date.day()), 2, 'T', out);
  out = PutDigits(ms / kHourMs, 2, ':', out);
  out = PutDigits(ms / kMinuteMs % 60, 2, ':', out);
  out = PutDigits(ms / kSecondMs % 60, 2, '.', out);
  return PutDigits(ms % kSecondMs, 3, 'Z', out);
}

std::optional<Timestamp> ParseUtcTime(std::string_view text) {
  if (text.ends_with('Z')) text.remove_suffix(1);
  const bool has_fraction = text.size() == 23 && text[19] == '.';
  if ((text.size() != 19 && !has_fraction) || text[4] != '-' || text[7] != '-' ||
      (text[10] != 'T' && text[10] != ' ') || text[13] != ':' || text[16] != ':') {
    return std::nullopt;
  }
  const auto at = [text](size_t start, size_t size) { return SmallNumber({&text[start], size}); };
  const std::optional<Timestamp> day = MidnightOf(at(0, 4), at(5, 2), at(8, 2));
  const std::optional<int64_t> ms =
      TimeOfDay(at(11, 2), at(14, 2), at(17, 2), has_fraction ? at(20, 3) : 0);
  return day && ms ? std::optional(*day + *ms) : std::nullopt;
}

absl::StatusOr<DateReadings> ScanDate(std::string_view text) {
  std::string plain = absl::AsciiStrToLower(ToAbsl(text));
  for (const std::string_view format : kFullDateFormats) {
    const std::optional<Timestamp> time = ParseTimeAs(format, plain);
    if (!time || plain.starts_with('-')) continue;
    const auto has = [format](const char* part) { return format.find(part) != format.npos; };
    return DateReadings{.times = {*time},
                        .orders = 1,
                        .usual_orders = 1,
                        .has_fixed_order = true,
                        .has_zone = has("%Ez") || has("utc") || has("gmt")};
  }
  absl::StrReplaceAll({{"\u00a0", " "},
                       {"\u202f", " "},
                       {"a.m.", "am"},
                       {"p.m.", "pm"},
                       {"september", "sep"},
                       {"sept", "sep"}},
                      &plain);
  if (plain.size() >= 14 && std::ranges::all_of(plain.substr(0, 14), absl::ascii_isdigit))
    plain.insert(8, "t");
  if (DateParts parts; parts.Split(plain)) {
    if (!parts.zone_name.empty() && parts.offset.empty()) {
      return absl::InvalidArgumentError(
          "has a zone that is not known; write UTC or an offset such as +02:00");
    }
    if (const std::optional<int64_t> after_midnight = ParseClock(parts)) {
      const DateReadings readings = ReadingsOf(parts, *after_midnight);
      if (readings.orders != 0) return readings;
    }
  }
  return absl::InvalidArgumentError("is neither a date nor an epoch number");
}

}  // namespace millrace::formats
