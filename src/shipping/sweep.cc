#include "shipping/sweep.h"

#include <algorithm>

#include "base/mutex.h"
#include "base/text.h"
#include "shipping/parallel.h"

namespace millrace::shipping {
namespace {

// Moves `cutoff_ms` back by the times in which nothing was logged, beyond an hour each. Otherwise a
// clock that jumps ahead would give up every point at once. `log` is oldest first.
int64_t SkipSilences(const std::vector<EntryId>& log, int64_t now_ms, int64_t cutoff_ms) {
  int64_t later_ms = now_ms;
  for (auto entry = log.rbegin(); entry != log.rend() && later_ms > cutoff_ms; ++entry) {
    if (entry->time_ms > later_ms) continue;
    cutoff_ms -= std::max<int64_t>(later_ms - entry->time_ms - kHourMs, 0);
    later_ms = entry->time_ms;
  }
  return cutoff_ms;
}

// The point that was the newest at `cutoff_ms`. `log` is oldest first. A clock may have stepped, so
// the order of the log counts, and times after `now_ms` say nothing.
EntryId OldestToKeep(const std::vector<EntryId>& log, const ShippedPoint& confirmed,
                     int64_t cutoff_ms) {
  const int64_t now_ms = confirmed.id.time_ms;
  EntryId oldest = confirmed.point.oldest;
  for (const EntryId& entry : log) {
    if (!entry.is_point() || entry < oldest || entry > confirmed.id || entry.time_ms > now_ms)
      continue;
    if (entry.time_ms > cutoff_ms) break;
    oldest = entry;
  }
  return oldest;
}

}  // namespace

absl::Status GarbageFinder::AddBlocksOf(const std::set<EntryId>& manifests,
                                        std::set<std::string>& blocks,
                                        const objstore::CallContext& context) {
  std::vector<EntryId> unread;
  std::ranges::set_difference(manifests, read_, std::back_inserter(unread));
  Mutex mutex;
  MR_TRY(ForEachAtOnce(unread.size(), options_.max_requests, [&](size_t i) {
    const absl::StatusOr<db::Manifest> manifest = FetchManifest(bucket_, unread[i], context);
    // Its points cannot be restored then, and must not stop every sweep.
    if (db::IsDamage(manifest.status())) return absl::OkStatus();
    MR_TRY(manifest.status());
    const MutexLock lock(mutex);
    read_.insert(unread[i]);
    for (const db::BlockEntry& block : manifest->blocks) {
      EntryId& last = last_listed_[block.name];
      last = std::max(last, unread[i]);
    }
    return absl::OkStatus();
  }));
  const EntryId first = *manifests.begin();
  std::erase_if(read_, [&](const EntryId& id) { return id < first; });
  std::erase_if(last_listed_, [&](const auto& block) { return block.second < first; });
  for (const auto& [name, last] : last_listed_) blocks.insert(name);
  return absl::OkStatus();
}

absl::StatusOr<Garbage> GarbageFinder::Find(const ShippedPoint& confirmed, int64_t cutoff_ms,
                                            int64_t named_by_ms, std::set<std::string> in_use,
                                            const objstore::CallContext& context) {
  MR_ASSIGN(std::vector<EntryId> log, ListEntries(bucket_, kLogPrefix, SIZE_MAX, context));
  MR_ASSIGN(const std::vector<EntryId> manifests,
            ListEntries(bucket_, kManifestsPrefix, SIZE_MAX, context));
  MR_ASSIGN(const auto blocks, bucket_.List(kBlocksPrefix, context));
  std::ranges::reverse(log);
  Garbage garbage = {
      OldestToKeep(log, confirmed, SkipSilences(log, confirmed.id.time_ms, cutoff_ms))};

  // A point needs only what an earlier one of its writer does, and what came since. So the first
  // kept point of each writer names all that must stay from before.
  std::set<EntryId> kept_runs;
  std::set<EntryId> kept_manifests;
  const auto keep = [&](const Point& point) {
    kept_manifests.insert(point.manifest);
    for (const RunReference& run : point.runs) kept_runs.insert(run.entry);
  };
  keep(confirmed.point);
  WriterId covered;
  for (const EntryId& entry : log) {
    if (!entry.is_point() || entry < garbage.oldest || entry >= confirmed.id ||
        entry.writer == covered)
      continue;
    const absl::StatusOr<Point> point = FetchPoint(bucket_, entry, context);
    if (db::IsDamage(point.status())) continue;
    MR_TRY(point.status());
    keep(*point);
    covered = entry.writer;
  }
  for (const EntryId& manifest : manifests)
    if (manifest > garbage.oldest) kept_manifests.insert(manifest);
  MR_TRY(AddBlocksOf(kept_manifests, in_use, context));

  for (const EntryId& entry : log) {
    if (entry >= garbage.oldest) break;
    if (!kept_runs.contains(entry)) garbage.keys.push_back(entry.Key());
  }
  for (const EntryId& manifest : manifests)
    if (!kept_manifests.contains(manifest)) garbage.keys.push_back(manifest.Key());
  for (const objstore::ObjectInfo& block : blocks) {
    const std::string name = block.key.substr(kBlocksPrefix.size());
    const std::optional<int64_t> named_ms = db::TimeInBlockName(name);
    if (named_ms && *named_ms <= named_by_ms && !in_use.contains(name))
      garbage.keys.push_back(block.key);
  }
  return garbage;
}

}  // namespace millrace::shipping
