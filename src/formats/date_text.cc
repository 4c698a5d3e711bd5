#include "formats/date_text.h"

#include <algorithm>
#include <chrono>
#include <string>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "storage/import.h"

namespace millrace {
namespace {

constexpr std::array<std::string_view, 12> kMonthNames = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdayNames = {
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};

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

// Counted from 1. A name may be cut to three letters or more.
int NumberOfName(std::span<const std::string_view> names, std::string_view word) {
  for (size_t i = 0; i < names.size() && word.size() >= 3; ++i) {
    if (names[i].starts_with(word)) return static_cast<int>(i + 1);
  }
  return 0;
}

int YearOf(std::string_view digits) {
  const int year = SmallNumber(digits);
  if (digits.size() == 2) return year + (year < 69 ? 2000 : 1900);  // As POSIX has it.
  return digits.size() == 4 ? year : -1;
}

int DayOrMonthOf(std::string_view digits) { return digits.size() <= 2 ? SmallNumber(digits) : -1; }

// Gathers the parts of a date from left to right.
class DateScanner {
 public:
  explicit DateScanner(std::string_view lower_case) : rest_(lower_case) {}

  absl::StatusOr<DateReadings> Scan() {
    while (!rest_.empty()) {
      if (TakePart()) continue;
      if (unknown_word_.empty() || !has_clock_) return NotADate();
      return absl::InvalidArgumentError(
          "has a zone that is not known; write UTC or an offset such as +02:00");
    }
    const std::optional<int64_t> time_of_day = TimeOfDay(hour_, minute_, second_, ms_);
    if (!time_of_day || !has_whole_date()) return NotADate();
    const DateReadings readings = ReadingsAt(*time_of_day - offset_ms_.value_or(0));
    if (readings.orders == 0) return NotADate();
    return readings;
  }

 private:
  static absl::Status NotADate() {
    return absl::InvalidArgumentError("is neither a date nor an epoch number");
  }

  bool has_whole_date() const { return count_ == (month_ == 0 ? 3 : 2); }

  bool Take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  std::string_view TakeWhile(bool (*is_wanted)(unsigned char)) {
    const std::string_view run =
        rest_.substr(0, std::ranges::find_if_not(rest_, is_wanted) - rest_.begin());
    rest_.remove_prefix(run.size());
    return run;
  }
  std::string_view TakeDigits() { return TakeWhile(absl::ascii_isdigit); }

  bool TakePart() {
    const char first = rest_.front();
    if (absl::ascii_isdigit(first)) return TakeNumber();
    if (absl::ascii_isalpha(first)) return TakeWord();
    if (has_clock_ && (first == '+' || first == '-')) return TakeOffset();
    if (!has_clock_ && has_whole_date() && Take(":")) return true;  // As web servers log it.
    if (count_ == 1 && first == '.') is_dotted_ = true;
    for (const char* separator : {" ", ",", "/", "-", ".", "_", "\u00a0", "\u202f"}) {
      if (Take(separator)) return true;
    }
    return false;
  }

  bool TakeNumber() {
    std::string_view digits = TakeDigits();
    if (count_ == 0 && month_ == 0 && (digits.size() == 8 || digits.size() == 14)) {
      numbers_ = {digits.substr(0, 4), digits.substr(4, 2), digits.substr(6, 2)};
      count_ = 3;
      digits.remove_prefix(8);
      if (digits.empty()) return true;
    }
    if (has_whole_date() || (rest_.starts_with(':') && digits.size() <= 2))
      return TakeClock(digits);
    numbers_[count_++] = digits;
    return true;
  }

  // As in 9:30, 09:30:15.250, 09.30.15 or 093015.
  bool TakeClock(std::string_view digits) {
    if (std::exchange(has_clock_, true)) return false;
    bool has_seconds = digits.size() == 6;
    if (has_seconds || digits.size() == 4) {
      hour_ = SmallNumber(digits.substr(0, 2));
      minute_ = SmallNumber(digits.substr(2, 2));
      if (has_seconds) second_ = SmallNumber(digits.substr(4));
    } else {
      hour_ = DayOrMonthOf(digits);
      const std::string_view separator = rest_.starts_with('.') ? "." : ":";
      if (Take(separator)) minute_ = TakeTwoDigits();
      has_seconds = Take(separator);
      if (has_seconds) second_ = TakeTwoDigits();
    }
    if (has_seconds && rest_.size() > 1 && absl::ascii_isdigit(rest_[1]) &&
        (Take(".") || Take(",")))
      ms_ = SmallNumber(Cat(TakeDigits().substr(0, 3), "00").substr(0, 3));
    return true;
  }

