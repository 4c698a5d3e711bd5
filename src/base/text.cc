#include "base/text.h"

#include <array>
#include <charconv>
#include <cmath>

#include <absl/strings/str_format.h>

#include "base/bytes.h"
#include "base/time_text.h"
#include "base/utf8.h"

namespace millrace::inline base {
namespace {

struct DurationUnit {
  std::string_view name;
  int64_t ms;
};

constexpr int64_t kMsPerDay = 86'400'000;
constexpr std::array<DurationUnit, 7> kDurationUnits = {{{"y", 365 * kMsPerDay},
                                                         {"w", 7 * kMsPerDay},
                                                         {"d", kMsPerDay},
                                                         {"h", 3'600'000},
                                                         {"m", 60'000},
                                                         {"s", 1'000},
                                                         {"ms", 1}}};

}  // namespace

bool IsValidUtf8(std::string_view text) {
  if (IsAscii(text)) return true;
  while (!text.empty()) {
    const bool ascii_word =
        text.size() >= 8 && (Load<uint64_t>(text.data()) & 0x8080808080808080) == 0;
    const Rune rune = FirstRune(text);
    if (!rune.is_valid()) return false;
    text.remove_prefix(ascii_word ? 8 : rune.size);
  }
  return true;
}

std::string Quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const Rune rune = FirstRune(text);
    if (rune.code == '"' || rune.code == '\\') {
      quoted += {'\\', text[0]};
    } else if (rune.code == '\n') {
      quoted += "\\n";
    } else if (rune.code < 0x20 || (rune.code >= 0x7f && rune.code < 0xa0) || !rune.is_valid()) {
      absl::StrAppendFormat(&quoted, "\\u%04x", static_cast<uint32_t>(rune.code));
    } else {
      quoted += text.substr(0, rune.size);
    }
    text.remove_prefix(rune.size);
  }
  return quoted + '"';
}

std::string FormatTime(int64_t unix_ms) { return FormatTimeAs("%E4Y-%m-%dT%H:%M:%E3SZ", unix_ms); }

absl::StatusOr<int64_t> ParseDurationMs(std::string_view text) {
  if (text == "0") return 0;
  const auto invalid = [&] {
    return absl::InvalidArgumentError(
        Cat(Quote(text), " is not a duration such as 90s, 1h30m, 15d or 2y"));
  };
  int64_t total = 0;
  const auto* unit = kDurationUnits.begin();
  std::string_view rest = text;
  do {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
    if (error != std::errc()) return invalid();
    rest.remove_prefix(end - rest.data());
    const std::string_view name = rest.substr(0, rest.find_first_of("0123456789"));
    rest.remove_prefix(name.size());
    while (unit != kDurationUnits.end() && unit->name != name) ++unit;
    int64_t part = 0;
    if (unit == kDurationUnits.end() || __builtin_mul_overflow(number, unit->ms, &part) ||
        __builtin_add_overflow(total, part, &total)) {
      return invalid();
    }
    ++unit;
  } while (!rest.empty());
  return total;
}

std::string FormatDuration(int64_t ms) {
  if (ms == 0) return "0s";
  std::string text;
  for (const DurationUnit& unit : kDurationUnits) {
    // "90d" reads better than "12w6d".
    if (ms < unit.ms || (unit.ms > kMsPerDay && ms % unit.ms != 0)) continue;
    text += Cat(ms / unit.ms, unit.name);
    ms %= unit.ms;
  }
  return text;
}

absl::StatusOr<uint64_t> ParseBytes(std::string_view text) {
  if (text == "0") return 0;
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  const std::string_view unit = text.substr(end - text.data());
  constexpr std::string_view kPrefixes = "BKMGTPE";
  const size_t power = unit.empty() ? std::string_view::npos : kPrefixes.find(unit[0]);
  if (error == std::errc() && power != std::string_view::npos &&
      (power == 0 ? unit == "B" : unit.substr(1) == "B" || unit.substr(1) == "iB")) {
    const double bytes = std::ldexp(number, 10 * static_cast<int>(power));
    if (bytes >= 0 && bytes < 0x1p63) return static_cast<uint64_t>(bytes);
  }
  return absl::InvalidArgumentError(Cat(Quote(text), " is not a size such as 512MB or 2TB"));
}

}  // namespace millrace::inline base
