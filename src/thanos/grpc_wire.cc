#include "thanos/grpc_wire.h"

#include <charconv>
#include <cstdint>

namespace millrace::thanos {

std::optional<std::chrono::nanoseconds> ParseGrpcTimeout(std::string_view text) {
  using namespace std::chrono_literals;
  constexpr std::string_view kUnits = "HMSmun";
  constexpr std::chrono::nanoseconds kLengths[] = {1h, 1min, 1s, 1ms, 1us, 1ns};
  const size_t unit = text.empty() ? std::string_view::npos : kUnits.find(text.back());
  if (unit == std::string_view::npos) return std::nullopt;
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), &text.back(), count);
  if (error != std::errc() || end != &text.back() || count > 365 * 24h / kLengths[unit])
    return std::nullopt;
  return count * kLengths[unit];
}

std::string EncodeGrpcStatusText(std::string_view text) {
  constexpr size_t kMaxBytes = 2000;  // Each may take three.
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  size_t end = text.size();
  if (end > kMaxBytes) {
    end = kMaxBytes;
    while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a character.
  }
  std::string encoded;
  for (size_t i = 0; i < end; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    // HTTP/2 forbids a space at either end of a value.
    const bool is_plain = byte == ' ' ? i > 0 && i + 1 < end : byte > ' ' && byte <= '~';
    if (is_plain && byte != '%') {
      encoded += text[i];
    } else {
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  if (end < text.size()) encoded += "...";
  return encoded;
}

void GrpcOutbox::Add(std::string_view message) {
  constexpr size_t kMaxSharedBytes = 16 << 10;
  if (parts_.empty() || parts_.back().size() + message.size() > kMaxSharedBytes)
    parts_.emplace_back().reserve(kGrpcPrefixBytes + message.size());
  std::string& part = parts_.back();
  part += '\0';
  for (int shift = 24; shift >= 0; shift -= 8) part += static_cast<char>(message.size() >> shift);
  part += message;
  bytes_ += kGrpcPrefixBytes + message.size();
}

size_t GrpcOutbox::Take(std::span<char> out) {
  size_t filled = 0;
  while (filled < out.size() && !parts_.empty()) {
    const size_t size = parts_.front().copy(out.data() + filled, out.size() - filled, taken_);
    filled += size;
    taken_ += size;
    if (taken_ < parts_.front().size()) break;
    parts_.pop_front();
    taken_ = 0;
  }
  bytes_ -= filled;
  return filled;
}

void GrpcOutbox::DropUnsent() {
  parts_.resize(taken_ > 0 ? 1 : 0);
  bytes_ = parts_.empty() ? 0 : parts_.front().size() - taken_;
}

}  // namespace millrace::thanos