  int TakeTwoDigits() {
    const std::string_view digits = TakeDigits();
    return digits.size() == 2 ? SmallNumber(digits) : -1;
  }

  // As in +02, +0200 or +02:00.
  bool TakeOffset() {
    const int sign = rest_.starts_with('-') ? -1 : 1;
    rest_.remove_prefix(1);
    const std::string_view digits = TakeDigits();
    const int hours = DayOrMonthOf(digits.size() == 4 ? digits.substr(0, 2) : digits);
    int minutes = digits.size() == 4 ? SmallNumber(digits.substr(2)) : 0;
    if (Take(":")) minutes = TakeTwoDigits();
    const std::optional<int64_t> size = TimeOfDay(hours, minutes, 0, 0);
    if (!size || offset_ms_) return false;
    offset_ms_ = sign * *size;
    return true;
  }

  bool TakeWord() {
    const std::string_view word = TakeWhile(absl::ascii_isalpha);
    if (const int month = NumberOfName(kMonthNames, word); month != 0)
      return count_ < 2 && std::exchange(month_, month) == 0;
    const bool is_dotted_half = (word == "a" || word == "p") && Take(".m");
    if (is_dotted_half || word == "am" || word == "pm") {
      if (!has_clock_ || hour_ < 1 || hour_ > 12) return false;
      hour_ = hour_ % 12 + (word.starts_with('p') ? 12 : 0);
      return true;
    }
    for (const char* filler : {"t", "z", "utc", "gmt", "at", "of", "st", "nd", "rd", "th"}) {
      if (word == filler) return true;
    }
    // After an offset, as in Go's "+0200 CEST", a zone's name adds nothing.
    if (NumberOfName(kWeekdayNames, word) != 0 || offset_ms_) return true;
    unknown_word_ = word;
    return false;
  }

  DateReadings ReadingsAt(int64_t after_midnight) const {
    const auto& [a, b, c] = numbers_;
    std::array<std::optional<Timestamp>, 3> days;
    if (month_ == 0) {
      days = {MidnightOf(YearOf(c), DayOrMonthOf(b), DayOrMonthOf(a)),
              MidnightOf(YearOf(c), DayOrMonthOf(a), DayOrMonthOf(b)),
              MidnightOf(YearOf(a), DayOrMonthOf(b), DayOrMonthOf(c))};
    } else if (a.size() == 4) {
      days[0] = MidnightOf(YearOf(a), month_, DayOrMonthOf(b));
    } else {
      days[0] = MidnightOf(YearOf(b), month_, DayOrMonthOf(a));
    }
    DateReadings readings = {.is_self_evident = month_ != 0 || a.size() == 4};
    for (size_t order = 0; order < days.size(); ++order) {
      readings.times[order] = days[order].value_or(0) + after_midnight;
      if (days[order]) readings.orders |= 1U << order;
    }
    // Where dates have dots, the day comes first.
    constexpr unsigned kDayFirst = 1U << static_cast<unsigned>(DateOrder::kDayFirst);
    const bool is_day_first = is_dotted_ && (readings.orders & kDayFirst) != 0;
    readings.usual_orders = is_day_first ? kDayFirst : readings.orders;
    return readings;
  }

  std::string_view rest_;
  std::array<std::string_view, 3> numbers_;
  size_t count_ = 0;
  int month_ = 0;  // If it was named.
  bool is_dotted_ = false;
  bool has_clock_ = false;
  int hour_ = 0;
  int minute_ = 0;
  int second_ = 0;
  int ms_ = 0;
  std::optional<int64_t> offset_ms_;
  std::string_view unknown_word_;
};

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
  const std::string lower_case = absl::AsciiStrToLower(ToAbsl(text));
  return DateScanner(lower_case).Scan();
}

}  // namespace millrace
