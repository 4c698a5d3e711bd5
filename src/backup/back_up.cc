#include "backup/back_up.h"

#include <algorithm>
#include <random>

#include "base/crc32c.h"
#include "base/text.h"
#include "db/catalog/identity.h"
#include "io/files.h"

namespace millrace::backup {
namespace {

// The checksums of its blocks are not set.
absl::StatusOr<Generation> DescribeSnapshot(io::FileSystem& fs, const std::string& dir,
                                            const db::StoreIdentity& identity) {
  if (identity.snapshots.empty())
    return absl::FailedPreconditionError(Cat(dir, " is not a snapshot"));
  Generation generation = {identity.id, identity.snapshots.back()};
  MR_ASSIGN(const db::LoadedManifest loaded, db::LoadManifest(fs, dir));
  for (const db::BlockEntry& block : loaded.manifest.blocks)
    generation.blocks[block.name].bytes = block.stats.bytes;
  MR_ASSIGN(const std::vector<io::DirEntry> entries, fs.List(dir));
  for (const io::DirEntry& entry : entries) {
    if (entry.name == db::kBlocksDir) continue;
    MR_ASSIGN(generation.files[entry.name], io::ReadFile(fs, io::JoinPath(dir, entry.name)));
  }
  return generation;
}

absl::Status CheckIsEmpty(const Site& site) {
  MR_ASSIGN(const std::vector<objstore::ObjectInfo> objects, site.bucket.List("", site.context));
  if (objects.empty()) return absl::OkStatus();
  // The put of a run that failed may have arrived since the inventory.
  const std::string& last = objects.back().key;
  if (last.starts_with(kStartedFolder) && GenerationName::Parse(last.substr(kStartedFolder.size())))
    return absl::UnavailableError(Cat("another run has just written to ", site.bucket.name()));
  return absl::FailedPreconditionError(
      Cat(site.bucket.name(), " holds files that `millrace backup` did not make, such as ",
          Quote(objects.front().key), ". Choose a new folder or prefix"));
}

// Without this, a server that came up on an empty disk would in time push its own history out.
absl::Status CheckLineage(const Site& site, const Inventory& held,
                          const db::StoreIdentity& identity, std::string_view given_code) {
  const std::vector<Inventory::Entry>& entries =
      held.finished.empty() ? held.started : held.finished;
  if (entries.empty()) return CheckIsEmpty(site);
  std::string doubt = "is damaged, so its store is unknown";
  const auto newest = std::find_if(entries.rbegin(), entries.rend(),
                                   [](const auto& entry) { return entry.generation.has_value(); });
  if (newest != entries.rend()) {
    const Generation& last = *newest->generation;
    if (std::ranges::count(identity.snapshots, last.snapshot) > 0) return absl::OkStatus();
    doubt = last.store_id == identity.id
                ? "may hold data that this store lacks: the store was restored from an older copy "
                  "or repaired, or a second copy of it backs up there"
                : Cat("is another store's (", last.store_id, ", and this is ", identity.id, ")");
  }
  const std::string code =
      Cat(absl::Hex(Crc32c(identity.id + entries.back().name.ToString()), absl::kZeroPad8));
  if (given_code == code) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Cat("the backup in ", site.bucket.name(), " ", doubt,
          ". Restore it, or choose another place. To go on there, and let its generations expire "
          "in their turn, run once with --take-over=",
          code));
}

class BackupRun {
 public:
  BackupRun(const Site& site, const std::string& dir, Inventory held, Generation generation)
      : site_(site), dir_(dir), held_(std::move(held)), generation_(std::move(generation)) {}

  absl::StatusOr<BackupReport> Run(const BackupOptions& options, int64_t now_ms) {
    report_.name = {NextNumber(), now_ms, std::random_device()()};
    report_.blocks = generation_.blocks.size();
    report_.bytes = TotalBytes(generation_.blocks);
    MR_ASSIGN(const BlockSums fresh, SumNewBlocks());
    MR_TRY(Publish(kStartedFolder));
    if (!held_.started.empty()) FreeUnfinishedUploads();
    MR_TRY(Send(fresh));
    if (options.reads_back) MR_TRY(ReadBack());
    MR_ASSIGN(const BlockSizes arrived, ListBlocks(site_.bucket, site_.context));
    MR_TRY(CheckNone(MissingBlocks(generation_.blocks, arrived)));
    MR_TRY(Publish(kGenerationsFolder));

    for (const Inventory::Entry& entry : held_.finished) {
      if (entry.generation) continue;
      report_.warnings.push_back(Cat("generation ", entry.name.number,
                                     " is damaged; no block is removed until it has expired"));
    }
    held_.started.push_back({report_.name});
    held_.finished.push_back({report_.name, std::move(generation_)});
    report_.pruned = Prune(site_.bucket, held_, options.keep, site_.context);
    return std::move(report_);
  }

