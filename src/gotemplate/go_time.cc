#include "gotemplate/go_time.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include "base/text.h"

namespace millrace::gotemplate {
namespace {

// `fraction` has `digits` digits. Without the zeros at its end, and empty if it is zero.
std::string Decimals(uint64_t fraction, int digits) {
  const std::string text = absl::StrFormat(".%0*d", digits, fraction);
  return text.substr(0, text.find_last_not_of(".0") + 1);
}

// Takes a fraction of a second such as .000 or ,999 from the front of `layout`.
std::optional<std::string> TakeFraction(std::string_view& layout, int64_t ns) {
  if (layout.size() < 2 || (layout[0] != '.' && layout[0] != ',')) return std::nullopt;
  if (layout[1] != '0' && layout[1] != '9') return std::nullopt;
  const size_t end = std::min(layout.find_first_not_of(layout[1], 1), layout.size());
  if (end < layout.size() && absl::ascii_isdigit(layout[end])) return std::nullopt;
  std::string text = absl::StrFormat("%c%09d", layout[0], ns).substr(0, end);
  if (layout[1] == '9') text.resize(text.find_last_not_of(".,0") + 1);
  layout.remove_prefix(end);
  return text;
}

// Takes a zone's offset such as -07:00 or Z0700.
std::optional<std::string> TakeOffset(std::string_view& layout, int offset_s) {
  if (layout[0] != '-' && layout[0] != 'Z') return std::nullopt;
  for (const std::string_view form : {"070000", "07:00:00", "0700", "07:00", "07"}) {
    if (!layout.substr(1).starts_with(form)) continue;
    const bool is_z = layout[0] == 'Z' && offset_s == 0;
    layout.remove_prefix(1 + form.size());
    const int size = std::abs(offset_s);
    std::string text = absl::StrFormat("%02d:%02d:%02d", size / 3600, size / 60 % 60, size % 60);
    if (form.find(':') == form.npos) std::erase(text, ':');
    return is_z ? "Z" : Cat(offset_s < 0 ? "-" : "+", text.substr(0, form.size()));
  }
  return std::nullopt;
}

// Takes any other element, such as Jan or 15.
std::optional<std::string> TakeElement(std::string_view& layout, Moment moment) {
  // With strftime's spelling. A leading minus sign drops the padding.
  constexpr std::pair<std::string_view, std::string_view> kElements[] = {
      {"January", "%B"}, {"Jan", "%b"},  {"Monday", "%A"},   {"Mon", "%a"}, {"MST", "%Z"},
      {"2006", "%E4Y"},  {"002", "%j"},  {"_2006", "_%E4Y"}, {"01", "%m"},  {"02", "%d"},
      {"03", "%I"},      {"04", "%M"},   {"05", "%S"},       {"06", "%y"},  {"15", "%H"},
      {"_2", "%e"},      {"__2", "-%j"}, {"1", "-%m"},       {"2", "-%d"},  {"3", "-%I"},
      {"4", "-%M"},      {"5", "-%S"},   {"PM", "%p"},       {"pm", "%p"}};
  for (const auto& [element, format] : kElements) {
    if (!layout.starts_with(element)) continue;
    const bool begins_word = layout.size() > 3 && absl::ascii_islower(layout[3]);
    if ((element == "Jan" || element == "Mon") && begins_word) continue;
    layout.remove_prefix(element.size());
    const bool is_unpadded = format.starts_with('-');
    std::string text =
        absl::FormatTime(ToAbsl(format.substr(is_unpadded)), moment.time, ZoneOf(moment));
    if (is_unpadded) text.erase(0, std::min(text.find_first_not_of('0'), text.size() - 1));
    if (element == "__2") return absl::StrFormat("%3s", text);
    return element == "pm" ? absl::AsciiStrToLower(text) : text;
  }
  return std::nullopt;
}

}  // namespace

absl::TimeZone ZoneOf(Moment moment) {
  return moment.is_local ? absl::LocalTimeZone() : absl::UTCTimeZone();
}

int WeekdayOf(absl::CivilSecond civil) {
  return (static_cast<int>(absl::GetWeekday(civil)) + 1) % 7;
}

std::string FormatMoment(Moment moment, std::string_view layout) {
  const absl::TimeZone::CivilInfo civil = ZoneOf(moment).At(moment.time);
  const int64_t ns = absl::ToInt64Nanoseconds(civil.subsecond);
  std::string out;
  while (!layout.empty()) {
    std::optional<std::string> text = TakeFraction(layout, ns);
    if (!text) text = TakeOffset(layout, civil.offset);
    if (!text) text = TakeElement(layout, moment);
    out += text ? *text : std::string(1, layout[0]);
    if (!text) layout.remove_prefix(1);
  }
  return out;
}

std::string MomentText(Moment moment) {
  return FormatMoment(moment, "2006-01-02 15:04:05.999999999 -0700 MST");
}

std::string DurationText(int64_t ns) {
  if (ns == 0) return "0s";
  const char* const sign = ns < 0 ? "-" : "";
  const uint64_t size = ns < 0 ? 0 - static_cast<uint64_t>(ns) : ns;
  if (size < 1000) return Cat(sign, size, "ns");
  if (size < 1'000'000) return Cat(sign, size / 1000, Decimals(size % 1000, 3), "µs");
  if (size < 1'000'000'000) return Cat(sign, size / 1'000'000, Decimals(size % 1'000'000, 6), "ms");
  const uint64_t seconds = size / kSecondNs;
  return Cat(sign, seconds >= 3600 ? Cat(seconds / 3600, "h") : "",
             seconds >= 60 ? Cat(seconds / 60 % 60, "m") : "", seconds % 60,
             Decimals(size % kSecondNs, 9), "s");
}

double DurationIn(int64_t unit_ns, int64_t ns) {
  const int64_t whole = ns / unit_ns;
  return static_cast<double>(whole) +
         static_cast<double>(ns % unit_ns) / static_cast<double>(unit_ns);
}

std::optional<std::string> OwnText(const Value& value) {
  if (const auto* moment = std::get_if<Moment>(&value)) return MomentText(*moment);
  if (const auto* histogram = std::get_if<const promql::FloatHistogram*>(&value))
    return promql::FormatHistogram(**histogram);
  const auto* integer = std::get_if<Integer>(&value);
  if (integer == nullptr) return std::nullopt;
  const auto on_day = [](int64_t month, int64_t day, std::string_view layout) {
    // 2006 began on a Sunday.
    const absl::CivilDay civil(2006, month, day);
    return FormatMoment({absl::FromCivil(civil, absl::UTCTimeZone())}, layout);
  };
  if (integer->type == Integer::kDuration) return DurationText(integer->number);
  if (integer->type == Integer::kMonth) return on_day(integer->number, 1, "January");
  if (integer->type == Integer::kWeekday) return on_day(1, 1 + integer->number, "Monday");
  return std::nullopt;
}

}  // namespace millrace::gotemplate
