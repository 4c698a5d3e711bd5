#include <iostream>

#include <absl/strings/str_format.h>

#include "backup/inventory.h"
#include "backup/restore.h"
#include "cli/backup/backup_commands.h"
#include "cli/backup/backup_session.h"
#include "cli/data_dir_commands.h"
#include "cli/query/query_command.h"
#include "db/catalog/manifest.h"
#include "shipping/restore_point.h"

namespace millrace::cli {
namespace {

// Of the server's clock over this machine's. S3 allows each to be off by this much.
constexpr int64_t kMaxClockLeadMs = 15 * kMinuteMs;

absl::Status PrintGenerations(const backup::Site& site) {
  MR_ASSIGN(const backup::Inventory held, backup::Inventory::Take(site.bucket, site.context));
  if (held.finished.empty()) return backup::ChooseGeneration(site, 0).status();
  static constexpr char kRow[] = "%10s  %-24s  %8s  %-32s  %s\n";
  std::cout << absl::StrFormat(kRow, "GENERATION", "TIME", "SIZE", "STORE", "STATE");
  for (const auto& [name, generation] : held.finished) {
    std::string size = "-";
    std::string state = "damaged";
    if (generation) {
      size = FormatSize(backup::TotalBytes(generation->blocks));
      const size_t missing = backup::MissingBlocks(generation->blocks, held.blocks).size();
      state = missing == 0 ? "complete" : Cat("lacks ", missing, " blocks");
    }
    std::cout << absl::StrFormat(kRow, Cat(name.number), FormatTime(name.time_ms), size,
                                 generation ? generation->store_id : "-", state);
  }
  return absl::OkStatus();
}

std::string DescribeGeneration(const backup::ChosenGeneration& chosen) {
  return Cat("generation ", chosen.name.number, " of ", FormatTime(chosen.name.time_ms), ", ",
             FormatSize(backup::TotalBytes(chosen.generation.blocks)));
}

absl::Status VerifyGeneration(const backup::Site& site, const backup::ChosenGeneration& chosen) {
  MR_ASSIGN(const backup::BlockSums damaged, backup::FindDamaged(site, chosen.generation.blocks));
  for (const auto& [name, sum] : damaged)
    PrintOverBar(Cat("Missing or damaged: ", db::BlockPath(site.bucket.name(), name)));
  if (damaged.empty()) return absl::OkStatus();
  return absl::DataLossError(Cat(DescribeGeneration(chosen), ", is damaged. `millrace backup ",
                                 "--verify` sends again the blocks that the server still has"));
}

struct RestoreOutcome {
  std::string summary;  // To print once the progress bar is gone.
  bool lacks_blocks = false;
};

absl::StatusOr<RestoreOutcome> RestoreGeneration(const backup::Site& site,
                                                 const backup::ChosenGeneration& chosen,
                                                 const RestoreCommand& command) {
  const absl::StatusOr<backup::Downloaded> downloaded =
      backup::Restore(site, chosen, command.dir,
                      command.skips_damaged ? backup::OnDamage::kSkip : backup::OnDamage::kFail);
  if (db::IsDamage(downloaded.status())) {
    return absl::DataLossError(
        Cat(downloaded.status().message(), ". Try an older --generation, or add --skip-damaged"));
  }
  MR_TRY(downloaded.status());
  const uint64_t skipped = downloaded->skipped_blocks;
  std::string summary =
      Cat("Restored and verified ", DescribeGeneration(chosen), ", in ", command.dir,
          skipped > 0 ? Cat(", except for ", skipped, " blocks") : "", ". Fetched ",
          FormatSize(downloaded->bytes), ".\nStore: ", chosen.generation.store_id, "\n");
  if (skipped > 0 || !chosen.is_newest) {
    summary +=
        "The backup may hold data that this store lacks, so the next backup to that place will "
        "ask for --take-over.\n";
  }
  return RestoreOutcome{std::move(summary), skipped > 0};
}

absl::StatusOr<RestoreOutcome> UseBackup(const backup::Site& site, const RestoreCommand& command) {
  if (command.lists) {
    MR_TRY(PrintGenerations(site));
    return RestoreOutcome();
  }
  MR_ASSIGN(const backup::ChosenGeneration chosen,
            backup::ChooseGeneration(site, command.generation));
  if (!command.verifies) return RestoreGeneration(site, chosen, command);
  MR_TRY(VerifyGeneration(site, chosen));
  return RestoreOutcome{Cat("Checked ", DescribeGeneration(chosen), ": no damage.\n")};
}

absl::StatusOr<RestoreOutcome> RestoreMoment(const backup::Site& site, int64_t time_ms,
                                             const RestoreCommand& command) {
  const absl::StatusOr<shipping::RestoredPoint> restored = shipping::RestoreAt(
      site, time_ms, command.dir,
      command.skips_damaged ? backup::OnDamage::kSkip : backup::OnDamage::kFail);
  if (db::IsDamage(restored.status())) {
    return absl::DataLossError(
        Cat(restored.status().message(), ". Try another --at, or for a block, add --skip-damaged"));
  }
  MR_TRY(restored.status());
  const uint64_t skipped = restored->blocks.skipped_blocks;
  return RestoreOutcome{
      Cat("Restored the store as of ", FormatTime(restored->time_ms), " in ", command.dir,
          skipped > 0 ? Cat(", except for ", skipped, " blocks") : "", ". Fetched ",
          FormatSize(restored->blocks.bytes), " of blocks.\n",
          "It is a new store. To keep it in a bucket, give it a prefix of its own.\n"),
      skipped > 0};
}

absl::StatusOr<RestoreOutcome> RescueUnshipped(const backup::Site& site,
                                               const RestoreCommand& command) {
  MR_TRY(shipping::RestoreUnshipped(site, command.place.address, command.dir).status());
  return RestoreOutcome{Cat(command.dir, " has what ", command.place.address,
                            " may not have shipped. Serve it on another port, without a bucket, "
                            "and copy it with `millrace import --from`.\n")};
}

absl::Status CheckRestoreFlags(const RestoreCommand& command) {
  if (int{command.lists} + int{command.verifies} + int{!command.dir.empty()} != 1)
    return absl::InvalidArgumentError(
        "give one of these: --storage.tsdb.path, --list or --verify-only");
  if (command.skips_damaged && command.dir.empty())
    return absl::InvalidArgumentError("--skip-damaged needs --storage.tsdb.path");
  if (int{!command.at.empty()} + int{command.takes_unshipped} + int{command.generation != 0} > 1)
    return absl::InvalidArgumentError("give only one of these: --generation, --at or --unshipped");
  if ((!command.at.empty() || command.takes_unshipped) && command.dir.empty())
    return absl::InvalidArgumentError("--at and --unshipped need --storage.tsdb.path");
  if (command.takes_unshipped &&
      (command.place.address.empty() || command.place.address.starts_with("s3://")))
    return absl::InvalidArgumentError(
        "with --unshipped, SOURCE is the replaced server's data directory");
  return absl::OkStatus();
}

absl::StatusOr<RestoreOutcome> RestoreFrom(const objstore::BucketConfig& place,
                                           const RestoreCommand& command, int64_t time_ms) {
  MR_ASSIGN(const auto bucket, objstore::OpenBucket(place));
  const BackupSession session(*bucket);
  if (command.takes_unshipped) return RescueUnshipped(session.site(), command);
  if (!command.at.empty()) return RestoreMoment(session.site(), time_ms, command);
  absl::StatusOr<RestoreOutcome> outcome = UseBackup(session.site(), command);
  if (!absl::IsFailedPrecondition(outcome.status())) return outcome;
  const auto times = shipping::FindRestorableTimes(session.site()).value_or(std::nullopt);
  if (!times) return outcome;
  const std::string text =
      Cat(bucket->name(), " holds a server's store. --at restores any time from ",
          FormatTime(times->min), " to ", FormatTime(times->max));
  if (command.lists) return RestoreOutcome{text + ".\n"};
  return absl::FailedPreconditionError(text);
}

}  // namespace

ExitCode RunRestore(const RestoreCommand& command) {
  if (const absl::Status valid = CheckRestoreFlags(command); !valid.ok())
    return FailUsage("restore", std::string(valid.message()));
  const int64_t now_ms = SystemClock().NowMs();
  const absl::StatusOr<Timestamp> time = ReadTimeFlag("--at", command.at, now_ms);
  if (!time.ok()) return FailCommand("restore", kExitUsage, time.status());
  // It would give the newest state, with the mistake that it was meant to undo.
  if (*time > now_ms + kMaxClockLeadMs) {
    return FailUsage("restore", Cat("--at: ", FormatTime(*time),
                                    " is in the future. Check the time zone, and give seconds, "
                                    "not milliseconds"));
  }
  const absl::StatusOr<objstore::BucketConfig> place = ResolvePlace(command.place, command.dir);
  if (!place.ok()) return FailCommand("restore", kExitUsage, place.status());
  const absl::StatusOr<RestoreOutcome> outcome = RestoreFrom(*place, command, *time);
  if (!outcome.ok()) return FailBackupCommand("restore", outcome.status());
  std::cout << outcome->summary;
  if (!outcome->lacks_blocks) return kExitOk;
  // The repair takes them off the manifest, and prints the times that they held.
  const ExitCode repaired = RunRepair({.dir = command.dir});
  return repaired == kExitOk ? kExitDamageFound : repaired;
}

}  // namespace millrace::cli
