#include "base/time_text.h"

#include <absl/time/time.h>

#include "base/text.h"

namespace millrace::inline base {

std::string FormatTimeAs(std::string_view format, int64_t unix_ms) {
  return absl::FormatTime(ToAbsl(format), absl::FromUnixMillis(unix_ms), absl::UTCTimeZone());
}

std::optional<int64_t> ParseTimeAs(std::string_view format, std::string_view text) {
  absl::Time time;
  // Abseil stops at a NUL, and takes "infinite-future" and "infinite-past" in any format.
  if (text.find('\0') != text.npos ||
      !absl::ParseTime(ToAbsl(format), ToAbsl(text), &time, nullptr) ||
      time == absl::InfiniteFuture() || time == absl::InfinitePast()) {
    return std::nullopt;
  }
  return absl::ToUnixMillis(time);
}

}  // namespace millrace::inline base
