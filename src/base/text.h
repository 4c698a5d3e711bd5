#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/strings/str_cat.h>

#include "base/bytes.h"
#include "base/status.h"

namespace millrace::inline base {

// Debian's Abseil has a string_view of its own, which std::string_view does not convert to.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }

namespace internal {
inline absl::string_view CatPiece(std::string_view text) { return ToAbsl(text); }
template <typename T>
const T& CatPiece(const T& piece) {
  return piece;
}
}  // namespace internal

// absl::StrCat that also takes std::string_view.
template <typename... Pieces>
std::string Cat(const Pieces&... pieces) {
  return absl::StrCat(internal::CatPiece(pieces)...);
}

inline bool IsAscii(std::string_view text) {
  uint64_t bits = 0;
  if (text.size() < 8) {
    for (const char c : text) bits |= static_cast<uint8_t>(c);
  } else {
    for (size_t at = 0; at + 8 < text.size(); at += 8) bits |= Load<uint64_t>(text.data() + at);
    bits |= Load<uint64_t>(text.end() - 8);
  }
  return (bits & 0x8080808080808080) == 0;
}

bool IsValidUtf8(std::string_view text);

// `out` is a string or a ByteBuffer.
template <typename Text>
void AppendUtf8(char32_t code, Text& out) {
  if (code < 0x80) return out.push_back(static_cast<char>(code));
  const int more = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  out.push_back(static_cast<char>(0xff80 >> more | code >> 6 * more));
  for (int i = more - 1; i >= 0; --i) out.push_back(static_cast<char>(0x80 | (code >> 6 * i & 63)));
}

// `text` as a JSON string, which is also safe in a log line, a header or a terminal. A byte that
// is not UTF-8 becomes U+FFFD.
std::string Quote(std::string_view text);

// RFC 3339 in UTC, with milliseconds.
std::string FormatTime(int64_t unix_ms);

// Prometheus's durations: integers with descending units y w d h m s ms, as in "1h30m", or "0".
absl::StatusOr<int64_t> ParseDurationMs(std::string_view text);
std::string FormatDuration(int64_t ms);

// Prometheus's sizes: a number and B, KB, MB, GB, TB, PB or EB, in powers of 1,024, or "0". KiB
// and the like mean the same.
absl::StatusOr<uint64_t> ParseBytes(std::string_view text);

}  // namespace millrace::inline base
