#include "block/timeline_writer.h"

#include <algorithm>

#include "base/fingerprint.h"
#include "codec/column/column.h"

namespace millrace::block {
namespace {

constexpr size_t kTimelinePageBytes = 16 << 10;
constexpr size_t kWaitingTimelineBytes = 256 << 10;
// Shorter columns cost less to repeat than to track.
constexpr size_t kMinSharedTimes = 4;
constexpr uint64_t kSeenOnce = UINT64_MAX;
// Enough for 30,000 targets over four days, in a table of 2^20 slots and 26 MB.
constexpr size_t kMaxSeen = 750'000;
constexpr size_t kMaxKept = 200'000;
constexpr size_t kMaxKeptBytes = 16 << 20;
constexpr int kMaxTriesPerEnd = 4;

std::pair<uint64_t, uint64_t> KeyOfTimes(std::span<const Timestamp> times) {
  const Fingerprint print = FingerprintOf(
      {reinterpret_cast<const char*>(times.data()), times.size_bytes()}, /*domain=*/0);
  return {print.low, print.high};
}

}  // namespace

TimelineWriter::TimelineWriter(PageWriter& pages) : stream_(pages, kTimelinePageBytes) {}

size_t TimelineWriter::table_bytes() const {
  const auto bytes = [](const auto& table) { return table.capacity() * sizeof(*table.begin()); };
  return bytes(seen_) + bytes(kept_) + bytes(kept_bytes_) + bytes(kept_by_min_) +
         bytes(kept_by_max_) + bytes(waiting_) + bytes(waiting_sizes_);
}

absl::StatusOr<TimesForm> TimelineWriter::Put(std::span<const Timestamp> times, ByteBuffer& chunk) {
  if (times.size() < kMinSharedTimes) {
    PutTimes(times, chunk);
    return TimesForm::kOwn;
  }
  EvictIfFull();
  const auto [entry, is_new] = seen_.try_emplace(KeyOfTimes(times), kSeenOnce);
  if (entry->second == kSeenOnce) {
    const std::optional<uint64_t> superset = FindSuperset(times);
    if (superset && positions_.back() - positions_[0] + 1 == std::ssize(times)) {
      PutVarint(chunk, *superset);
      PutVarint(chunk, positions_[0]);
      PutVarint(chunk, times.size());
      return TimesForm::kSlice;
    }
    if (is_new && superset) {
      PutVarint(chunk, *superset);
      codec::PutPositions(positions_, chunk);
      return TimesForm::kSubset;
    }
    if (is_new) {
      PutTimes(times, chunk);
      return TimesForm::kOwn;
    }
    MR_ASSIGN(entry->second, AddTimeline(times));
  }
  PutVarint(chunk, entry->second);
  return TimesForm::kTimeline;
}

// A series that starts late, ends early or has gaps mostly shares one end with its neighbours.
std::optional<uint64_t> TimelineWriter::FindSuperset(std::span<const Timestamp> times) {
  const auto search = [&](const auto& chains, Timestamp end,
                          uint32_t Timeline::*next) -> std::optional<uint64_t> {
    const auto chain = chains.find(end);
    uint32_t at = chain == chains.end() ? kNoTimeline : chain->second;
    for (int tries = 0; tries < kMaxTriesPerEnd && at != kNoTimeline; ++tries) {
      if (Locate(kept_[at], times)) return kept_[at].address;
      at = kept_[at].*next;
    }
    return std::nullopt;
  };
  const auto found = search(kept_by_max_, times.back(), &Timeline::next_with_max);
  return found ? found : search(kept_by_min_, times.front(), &Timeline::next_with_min);
}

bool TimelineWriter::Locate(const Timeline& timeline, std::span<const Timestamp> times) {
  if (timeline.count < times.size() || !timeline.range.Covers({times.front(), times.back()})) {
    return false;
  }
  ByteReader in(kept_bytes_.view().substr(timeline.bytes_offset));
  Buffer<Timestamp> superset;
  ReadTimes(in, superset);
  positions_.resize(times.size());
  size_t at = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    while (superset[at] < times[i]) ++at;
    if (superset[at] != times[i]) return false;
    positions_[i] = static_cast<int64_t>(at);
  }
  return true;
}

absl::StatusOr<uint64_t> TimelineWriter::AddTimeline(std::span<const Timestamp> times) {
  const uint64_t address = stream_.size() + waiting_.size();
  ByteBuffer record;
  PutTimes(times, record);
  waiting_.append(record);
  waiting_sizes_.push_back(record.size());
  if (waiting_.size() >= kWaitingTimelineBytes) MR_TRY(WriteWaiting());
  // The first timelines stay: in label order, every later metric visits the same targets again.
  if (kept_.size() < kMaxKept && kept_bytes_.size() < kMaxKeptBytes) {
    const auto link = [this](auto& chains, Timestamp end) {
      return std::exchange(chains.try_emplace(end, kNoTimeline).first->second, kept_.size());
    };
    kept_.push_back({.address = address,
                     .range = {times.front(), times.back()},
                     .bytes_offset = static_cast<uint32_t>(kept_bytes_.size()),
                     .count = static_cast<uint32_t>(times.size()),
                     .next_with_min = link(kept_by_min_, times.front()),
                     .next_with_max = link(kept_by_max_, times.back())});
    kept_bytes_.append(record);
  }
  return address;
}

absl::Status TimelineWriter::WriteWaiting() {
  for (ByteReader in(waiting_.view()); const uint32_t size : waiting_sizes_)
    MR_TRY(stream_.Append(in.Bytes(size)));
  waiting_.clear();
  waiting_sizes_.clear();
  return absl::OkStatus();
}

absl::StatusOr<PageTable> TimelineWriter::Finish() {
  MR_TRY(WriteWaiting());
  return stream_.Finish();
}

// Series use their timelines in a cycle, so evicting the oldest entries would make every lookup
// miss. Instead, this evicts a random half of the columns seen once, and an eighth of the
// timelines.
void TimelineWriter::EvictIfFull() {
  if (seen_.size() < kMaxSeen) return;
  const uint64_t salt = ++evictions_ * 2 + 1;
  absl::erase_if(seen_, [salt](const auto& entry) {
    return entry.first.first * salt >> (entry.second == kSeenOnce ? 63 : 61) == 0;
  });
}

}  // namespace millrace::block
