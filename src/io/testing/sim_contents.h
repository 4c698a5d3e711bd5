#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::io {

// The bytes of one simulated file: what reads see, what is on the disk, and what is not yet synced.
class SimContents {
 public:
  // A sector reaches the disk whole or not at all.
  static constexpr uint64_t kSectorBytes = 512;

  const std::string& cached() const { return cached_; }

  void Write(uint64_t offset, std::string_view data);
  void Grow(uint64_t size);
  void Sync();
  // Some of the dirty sectors reach the disk. The others stay readable, but count as clean.
  void FailSync(std::mt19937_64& random);
  void LosePower(std::mt19937_64& random);
  void Flip(uint64_t offset, uint8_t mask);

 private:
  // Whole sectors, as one write left them. Only the file's last sector may be short.
  struct DirtyRun {
    uint64_t offset;
    std::string bytes;
  };

  void Persist(uint64_t offset, std::string_view bytes);
  void PersistSome(std::mt19937_64& random);

  std::string cached_;
  std::string durable_;
  std::vector<DirtyRun> dirty_;  // Oldest first.
};

}  // namespace millrace::io
