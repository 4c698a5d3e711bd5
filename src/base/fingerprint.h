#pragma once

#include <cstdint>
#include <string_view>

namespace millrace::inline base {

// A 128-bit hash that identifies a byte string within one process. Never stored, and never shown to
// a client.
struct Fingerprint {
  uint64_t low;
  uint64_t high;

  friend bool operator==(const Fingerprint&, const Fingerprint&) = default;
};

// A universal hash, with a random key that is chosen when the process starts. Two different (bytes,
// domain) pairs collide with a probability near 2^-126, even if a client picks them on purpose. Use
// a different `domain` for each kind of input.
Fingerprint FingerprintOf(std::string_view bytes, uint32_t domain);

}  // namespace millrace::inline base
