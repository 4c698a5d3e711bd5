#include "io/testing/sim_contents.h"

namespace millrace::io {

void SimContents::Write(uint64_t offset, std::string_view data) {
  if (data.empty()) return;
  Grow(offset + data.size());
  data.copy(cached_.data() + offset, data.size());
  const uint64_t start = offset / kSectorBytes * kSectorBytes;
  const uint64_t end = (offset + data.size() + kSectorBytes - 1) / kSectorBytes * kSectorBytes;
  dirty_.push_back({start, cached_.substr(start, end - start)});
}

void SimContents::Grow(uint64_t size) {
  if (size > cached_.size()) cached_.resize(size);
}

void SimContents::Sync() {
  durable_.resize(cached_.size());
  for (const DirtyRun& run : dirty_) Persist(run.offset, run.bytes);
  dirty_.clear();
}

void SimContents::FailSync(std::mt19937_64& random) { PersistSome(random); }

void SimContents::LosePower(std::mt19937_64& random) {
  const uint64_t synced_size = durable_.size();
  const uint64_t growth = cached_.size() - synced_size;
  if (growth > 0 || !dirty_.empty()) {
    PersistSome(random);
    const uint64_t choice = random() % 4;
    const uint64_t kept = choice == 0 ? 0 : choice == 1 ? random() % (growth + 1) : growth;
    durable_.resize(synced_size + kept);
  }
  cached_ = durable_;
}

void SimContents::Flip(uint64_t offset, uint8_t mask) {
  const auto flip = [&](std::string& bytes, uint64_t start) {
    if (offset >= start && offset - start < bytes.size()) bytes[offset - start] ^= mask;
  };
  flip(cached_, 0);
  flip(durable_, 0);
  for (DirtyRun& run : dirty_) flip(run.bytes, run.offset);
}

void SimContents::Persist(uint64_t offset, std::string_view bytes) {
  if (offset + bytes.size() > durable_.size()) durable_.resize(offset + bytes.size());
  bytes.copy(durable_.data() + offset, bytes.size());
}

void SimContents::PersistSome(std::mt19937_64& random) {
  // Losing one sector of many is the tear that is hardest to notice.
  constexpr uint64_t kPercentsKept[] = {0, 50, 90, 100};
  const uint64_t percent = kPercentsKept[random() % std::size(kPercentsKept)];
  for (const DirtyRun& run : dirty_) {
    for (uint64_t at = 0; at < run.bytes.size(); at += kSectorBytes) {
      if (random() % 100 >= percent) continue;
      Persist(run.offset + at, std::string_view(run.bytes).substr(at, kSectorBytes));
    }
  }
  dirty_.clear();
}

}  // namespace millrace::io
