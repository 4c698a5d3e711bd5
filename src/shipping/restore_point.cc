#include "shipping/restore_point.h"

#include <algorithm>

#include "backup/restore.h"
#include "base/text.h"
#include "db/tools/resync.h"
#include "io/files.h"
#include "shipping/membership.h"
#include "shipping/wal_download.h"

namespace millrace::shipping {
namespace {

// The entries from the oldest point that can be restored, oldest first. Empty if there is no point.
absl::StatusOr<std::vector<EntryId>> ListRestorable(const backup::Site& site) {
  MR_ASSIGN(std::vector<EntryId> log, ListEntries(site.bucket, kLogPrefix, SIZE_MAX, site.context));
  for (const EntryId& entry : log) {
    if (!entry.is_point()) continue;
    const absl::StatusOr<Point> newest = FetchPoint(site.bucket, entry, site.context);
    if (absl::IsDataLoss(newest.status())) continue;  // Earlier times can still be restored.
    MR_TRY(newest.status());
    std::erase_if(log, [&](const EntryId& one) { return one < newest->oldest; });
    break;
  }
  std::ranges::reverse(log);
  log.erase(log.begin(), std::ranges::find_if(log, &EntryId::is_point));
  return log;
}

// Adds the records that were written after the point, and by `time_ms`. `later` starts after it.
// Returns the time up to which nothing is missing.
absl::StatusOr<int64_t> AppendUpTo(const backup::Site& site, const EntryId& start,
                                   RecordPosition end, db::Generation first_generation,
                                   std::span<const EntryId> later, int64_t time_ms, wal::Wal& wal) {
  int64_t reached_ms = start.time_ms;
  for (const EntryId& id : later) {
    if (id.writer != start.writer) break;
    MR_ASSIGN(const LogEntry entry, FetchEntry(site.bucket, id, site.context));
    const RecordRun& run = entry.run;
    if (run.last > end) {
      const bool follows =
          run.after == end || std::max(run.after, end).generation < first_generation;
      if (!follows) break;
      std::vector<std::string_view> records;
      bool is_past = false;
      MR_TRY(run.ForEach([&](int64_t written_ms, std::string_view record) {
        is_past = is_past || written_ms > time_ms;
        if (is_past) return absl::OkStatus();
        records.push_back(record);
        reached_ms = std::max(reached_ms, written_ms);
        return absl::OkStatus();
      }));
      MR_TRY(wal.Append(records, /*sync=*/false).status());
      if (is_past) return time_ms;
      end = run.last;
    }
    // If the next point is late, records may have been dropped on the way to it.
    if (id.is_point())
      return id.time_ms - start.time_ms <= 2 * id.interval_ms ? time_ms : reached_ms;
  }
  return reached_ms;
}

// Fetches the blocks of `manifest`, and has `write_wal` fill the WAL.
absl::StatusOr<backup::Downloaded> MakeStore(const backup::Site& site, const std::string& dir,
                                             db::Manifest manifest, backup::OnDamage on_damage,
                                             absl::FunctionRef<absl::Status(wal::Wal&)> write_wal) {
  backup::BlockSums blocks;
  for (const db::BlockEntry& block : manifest.blocks)
    blocks[block.name] = {.bytes = block.stats.bytes, .has_crc32c = false};
  manifest.replay_from = {};
  manifest.obsolete_blocks.clear();
  // As in a snapshot: that flag may have been left in the service's settings.
  manifest.retention.started_with_end_grace = true;
  return backup::FillDirectory(site, dir, blocks, on_damage, [&] {
    // Under another name, so that a restore that is cut short can be run again.
    const std::string wal_dir = io::JoinPath(dir, db::kWalDir);
    const std::string unfinished = wal_dir + ".tmp";
    {
      MR_ASSIGN(const auto wal, StartWal(site.fs, unfinished));
      MR_TRY(write_wal(*wal));
      MR_TRY(wal->Append({}, /*sync=*/true).status());
    }
    MR_TRY(site.fs.Rename(unfinished, wal_dir));
    MR_TRY(site.fs.SyncDir(dir));
    return db::SaveManifest(site.fs, dir, manifest);
  });
}

}  // namespace

absl::StatusOr<std::optional<TimeRange>> FindRestorableTimes(const backup::Site& site) {
  MR_ASSIGN(const std::vector<EntryId> log, ListRestorable(site));
  if (log.empty()) return std::optional<TimeRange>();
  const auto newest = std::find_if(log.rbegin(), log.rend(), std::mem_fn(&EntryId::is_point));
  return std::optional(TimeRange{log.front().time_ms, newest->time_ms});
}

absl::StatusOr<RestoredPoint> RestoreAt(const backup::Site& site, int64_t time_ms,
                                        const std::string& dir, backup::OnDamage on_damage) {
  MR_ASSIGN(const std::vector<EntryId> log, ListRestorable(site));
  if (log.empty()) {
    return absl::FailedPreconditionError(
        Cat(site.bucket.name(),
            " holds no store that a server has shipped. For a backup, leave out --at"));
  }
  const auto chosen = std::find_if(log.rbegin(), log.rend(), [&](const EntryId& id) {
    return id.is_point() && id.time_ms <= time_ms;
  });
  if (chosen == log.rend()) {
    return absl::FailedPreconditionError(Cat(site.bucket.name(), " can be restored from ",
                                             FormatTime(log.front().time_ms), " on, and not to ",
                                             FormatTime(time_ms)));
  }
  MR_ASSIGN(const Point point, FetchPoint(site.bucket, *chosen, site.context));
  MR_ASSIGN(const db::Manifest manifest, FetchManifest(site.bucket, point.manifest, site.context));
  RestoredPoint restored;
  const auto write_wal = [&](wal::Wal& wal) {
    if (point.is_refilling) MR_TRY(db::WriteResyncMarker(site.fs, dir));
    MR_TRY(DownloadRuns(site.bucket, point.runs, {.max_requests = site.workers.concurrency()},
                        site.context, wal));
    MR_ASSIGN(restored.time_ms, AppendUpTo(site, *chosen, point.end, manifest.first_generation,
                                           {chosen.base(), log.end()}, time_ms, wal));
    return absl::OkStatus();
  };
  MR_ASSIGN(restored.blocks, MakeStore(site, dir, manifest, on_damage, write_wal));
  return restored;
}

absl::StatusOr<backup::Downloaded> RestoreUnshipped(const backup::Site& site,
                                                    const std::string& from,
                                                    const std::string& dir) {
  MR_ASSIGN(const std::unique_ptr<io::FileLock> lock, site.fs.Lock(from));
  MR_ASSIGN(const Membership membership, LoadMembership(site.fs, from));
  if (membership.writer.epoch == 0)
    return absl::FailedPreconditionError(
        Cat(from, " is not the data directory of a bucket's store"));
  MR_ASSIGN(db::LoadedManifest loaded, db::LoadManifest(site.fs, from));
  db::Manifest& manifest = loaded.manifest;
  if (membership.confirmed) {
    MR_ASSIGN(const db::Manifest shipped, db::DecodeManifest(membership.confirmed->manifest, from));
    std::erase_if(manifest.blocks, [&](const db::BlockEntry& block) {
      return std::ranges::count(shipped.blocks, block.name, &db::BlockEntry::name) > 0;
    });
  }
  return MakeStore(site, dir, manifest, backup::OnDamage::kFail, [&](wal::Wal& wal) {
    absl::Status damage;
    MR_TRY(wal::ScanWal(
        site.fs, io::JoinPath(from, db::kWalDir), manifest.replay_from,
        [&](std::string_view record, wal::WalPosition) {
          return wal.Append({&record, 1}, /*sync=*/false).status();
        },
        [&](const wal::WalDamage& found) {
          if (!found.is_torn_tail)
            damage = absl::DataLossError(
                Cat(found.path, " is damaged; run `millrace repair ", from, "` first"));
        }));
    return damage;
  });
}

}  // namespace millrace::shipping
