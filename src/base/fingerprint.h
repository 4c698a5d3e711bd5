#pragma once

#include <cstdint>
#include <string_view>

namespace millrace::inline base {

// Stands for a run of bytes inside one process. Never stored, and never shown to a client.
struct Fingerprint {
  uint64_t low;
  uint64_t high;

  friend bool operator==(const Fingerprint&, const Fingerprint&) = default;
};

// A universal hash under a key that is drawn when the process starts: two different
// (bytes, domain) pairs collide with a chance near 2^-126, however a sender chose them.
// `domain` keeps apart bytes that mean different things.
Fingerprint FingerprintOf(std::string_view bytes, uint32_t domain);

}  // namespace millrace::inline base