 private:
  // A run that failed keeps its number, since its generation may still arrive.
  uint64_t NextNumber() const {
    uint64_t last = 0;
    for (const auto* entries : {&held_.started, &held_.finished})
      if (!entries->empty()) last = std::max(last, entries->back().name.number);
    return last + 1;
  }

  // Sets the checksum of each block, and returns those to send. A block never changes and its name
  // is never used again, so one that the bucket has is not even read.
  absl::StatusOr<BlockSums> SumNewBlocks() {
    BlockSums known;
    for (const auto* entries : {&held_.started, &held_.finished}) {
      for (const Inventory::Entry& entry : *entries)
        if (entry.generation)
          known.insert(entry.generation->blocks.begin(), entry.generation->blocks.end());
    }
    BlockSums fresh = MissingBlocks(generation_.blocks, held_.blocks);
    for (const auto& [name, sum] : generation_.blocks)
      if (!known.contains(name) || known[name].bytes != sum.bytes) fresh.emplace(name, sum);
    MR_TRY(VerifyAndSum(site_, dir_, fresh));
    for (auto& [name, sum] : generation_.blocks) {
      sum = fresh.contains(name) ? fresh[name] : known[name];
      if (!known.contains(name)) continue;
      MR_TRY(CheckIsSame(name, sum, known[name]));
      if (fresh.contains(name) && IsFinished(name)) WarnOfRepair(name, "missing");
    }
    return fresh;
  }

  bool IsFinished(const std::string& block) const {
    return std::ranges::any_of(held_.finished, [&](const Inventory::Entry& entry) {
      return entry.generation && entry.generation->blocks.contains(block);
    });
  }

  // Sending it would spoil the generations that list the other one.
  absl::Status CheckIsSame(const std::string& name, BlockSum local, BlockSum listed) const {
    if (local == listed) return absl::OkStatus();
    return absl::DataLossError(Cat(db::BlockPath(dir_, name),
                                   " differs from the block of that name in ",
                                   site_.bucket.name()));
  }

  absl::Status Publish(std::string_view folder) {
    return site_.bucket.Put(Cat(folder, report_.name.ToString()), generation_.Encode(),
                            site_.context);
  }

  void FreeUnfinishedUploads() {
    const absl::Status freed = site_.bucket.AbortUploads(kBlocksFolder, site_.context);
    if (!freed.ok()) report_.warnings.emplace_back(freed.message());
  }

  absl::Status Send(const BlockSums& blocks) {
    report_.blocks_sent += blocks.size();
    report_.bytes_sent += TotalBytes(blocks);
    return Upload(site_, dir_, blocks);
  }

  absl::Status ReadBack() {
    MR_ASSIGN(BlockSums damaged, FindDamaged(site_, generation_.blocks));
    MR_TRY(VerifyAndSum(site_, dir_, damaged));
    for (const auto& [name, sum] : damaged) {
      MR_TRY(CheckIsSame(name, sum, generation_.blocks[name]));
      WarnOfRepair(name, "damaged");
    }
    MR_TRY(Send(damaged));
    MR_ASSIGN(const BlockSums still_damaged, FindDamaged(site_, damaged));
    return CheckNone(still_damaged);
  }

  void WarnOfRepair(const std::string& name, std::string_view state) {
    report_.warnings.push_back(
        Cat(db::BlockPath(site_.bucket.name(), name), " was ", state, ", and was sent again"));
  }

  absl::Status CheckNone(const BlockSums& lost) const {
    if (lost.empty()) return absl::OkStatus();
    return absl::DataLossError(Cat(db::BlockPath(site_.bucket.name(), lost.begin()->first),
                                   " did not stay as it was sent"));
  }

  const Site& site_;
  const std::string& dir_;
  Inventory held_;
  Generation generation_;
  BackupReport report_;
};

}  // namespace

absl::StatusOr<BackupReport> BackUp(const Site& site, const std::string& dir,
                                    const BackupOptions& options, int64_t now_ms) {
  MR_ASSIGN(const db::StoreIdentity identity, db::LoadIdentity(site.fs, dir));
  MR_ASSIGN(Generation generation, DescribeSnapshot(site.fs, dir, identity));
  MR_ASSIGN(Inventory held, Inventory::Take(site.bucket, site.context));
  MR_TRY(CheckLineage(site, held, identity, options.take_over));
  return BackupRun(site, dir, std::move(held), std::move(generation)).Run(options, now_ms);
}

}  // namespace millrace::backup
