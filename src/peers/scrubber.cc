#include "peers/scrubber.h"

#include "db/tools/replica_store.h"
#include "peers/store/series_scan.h"

namespace millrace::peers {
namespace {

constexpr int64_t kScrubPeriodMs = 7 * kDayMs;
constexpr uint64_t kScrubbedBytesAtOnce = 256 << 20;
constexpr uint64_t kScrubbedBytesPerMs = 16 << 10;

}  // namespace

absl::StatusOr<std::vector<db::BlockEntry>> Scrubber::FindDamage(int64_t now_ms) {
  // Not the whole version, whose heads must not be kept in memory.
  std::vector<db::BlockEntry> blocks;
  std::vector<std::shared_ptr<db::BlockFile>> files;
  {
    const std::shared_ptr<const db::ReadView> view = AsView(db_.Pin());
    blocks = view->version().manifest.blocks;
    files = view->version().files;
  }
  const bool is_paused = now_ms < paused_until_ms_ && paused_until_ms_ < now_ms + kDayMs;
  uint64_t bytes = 0;
  std::map<std::string, int64_t> sound_at_ms;
  std::vector<db::BlockEntry> damaged;
  for (size_t i = blocks.size(); i-- > 0;) {
    const std::string& name = blocks[i].name;
    const auto known = sound_at_ms_.find(name);
    const bool is_due = known == sound_at_ms_.end() || now_ms - known->second > kScrubPeriodMs;
    const bool is_suspect = files[i]->damaged || files[i]->queryable().TakeDamageReport();
    if (!is_suspect && (!is_due || is_paused || bytes > kScrubbedBytesAtOnce)) {
      if (known != sound_at_ms_.end()) sound_at_ms.insert(*known);
      continue;
    }
    if (files[i]->is_local()) bytes += blocks[i].stats.bytes;
    MR_ASSIGN(const bool is_damaged, db::ReplicaStore::Of(db_).IsDamaged(*files[i]));
    if (is_damaged) {
      files[i]->damaged = true;
      damaged.push_back(blocks[i]);
    } else {
      sound_at_ms[name] = now_ms;
    }
  }
  sound_at_ms_ = std::move(sound_at_ms);
  if (bytes > 0) paused_until_ms_ = now_ms + static_cast<int64_t>(bytes / kScrubbedBytesPerMs);
  return damaged;
}

}  // namespace millrace::peers
