#include "cli/data_dir_commands.h"

#include <iostream>

#include "base/text.h"
#include "cli/transfer/progress_bar.h"
#include "config/objstore_file.h"
#include "db/tools/repair.h"
#include "db/tools/verify.h"

namespace millrace::cli {
namespace {

std::string DescribeFile(const db::DamagedFile& file) {
  std::string range = "time range unknown";
  if (!file.range.empty()) {
    // A write may have samples of any time, and the labels that later writes need.
    range =
        Cat(file.path.ends_with(".wal") ? "time range unknown; the writes next to it have " : "",
            "samples from ", FormatTime(file.range.min), " to ", FormatTime(file.range.max));
  }
  return Cat(file.path, " (", range, ")\n  ", file.cause);
}

std::string DescribeWalPart(const wal::WalDamage& part) {
  if (part.bytes == 0) return Cat(part.path, ", which is missing");
  return Cat(part.bytes, " bytes at offset ", part.offset, " of ", part.path,
             part.is_torn_tail ? ", an unsynced tail" : "");
}

absl::StatusOr<db::VerifyReport> VerifyWithProgress(const std::string& dir,
                                                    objstore::Bucket* bucket) {
  ProgressBar bar;
  return db::VerifyDataDir(
      io::PosixFileSystem(), dir, [&](uint64_t done, uint64_t total) { bar.Show(done, total); },
      bucket);
}

void PrintRebuild(const db::RebuildReport& rebuilt) {
  std::cout << "Rebuilt: the manifest, from " << rebuilt.blocks
            << (rebuilt.has_wal ? " blocks and the WAL\n" : " blocks\n");
  if (!rebuilt.has_wal)
    std::cout << "Missing: the WAL. Unless this is a snapshot, all writes since the last flush are "
                 "lost\n";
  if (rebuilt.replaced_blocks > 0) {
    std::cout << "Left out: " << rebuilt.replaced_blocks
              << " blocks that others have replaced. The next start moves them to set-aside/\n";
  }
  for (const std::string& path : rebuilt.foreign_blocks)
    std::cout << "Left out: " << path << ", which belongs to another store\n";
  if (rebuilt.deletes) {
    std::cout << "Kept: " << *rebuilt.deletes << " deletes that are not yet cleaned\n";
  } else {
    std::cout << "Unknown: deletes since the last clean_tombstones, because the file DELETES is "
                 "lost too. Their samples may be back. A delete that you send again also takes "
                 "what was written after it, so try it with dry_run=true\n";
  }
  std::cout << "Unknown: the retention. The next start sets it from its flags, with a grace period "
               "in which nothing is deleted\n";
  if (rebuilt.blocks_without_origin > 0) {
    std::cout << "Unknown: the order of " << rebuilt.blocks_without_origin
              << " blocks of format version 1. A sample in them that was overwritten may show "
                 "its older value\n";
  }
  std::cout << "Unknown: whether block files or WAL segments were lost with the manifest\n";
}

}  // namespace

absl::StatusOr<std::unique_ptr<objstore::Bucket>> OpenBucketIfNamed(
    const std::string& config_file) {
  if (config_file.empty()) return std::unique_ptr<objstore::Bucket>();
  MR_ASSIGN(const objstore::BucketConfig config, config::LoadObjstoreConfig(config_file));
  return objstore::OpenBucket(config);
}

ExitCode RunVerify(const DataDirCommand& command) {
  const std::string& dir = command.dir;
  const auto bucket = OpenBucketIfNamed(command.config_file);
  if (!bucket.ok()) return FailCommand("verify", kExitUsage, bucket.status());
  const absl::StatusOr<db::VerifyReport> report = VerifyWithProgress(dir, bucket->get());
  if (!report.ok()) return FailCommand("verify", kExitFailed, report.status());
  for (const db::DamagedFile& file : report->damaged) {
    std::cout << "Damaged: " << DescribeFile(file) << '\n';
  }
  if (report->torn_tail_bytes > 0) {
    std::cout << "The WAL ends in " << report->torn_tail_bytes
              << " bytes that a crash has torn, or that were damaged after their sync. The next "
                 "start moves them to set-aside/.\n";
  }
  if (report->unchecked_blocks > 0) {
    std::cout << "Not checked: " << report->unchecked_blocks
              << " blocks that are only in the bucket. To read them, add --objstore.config-file\n";
  }
  if (!report->store_id.empty()) std::cout << "Store: " << report->store_id << '\n';
  std::cout << "Checked " << report->files << " files, " << FormatSize(report->bytes) << ": ";
  if (report->damaged.empty()) {
    std::cout << "no damage.\n";
    return kExitOk;
  }
  std::cout << report->damaged.size() << " damaged.\n"
            << "Restore a backup. Without one, run: millrace repair " << dir << '\n';
  return kExitDamageFound;
}

ExitCode RunRepair(const DataDirCommand& command) {
  const auto bucket = OpenBucketIfNamed(command.config_file);
  if (!bucket.ok()) return FailCommand("repair", kExitUsage, bucket.status());
  const absl::StatusOr<db::RepairReport> report =
      db::RepairDataDir(io::PosixFileSystem(), SystemClock(), command.dir, bucket->get());
  if (!report.ok()) return FailCommand("repair", kExitFailed, report.status());
  if (report->kept_in.empty()) {
    std::cout << "Nothing is damaged, and nothing was changed.\n";
    return kExitOk;
  }
  std::cout << "Kept: the files as they were, in " << report->kept_in << '\n';
  if (report->rebuilt) PrintRebuild(*report->rebuilt);
  if (report->replaced_wal) {
    std::cout << "Saved: " << report->saved_samples << " samples from " << report->saved_records
              << " intact records of the WAL\n";
  }
  for (const wal::WalDamage& part : report->lost_wal_parts) {
    std::cout << "Lost: " << DescribeWalPart(part) << '\n';
  }
  if (report->malformed_records > 0) {
    std::cout << "Lost: " << report->malformed_records << " malformed records of the WAL\n";
  }
  if (report->samples_without_labels > 0) {
    std::cout << "Lost: " << report->samples_without_labels
              << " samples whose labels were in a lost part of the WAL\n";
  }
  for (const db::DamagedFile& file : report->evicted_blocks) {
    std::cout << "Left to the bucket: " << DescribeFile(file) << '\n';
  }
  for (size_t i = 0; i < report->removed_blocks.size(); ++i) {
    const auto [saved, all] = report->saved_series[i];
    const std::string file = DescribeFile(report->removed_blocks[i]);
    if (saved == 0) {
      std::cout << "Lost: " << file << '\n';
      continue;
    }
    std::cout << "Saved: " << saved << " of the " << all << " series of " << file << '\n';
    if (saved < all) std::cout << "Lost: " << all - saved << " series of that block\n";
  }
  return kExitOk;
}

}  // namespace millrace::cli
