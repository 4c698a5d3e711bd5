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
constexpr uint64_t kSeenOnce = ChunkTimes().timeline;
// Enough for 30,000 targets over four days, in a table of 2^20 slots and 26 MB.
constexpr size_t kMaxSeen = 750'000;
constexpr size_t kMaxKept = 200'000;
constexpr size_t kMaxKeptBytes = 16 << 20;
constexpr int kMaxTriesPerEnd = 4;
constexpr size_t kMaxKnownSlices = 1 << 14;

TimesForm PutSlice(std::pair<uint64_t, uint64_t> timeline_and_first, size_t count,
                   ByteBuffer& chunk) {
  PutVarint(chunk, timeline_and_first.first);
  PutVarint(chunk, timeline_and_first.second);
  PutVarint(chunk, count);
  return TimesForm::kSlice;
}

}  // namespace

ChunkTimes ChunkTimes::Of(std::span<const Timestamp> times) {
  const Fingerprint print = FingerprintOf(
      {reinterpret_cast<const char*>(times.data()), times.size_bytes()}, /*domain=*/0);
  return {{times.front(), times.back()}, times.size(), print.low, print.high};
}

TimelineWriter::TimelineWriter(PageQueue& pages) : stream_(pages, kTimelinePageBytes) {}

size_t TimelineWriter::table_bytes() const {
  const auto bytes = [](const auto& table) { return table.capacity() * sizeof(*table.begin()); };
  const MutexLock lock(mutex_);
  return bytes(seen_) + bytes(kept_) + bytes(kept_bytes_) + bytes(kept_by_min_) +
         bytes(kept_by_max_) + bytes(waiting_) + bytes(waiting_sizes_) + bytes(slices_);
}

void TimelineWriter::Find(ChunkTimes& times) const {
  if (times.count < kMinSharedTimes) return;
  const MutexLock lock(mutex_);
  const auto found = seen_.find(std::pair(times.key_low, times.key_high));
  if (found != seen_.end()) times.timeline = found->second;
}

TimesForm TimelineWriter::Put(const ChunkTimes& times, std::string_view column, ByteBuffer& chunk) {
  if (!times.is_timeline()) return PutUnknown(times, column, chunk);
  PutVarint(chunk, times.timeline);
  return TimesForm::kTimeline;
}

[[gnu::noinline]] TimesForm TimelineWriter::PutUnknown(const ChunkTimes& times,
                                                       std::string_view column, ByteBuffer& chunk) {
  if (times.count < kMinSharedTimes) {
    chunk.append(column);
    return TimesForm::kOwn;
  }
  const std::pair key(times.key_low, times.key_high);
  uint64_t address = kSeenOnce;
  bool is_new = false;
  {
    const MutexLock lock(mutex_);
    EvictIfFull();
    const auto entered = seen_.try_emplace(key, kSeenOnce);
    address = entered.first->second;
    is_new = entered.second;
  }
  if (address == kSeenOnce) {
    if (const auto known = slices_.find(key); known != slices_.end())
      return PutSlice(known->second, times.count, chunk);
    const std::optional<uint64_t> superset = FindSuperset(times, column);
    if (superset && positions_.back() - positions_[0] + 1 == std::ssize(positions_)) {
      if (slices_.size() == kMaxKnownSlices) slices_.clear();
      return PutSlice(slices_[key] = {*superset, positions_[0]}, times.count, chunk);
    }
    if (is_new && superset) {
      PutVarint(chunk, *superset);
      codec::PutPositions(positions_, chunk);
      return TimesForm::kSubset;
    }
    if (is_new) {
      chunk.append(column);
      return TimesForm::kOwn;
    }
    address = AddTimeline(times, column);
    const MutexLock lock(mutex_);
    seen_[key] = address;
  }
  PutVarint(chunk, address);
  return TimesForm::kTimeline;
}

// A series that starts late, ends early or has gaps mostly shares one end with its neighbours.
std::optional<uint64_t> TimelineWriter::FindSuperset(const ChunkTimes& times,
                                                     std::string_view column) {
  const auto search = [&](const auto& chains, Timestamp end,
                          uint32_t Timeline::*next) -> std::optional<uint64_t> {
    const auto chain = chains.find(end);
    uint32_t at = chain == chains.end() ? kNoTimeline : chain->second;
    for (int tries = 0; tries < kMaxTriesPerEnd && at != kNoTimeline; ++tries) {
      const Timeline& kept = kept_[at];
      if (kept.count >= times.count && kept.range.Covers(times.range) && Locate(kept, column))
        return kept.address;
      at = kept.*next;
    }
    return std::nullopt;
  };
  const auto found = search(kept_by_max_, times.range.max, &Timeline::next_with_max);
  return found ? found : search(kept_by_min_, times.range.min, &Timeline::next_with_min);
}

bool TimelineWriter::Locate(const Timeline& timeline, std::string_view column) {
  ByteReader own(column);
  Buffer<Timestamp> times;
  ReadTimes(own, times);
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

uint64_t TimelineWriter::AddTimeline(const ChunkTimes& times, std::string_view column) {
  const uint64_t address = stream_.size() + waiting_.size();
  waiting_.append(column);
  waiting_sizes_.push_back(column.size());
  if (waiting_.size() >= kWaitingTimelineBytes) WriteWaiting();
  // The first timelines stay: in label order, every later metric visits the same targets again.
  if (kept_.size() < kMaxKept && kept_bytes_.size() < kMaxKeptBytes) {
    const auto link = [this](auto& chains, Timestamp end) {
      return std::exchange(chains.try_emplace(end, kNoTimeline).first->second, kept_.size());
    };
    kept_.push_back({.address = address,
                     .range = times.range,
                     .bytes_offset = static_cast<uint32_t>(kept_bytes_.size()),
                     .count = static_cast<uint32_t>(times.count),
                     .next_with_min = link(kept_by_min_, times.range.min),
                     .next_with_max = link(kept_by_max_, times.range.max)});
    kept_bytes_.append(column);
  }
  return address;
}

void TimelineWriter::WriteWaiting() {
  for (ByteReader in(waiting_.view()); const uint32_t size : waiting_sizes_)
    stream_.Append(in.Bytes(size));
  waiting_.clear();
  waiting_sizes_.clear();
}

void TimelineWriter::Finish() {
  WriteWaiting();
  stream_.EndPage();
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
