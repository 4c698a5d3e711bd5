#include "base/fingerprint.h"

#include <sys/random.h>

#include <array>
#include <cerrno>

#include "base/bytes.h"
#include "base/status.h"

// Each 64-bit half is its own NH hash (Black et al., "UMAC", 1999) over 64-bit words, shortened by
// pair-multiply-shift (Thorup, "High Speed Hashing for Integers and Strings", 2015). Each step
// collides with a chance of 2^-64, and the halves have independent keys. Unlike a seeded
// general-purpose hash this has a proof, and it costs two multiplications for 16 bytes.

namespace millrace::inline base {
namespace {

__extension__ using Wide = unsigned __int128;

constexpr size_t kStrideBytes = 16;
constexpr size_t kKeyedBytes = 2048;

struct FingerprintKey {
  struct Finish {
    Wide low, high, shape, offset;
  };

  std::array<std::array<uint64_t, 4>, kKeyedBytes / kStrideBytes> strides;
  std::array<Finish, 2> finish;
};

FingerprintKey DrawKey() {
  FingerprintKey key;
  for (size_t filled = 0; filled < sizeof(key);) {
    const ssize_t got = getrandom(reinterpret_cast<char*>(&key) + filled, sizeof(key) - filled, 0);
    MR_CHECK(got > 0 || errno == EINTR);
    if (got > 0) filled += got;
  }
  return key;
}

const FingerprintKey secret_key = DrawKey();

uint64_t Shorten(Wide sum, uint64_t shape, const FingerprintKey::Finish& key) {
  const Wide product = (key.low + static_cast<uint64_t>(sum)) * (key.high + (sum >> 64));
  return static_cast<uint64_t>((product + key.shape * shape + key.offset) >> 64);
}

// `bytes` has kStrideBytes to kKeyedBytes bytes. `shape` holds the domain and the input's length.
inline Fingerprint HashStrides(std::string_view bytes, uint64_t shape) {
  Wide first = 0;
  Wide second = 0;
  const auto* key = secret_key.strides.data();
  const auto absorb = [&](const char* at) {
    const auto a = Load<uint64_t>(at);
    const auto b = Load<uint64_t>(at + 8);
    first += Wide{a + (*key)[0]} * (b + (*key)[1]);
    second += Wide{a + (*key)[2]} * (b + (*key)[3]);
    ++key;
  };
  const char* const last = bytes.data() + bytes.size() - kStrideBytes;
  for (const char* at = bytes.data(); at < last; at += kStrideBytes) absorb(at);
  absorb(last);  // May overlap the stride before it.
  return {Shorten(first, shape, secret_key.finish[0]),
          Shorten(second, shape, secret_key.finish[1])};
}

[[gnu::noinline]] Fingerprint HashShort(std::string_view bytes, uint64_t shape) {
  std::array<char, kStrideBytes> padded = {};
  bytes.copy(padded.data(), bytes.size());
  return HashStrides({padded.data(), padded.size()}, shape);
}

// Hashes the input in pieces, each prefixed with the fingerprint of the pieces before it.
[[gnu::noinline]] Fingerprint HashLong(std::string_view bytes, uint64_t shape) {
  std::array<char, kKeyedBytes> piece;
  Fingerprint chain = {};
  while (!bytes.empty()) {
    const size_t taken = bytes.copy(Store(piece.data(), chain), kKeyedBytes - sizeof(chain));
    chain = HashStrides({piece.data(), sizeof(chain) + taken}, shape);
    bytes.remove_prefix(taken);
  }
  return chain;
}

}  // namespace

Fingerprint FingerprintOf(std::string_view bytes, uint32_t domain) {
  MR_DCHECK(bytes.size() <= UINT32_MAX);
  const uint64_t shape = uint64_t{domain} << 32 | bytes.size();
  if (bytes.size() < kStrideBytes) return HashShort(bytes, shape);
  if (bytes.size() > kKeyedBytes) return HashLong(bytes, shape);
  return HashStrides(bytes, shape);
}

}  // namespace millrace::inline base
