#pragma once

// Little-endian integers, varints and length-prefixed strings.

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/buffer.h"

namespace millrace::inline base {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kMaxVarintBytes = 10;

template <typename T>
T Load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof(T));
  return value;
}

// Returns the position after the value.
template <typename T>
char* Store(char* at, T value) {
  std::memcpy(at, &value, sizeof(T));
  return at + sizeof(T);
}

constexpr uint64_t ZigZag(int64_t value) {
  return (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
}
constexpr int64_t UnZigZag(uint64_t value) {
  return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1)));
}

// The difference of two arbitrary timestamps can overflow. These two wrap around instead, so adding
// a difference back always restores the original value.
constexpr int64_t WrappingAdd(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
constexpr int64_t WrappingSub(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) - static_cast<uint64_t>(b));
}

constexpr size_t VarintSize(uint64_t value) { return (std::bit_width(value | 1) + 6) / 7; }

// Returns the position after the value.
inline char* StoreVarint(char* at, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *at++ = static_cast<char>(value | 0x80);
  *at++ = static_cast<char>(value);
  return at;
}

// Reads a varint and advances `at`. Checks nothing, so use it only on bytes that this process
// wrote.
inline uint64_t LoadTrustedVarint(const char*& at) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    const auto byte = static_cast<uint8_t>(*at++);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
}

template <typename T>
void PutFixed(ByteBuffer& out, T value) {
  Store(out.Extend(sizeof(T)), value);
}
inline void PutVarint(ByteBuffer& out, uint64_t value) {
  out.SetEnd(StoreVarint(out.Room(kMaxVarintBytes), value));
}
inline void PutSigned(ByteBuffer& out, int64_t value) { PutVarint(out, ZigZag(value)); }
inline void PutString(ByteBuffer& out, std::string_view text) {
  PutVarint(out, text.size());
  out.append(text);
}

// Reads untrusted bytes. A read past the end returns zero or an empty view, and ok() is false from
// then on, so the caller needs to check only once, after its last read.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : at_(bytes.data()), end_(at_ + bytes.size()) {}

  bool ok() const { return ok_; }
  bool empty() const { return at_ == end_; }
  size_t remaining() const { return end_ - at_; }
  std::string_view rest() const { return {at_, remaining()}; }

  void Fail() {
    ok_ = false;
    at_ = end_;
  }

  std::string_view Bytes(uint64_t size) {
    if (size > remaining()) [[unlikely]] {
      Fail();
      return {};
    }
    at_ += size;
    return {at_ - size, size};
  }
  template <typename T>
  T Fixed() {
    const std::string_view bytes = Bytes(sizeof(T));
    return bytes.empty() ? T{} : Load<T>(bytes.data());
  }
  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && at_ != end_; shift += 7) {
      const auto byte = static_cast<uint8_t>(*at_++);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    Fail();
    return 0;
  }
  int64_t Signed() { return UnZigZag(Varint()); }
  std::string_view String() { return Bytes(Varint()); }

  // Reads the count of a list whose items take at least a byte each. Fails if fewer bytes remain,
  // so it is safe to allocate that many items.
  size_t Count() {
    const uint64_t count = Varint();
    if (count <= remaining()) return count;
    Fail();
    return 0;
  }

 private:
  const char* at_;
  const char* end_;
  bool ok_ = true;
};

}  // namespace millrace::inline base
