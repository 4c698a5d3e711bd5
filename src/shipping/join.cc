#include "shipping/join.h"

#include "base/log.h"
#include "base/text.h"
#include "db/catalog/identity.h"
#include "db/tools/resync.h"
#include "db/write/wal_mark.h"
#include "io/files.h"
#include "shipping/wal_download.h"

namespace millrace::shipping {
namespace {

// How long a start waits for a bucket that it can do without, and for one that it needs.
constexpr std::chrono::seconds kMemberPatience(5);
constexpr std::chrono::seconds kNewcomerPatience(30);

absl::StatusOr<bool> HasStore(io::FileSystem& fs, const std::string& dir) {
  const absl::Status loaded = db::LoadManifest(fs, dir).status();
  if (!absl::IsNotFound(loaded)) {
    MR_TRY(loaded);
    return true;
  }
  for (const std::string_view part : {db::kBlocksDir, db::kWalDir}) {
    MR_ASSIGN(const auto entries, io::ListIfPresent(fs, io::JoinPath(dir, part)));
    if (entries.empty()) continue;
    return absl::DataLossError(
        Cat(io::JoinPath(dir, part), " has files, but ", io::JoinPath(dir, db::kManifestName),
            " is missing. To continue the bucket's store, start on an empty directory"));
  }
  return false;
}

absl::Status WaitAndClaim(LogWriter& log, bool has_store, std::chrono::seconds patience,
                          const ShippingOptions& options) {
  while (true) {
    MR_ASSIGN(const int64_t wait_ms,
              log.Claim(has_store, {std::chrono::steady_clock::now() + patience}));
    if (wait_ms == 0) return absl::OkStatus();
    options.sleep(wait_ms);
  }
}

absl::Status Inherit(const ShippingEnvironment& environment, const ShippingOptions& options,
                     const EntryId& newest, LogWriter& log) {
  auto [fs, clock, bucket] = environment;
  ShippedPoint own;
  MR_ASSIGN(own.point, FetchPoint(bucket, newest, {}));
  MR_ASSIGN(own.manifest, bucket.Get(own.point.manifest.Key()));
  MR_ASSIGN(
      db::Manifest manifest,
      db::DecodeManifest(own.manifest, io::JoinPath(bucket.name(), own.point.manifest.Key())));
  // The same point again, so that none that the old writer may still add is the newest.
  MR_ASSIGN(own.id, log.Reserve(EntryKind::kPoint, clock.NowMs()));
  MR_TRY(bucket.Put(own.id.Key(), EncodeEntry(&own.point, nullptr).view()));
  MR_TRY(log.Update([&](Membership& membership) {
    membership.confirmed = own;
    membership.is_downloading = true;
  }));

  MR_TRY(db::RemoveWalMark(fs, options.dir));
  MR_ASSIGN(const auto wal, StartWal(fs, io::JoinPath(options.dir, db::kWalDir)));
  MR_TRY(DownloadRuns(bucket, own.point.runs, options, {}, *wal));
  MR_TRY(wal->Append({}, /*sync=*/true).status());
  MR_TRY(db::SaveIdentity(fs, options.dir, {own.point.store_id}));
  if (own.point.is_refilling) MR_TRY(db::WriteResyncMarker(fs, options.dir));
  // As in a snapshot: that flag may have been left in this machine's settings.
  manifest.retention.started_with_end_grace = true;
  MR_TRY(db::SaveManifest(fs, options.dir, manifest));
  MR_TRY(log.Update([](Membership& membership) { membership.is_downloading = false; }));
  Log(LogLevel::kInfo, "continuing the bucket's store",
      {{"bucket", bucket.name()},
       {"store", own.point.store_id},
       {"as_of", FormatTime(newest.time_ms)},
       {"blocks", manifest.blocks.size()}});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<LogWriter>> JoinBucket(const ShippingEnvironment& environment,
                                                      const ShippingOptions& options) {
  io::FileSystem& fs = environment.fs;
  MR_TRY(io::MakeDirs(fs, options.dir));
  MR_ASSIGN(const std::unique_ptr<io::FileLock> lock, fs.Lock(options.dir));
  // A process that was killed may have left the file unsynced.
  MR_TRY(fs.SyncDir(options.dir));
  MR_ASSIGN(Membership membership, LoadMembership(fs, options.dir));
  bool has_store = false;
  if (!membership.is_downloading) {
    MR_ASSIGN(has_store, HasStore(fs, options.dir));
  }
  if (!has_store && !membership.is_downloading) {
    membership.confirmed.reset();
    membership.is_replaced = false;
  }
  const bool is_member = has_store && membership.writer.epoch != 0;
  auto log = std::make_unique<LogWriter>(environment, options, std::move(membership));

  const absl::Status claimed =
      WaitAndClaim(*log, has_store, is_member ? kMemberPatience : kNewcomerPatience, options);
  if (is_member && (absl::IsUnavailable(claimed) || absl::IsDeadlineExceeded(claimed) ||
                    absl::IsResourceExhausted(claimed))) {
    Log(LogLevel::kWarn, "starting without the bucket; shipping begins when it is back",
        {{"err", claimed}});
    return log;
  }
  MR_TRY(claimed);
  const std::optional<EntryId> newest = log->inherited();
  if (!newest) {
    if (log->membership().is_downloading) {
      return absl::FailedPreconditionError(Cat(environment.bucket.name(), " lacks the store that ",
                                               options.dir, " had begun to download"));
    }
    Log(LogLevel::kInfo,
        has_store ? "uploading the store to the bucket"
                  : "the bucket is empty; beginning a new store",
        {{"bucket", environment.bucket.name()}});
  } else if (!has_store) {
    const absl::Status inherited = Inherit(environment, options, *newest, *log);
    if (db::IsDamage(inherited)) {
      return absl::DataLossError(
          Cat(inherited.message(), ". `millrace restore --at=TIME` can save an earlier state"));
    }
    MR_TRY(inherited);
  }
  return log;
}

}  // namespace millrace::shipping
