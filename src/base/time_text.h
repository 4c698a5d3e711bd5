#pragma once

// Times to and from text, in the format language of absl::FormatTime. Times are Unix milliseconds,
// and text is in UTC unless it has an offset.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::inline base {

// For the names of files, as in 20260403T123000.250Z.
inline constexpr std::string_view kFileNameTimeFormat = "%Y%m%dT%H%M%E3SZ";

std::string FormatTimeAs(std::string_view format, int64_t unix_ms);

// Returns nullopt unless all of `text` matches the format. Rounds down to a millisecond.
std::optional<int64_t> ParseTimeAs(std::string_view format, std::string_view text);

}  // namespace millrace::inline base
