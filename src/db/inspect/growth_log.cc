#include "db/inspect/growth_log.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>

#include "base/bytes.h"
#include "io/sealed_file.h"

namespace millrace::db {
namespace {

constexpr std::string_view kGrowthName = "GROWTH";
constexpr io::FileFormat kGrowthFormat = {"MRGR", 1};
// Gains in one such period share an entry.
constexpr int64_t kGainPeriodMs = 10 * kMinuteMs;
// A head is flushed within this time, by default.
constexpr int64_t kLongestFlushGapMs = 3 * kHourMs;

struct BlockSum {
  int64_t bytes = 0;
  uint64_t samples = 0;
  int64_t new_bytes = 0;  // Of the blocks that have had a flush in the last day.
};

BlockSum SumOfOthers(std::span<const BlockEntry> blocks, std::span<const BlockEntry> except,
                     int64_t now_ms) {
  absl::flat_hash_set<std::string_view> names;
  for (const BlockEntry& block : except) names.insert(block.name);
  BlockSum sum;
  for (const BlockEntry& block : blocks) {
    if (names.contains(block.name)) continue;
    sum.bytes += static_cast<int64_t>(block.stats.bytes);
    sum.samples += block.stats.samples;
    if (block.flushed_ms > now_ms - kDayMs)
      sum.new_bytes += static_cast<int64_t>(block.stats.bytes);
  }
  return sum;
}

// A merge's saving corrects the earlier gains of its new blocks, so it counts up to their size.
int64_t BytesGained(std::span<const BlockEntry> before, std::span<const BlockEntry> after,
                    int64_t now_ms) {
  const BlockSum gone = SumOfOthers(before, after, now_ms);
  const BlockSum added = SumOfOthers(after, before, now_ms);
  const bool keeps_samples = added.samples >= gone.samples - gone.samples / 16;
  return std::max(added.bytes - gone.bytes, keeps_samples ? -gone.new_bytes : 0);
}

}  // namespace

GrowthLog::GrowthLog(io::FileSystem& fs, std::string dir, const Manifest& manifest)
    : fs_(fs), dir_(std::move(dir)), observed_(manifest.blocks) {
  Load();
}

void GrowthLog::Load() {
  const absl::StatusOr<std::string> body =
      io::ReadSealed(fs_, io::JoinPath(dir_, kGrowthName), kGrowthFormat);
  if (!body.ok()) return;
  ByteReader in(*body);
  const MutexLock lock(mutex_);
  while (in.ok() && in.remaining() > 0) gains_.push_back({in.Signed(), in.Signed()});
  // Far beyond any clock or disk, and far from an overflow.
  constexpr TimeRange kPossible = {-(int64_t{1} << 58), int64_t{1} << 58};
  const auto is_possible = [&](Gain gain) {
    return kPossible.Contains(gain.time_ms) && kPossible.Contains(gain.bytes);
  };
  if (!in.ok() || !std::ranges::all_of(gains_, is_possible)) gains_.clear();
}

std::string GrowthLog::Encode() const {
  ByteBuffer body;
  const MutexLock lock(mutex_);
  for (const Gain& gain : gains_) {
    PutSigned(body, gain.time_ms);
    PutSigned(body, gain.bytes);
  }
  return std::string(body.view());
}

bool GrowthLog::Add(Gain gain, bool has_data) {
  const MutexLock lock(mutex_);
  const bool clock_went_back = !gains_.empty() && gain.time_ms < gains_.back().time_ms - kHourMs;
  if (clock_went_back) gains_.clear();
  const bool begins = gains_.empty() && has_data;
  if (begins) gains_.push_back({gain.time_ms});
  if (gain.bytes == 0) return begins;
  const Gain last = gains_.back();
  if (gains_.size() > 1 && last.time_ms / kGainPeriodMs >= gain.time_ms / kGainPeriodMs) {
    gains_.back().bytes += gain.bytes;
  } else {
    gains_.push_back({std::max(gain.time_ms, last.time_ms), gain.bytes});
  }
  while (gains_[1].time_ms < gain.time_ms - kDayMs) gains_.pop_front();
  return true;
}

void GrowthLog::Observe(const Manifest& manifest, bool has_unflushed, int64_t now_ms) {
  const bool has_data = has_unflushed || !manifest.blocks.empty() || !observed_.empty();
  int64_t bytes = 0;
  if (!std::ranges::equal(observed_, manifest.blocks, {}, &BlockEntry::name, &BlockEntry::name)) {
    bytes = BytesGained(observed_, manifest.blocks, now_ms);
    observed_ = manifest.blocks;
  }
  if (Add({now_ms, bytes}, has_data))
    io::WriteSealed(fs_, dir_, kGrowthName, kGrowthFormat, Encode()).IgnoreError();
}

std::optional<double> GrowthLog::BytesPerDay(bool has_unflushed, int64_t now_ms) const {
  const MutexLock lock(mutex_);
  if (gains_.empty()) return std::nullopt;
  // What was written since the last flush has no size yet, so that time does not count either.
  const int64_t end_ms =
      has_unflushed ? std::max(gains_.back().time_ms, now_ms - kLongestFlushGapMs) : now_ms;
  const int64_t start_ms = std::max(gains_.front().time_ms, end_ms - kDayMs);
  if (end_ms - start_ms < kHourMs) return std::nullopt;
  double bytes = 0;
  for (size_t i = 1; i < gains_.size(); ++i) {
    if (gains_[i].time_ms > end_ms - kDayMs) bytes += static_cast<double>(gains_[i].bytes);
  }
  return std::max(bytes, 0.0) * kDayMs / static_cast<double>(end_ms - start_ms);
}

}  // namespace millrace::db
