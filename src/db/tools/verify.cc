#include "db/tools/verify.h"

#include "base/text.h"
#include "block/block.h"
#include "db/cache/whole_block.h"
#include "db/catalog/identity.h"
#include "db/write/replay.h"
#include "db/write/wal_mark.h"
#include "io/files.h"
#include "wal/format.h"

namespace millrace::db {
namespace {

using VerifyProgress = absl::FunctionRef<void(uint64_t bytes)>;

// Finds the first record that replay would refuse, though it is well formed.
class SequenceCheck {
 public:
  explicit SequenceCheck(Generation first_generation) : first_generation_(first_generation) {}

  absl::Status Add(const WalRecord& record) {
    if (has_gap_ || record.generation < first_generation_) return absl::OkStatus();
    if (index_ == nullptr || record.generation > generation_) {
      generation_ = record.generation;
      index_ = std::make_unique<index::SeriesIndex>();
    }
    absl::Status follows = InternNextRecord(record, generation_, index_->size(), *index_);
    has_gap_ = !follows.ok();
    return follows;
  }
  // After a gap, the sequence of later records cannot be checked.
  void MarkGap() { has_gap_ = true; }

 private:
  const Generation first_generation_;
  Generation generation_ = 0;
  std::unique_ptr<index::SeriesIndex> index_;
  bool has_gap_ = false;
};

// The time range of a damaged part of the WAL is unknown, so it is estimated from the intact
// records around it.
absl::Status VerifyWal(io::FileSystem& fs, const std::string& dir, const Manifest& manifest,
                       uint64_t known_segment, VerifyProgress advance, VerifyReport& report) {
  WalRecord record;
  SequenceCheck sequence(manifest.first_generation);
  TimeRange before_damage = TimeRange::Empty();
  size_t without_later_record = report.damaged.size();
  return wal::ScanWal(
      fs, dir, manifest.replay_from,
      [&](std::string_view bytes, wal::WalPosition end) {
        advance(bytes.size());
        absl::Status sound = record.DecodeStored(bytes);
        if (sound.ok()) sound = sequence.Add(record);
        if (!sound.ok()) {
          sequence.MarkGap();
          report.damaged.push_back({wal::SegmentPath(dir, end.segment),
                                    Cat("before offset ", end.offset, ", ", sound.message())});
        } else if (record.rows.size() > 0) {
          const auto [min, max] = std::ranges::minmax(record.rows.times);
          before_damage = {min, max};
          for (; without_later_record < report.damaged.size(); ++without_later_record) {
            report.damaged[without_later_record].range.Extend(before_damage);
          }
        }
        return absl::OkStatus();
      },
      [&](const wal::WalDamage& damage) {
        if (damage.is_torn_tail) {
          report.torn_tail_bytes += damage.bytes;
        } else {
          sequence.MarkGap();
          report.damaged.push_back({damage.path,
                                    damage.bytes == 0 ? "the segment is missing"
                                                      : Cat(damage.bytes, " bytes at offset ",
                                                            damage.offset, " are damaged"),
                                    before_damage});
        }
      },
      known_segment);
}

absl::Status VerifyIdentity(io::FileSystem& fs, std::string_view dir, VerifyReport& report) {
  const absl::StatusOr<StoreIdentity> identity = LoadIdentity(fs, dir);
  if (absl::IsNotFound(identity.status())) return absl::OkStatus();
  ++report.files;
  if (identity.ok()) report.store_id = identity->id;
  if (!absl::IsDataLoss(identity.status())) return identity.status();
  report.damaged.push_back({io::JoinPath(dir, kIdentityName),
                            "it holds no samples; the next start gives the store a new identity"});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<VerifyReport> VerifyDataDir(io::FileSystem& fs, std::string_view dir,
                                           absl::FunctionRef<void(uint64_t, uint64_t)> progress,
                                           objstore::Bucket* bucket) {
  MR_ASSIGN(const std::unique_ptr<io::FileLock> lock, fs.Lock(dir));
  VerifyReport report = {.files = 1};
  const absl::StatusOr<LoadedManifest> loaded = LoadManifest(fs, dir);
  if (absl::IsDataLoss(loaded.status())) {
    report.damaged.push_back({io::JoinPath(dir, kManifestName), "both of its copies are damaged"});
    return report;
  }
  MR_TRY(loaded.status());
  if (loaded->one_copy_is_damaged) {
    report.damaged.push_back({io::JoinPath(dir, kManifestName),
                              "one of its two copies is damaged; the next start mends it"});
  }
  MR_TRY(VerifyIdentity(fs, dir, report));

  const std::string wal_dir = io::JoinPath(dir, kWalDir);
  MR_ASSIGN(const std::vector<io::DirEntry> segments, io::ListIfPresent(fs, wal_dir));
  report.files += segments.size() + loaded->manifest.blocks.size();
  for (const io::DirEntry& segment : segments) report.bytes += segment.size;
  for (const BlockEntry& block : loaded->manifest.blocks) report.bytes += block.stats.bytes;
  uint64_t done = 0;
  const auto advance = [&](uint64_t bytes) {
    progress(std::min(done += bytes, report.bytes), report.bytes);
  };

  MR_ASSIGN(const bool has_bucket, BelongsToBucket(fs, dir));
  for (const BlockEntry& block : loaded->manifest.blocks) {
    std::string path = BlockPath(dir, block.name);
    absl::Status checked = block::VerifyBlock(fs, path, advance);
    if (absl::IsNotFound(checked) && bucket != nullptr) {
      path = BlockPath(bucket->name(), block.name);
      checked = block::VerifyBlock(OpenBlockObject(*bucket, block.name, block.stats.bytes), path,
                                   advance);
      if (!IsDamage(checked)) MR_TRY(checked);
    } else if (absl::IsNotFound(checked) && has_bucket) {
      ++report.unchecked_blocks;
      --report.files;
      report.bytes -= block.stats.bytes;
      continue;
    }
    if (!checked.ok())
      report.damaged.push_back({path, std::string(checked.message()), block.stats.range});
  }
  MR_ASSIGN(const uint64_t known_segment, ReadWalMark(fs, dir));
  if (!segments.empty()) {
    MR_TRY(VerifyWal(fs, wal_dir, loaded->manifest, known_segment, advance, report));
  } else if (known_segment > 0 || loaded->manifest.replay_from != wal::WalPosition()) {
    report.damaged.push_back({wal_dir, "the WAL is missing"});
  }
  progress(report.bytes, report.bytes);
  return report;
}

}  // namespace millrace::db
