#include "backup/transfer.h"

#include <algorithm>
#include <atomic>

#include "base/crc32c.h"
#include "base/mutex.h"
#include "base/text.h"
#include "block/block.h"
#include "db/cache/whole_block.h"
#include "db/catalog/manifest.h"
#include "io/files.h"

namespace millrace::backup {
namespace {

constexpr uint64_t kTransferStepBytes = 8 << 20;

// Takes how many bytes of one block are done.
using BlockProgress = absl::FunctionRef<void(uint64_t done_bytes)>;
using BlockWork = absl::FunctionRef<absl::Status(const std::string&, BlockSum, BlockProgress)>;

absl::Status ForEachBlock(const Site& site, std::string_view step, const BlockSums& blocks,
                          BlockWork work) {
  const std::vector<std::pair<std::string, BlockSum>> list(blocks.begin(), blocks.end());
  const uint64_t total = TotalBytes(blocks);
  Mutex mutex;
  uint64_t done = 0;
  absl::Status status;
  ParallelFor(site.workers, list.size(), [&](size_t i) {
    if (const MutexLock lock(mutex); !status.ok()) return;
    uint64_t counted = 0;
    const auto advance = [&](uint64_t done_of_block) {
      const MutexLock lock(mutex);
      if (done_of_block <= counted) return;  // A retry goes over the same bytes.
      done += done_of_block - std::exchange(counted, done_of_block);
      site.progress(step, done, total);
    };
    absl::Status worked = site.context.Check();
    if (worked.ok()) worked = work(list[i].first, list[i].second, advance);
    const MutexLock lock(mutex);
    status.Update(worked);
  });
  return status;
}

absl::StatusOr<std::unique_ptr<io::ReadableFile>> OpenOriginal(const Site& site,
                                                               const std::string& dir,
                                                               const std::string& name,
                                                               uint64_t bytes) {
  auto file = site.fs.OpenForReading(db::BlockPath(dir, name));
  if (!absl::IsNotFound(file.status())) return file;
  if (site.origin != nullptr) return db::OpenBlockObject(*site.origin, name, bytes, site.context);
  return absl::NotFoundError(Cat(file.status().message(),
                                 "; if the server has a bucket, add --from.objstore.config-file"));
}

absl::StatusOr<BlockSum> SumFile(const Site& site, const io::ReadableFile& file,
                                 BlockProgress advance) {
  BlockSum sum;
  for (std::string step; sum.bytes < file.size(); advance(sum.bytes += step.size())) {
    MR_TRY(site.context.Check());
    step.resize(std::min(kTransferStepBytes, file.size() - sum.bytes));
    MR_TRY(file.Read(sum.bytes, step));
    sum.crc32c = Crc32c(step, sum.crc32c);
  }
  return sum;
}

// Gives `take` each piece of a block. Returns DataLoss at the end if they were not the right bytes.
absl::Status Fetch(const Site& site, const std::string& name, BlockSum expected,
                   BlockProgress advance,
                   absl::FunctionRef<absl::Status(uint64_t offset, std::string_view)> take) {
  const std::string key = Cat(kBlocksFolder, name);
  BlockSum sum;
  while (sum.bytes < expected.bytes) {
    const uint64_t size = std::min(kTransferStepBytes, expected.bytes - sum.bytes);
    MR_ASSIGN(const std::string step, site.bucket.GetRange(key, sum.bytes, size, site.context));
    MR_TRY(take(sum.bytes, step));
    sum = {sum.bytes + size, Crc32c(step, sum.crc32c)};
    advance(sum.bytes);
  }
  if (expected.Matches(sum)) return absl::OkStatus();
  return absl::DataLossError(Cat(io::JoinPath(site.bucket.name(), key), " is damaged"));
}

class WatchedFile final : public io::ReadableFile {
 public:
  WatchedFile(const io::ReadableFile& file, BlockProgress advance)
      : file_(file), advance_(advance) {}

  uint64_t size() const override { return file_.size(); }
  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    advance_(offset);  // What came before has been sent.
    return file_.Read(offset, out);
  }

 private:
  const io::ReadableFile& file_;
  const BlockProgress advance_;
};

}  // namespace

absl::Status VerifyAndSum(const Site& site, const std::string& dir, BlockSums& blocks) {
  const auto work = [&](const std::string& name, BlockSum sum, BlockProgress advance) {
    MR_ASSIGN(auto file, OpenOriginal(site, dir, name, sum.bytes));
    MR_ASSIGN(blocks.at(name), SumFile(site, *file, advance));
    return block::VerifyBlock(std::move(file), db::BlockPath(dir, name), [](uint64_t) {});
  };
  return ForEachBlock(site, "Verifying", blocks, work);
}

absl::Status Upload(const Site& site, const std::string& dir, const BlockSums& blocks) {
  const auto work = [&](const std::string& name, BlockSum sum, BlockProgress advance) {
    MR_ASSIGN(const auto file, OpenOriginal(site, dir, name, sum.bytes));
    MR_TRY(
        site.bucket.PutFile(Cat(kBlocksFolder, name), WatchedFile(*file, advance), site.context));
    advance(sum.bytes);
    return absl::OkStatus();
  };
  return ForEachBlock(site, "Uploading", blocks, work);
}

absl::StatusOr<Downloaded> Download(const Site& site, const std::string& dir,
                                    const BlockSums& blocks, OnDamage on_damage) {
  std::atomic<uint64_t> fetched = 0;
  std::atomic<uint64_t> skipped = 0;
  const auto work = [&](const std::string& name, BlockSum sum, BlockProgress advance) {
    const std::string path = db::BlockPath(dir, name);
    if (const auto held = site.fs.OpenForReading(path);
        held.ok() && sum.Matches(SumFile(site, **held, advance).value_or(BlockSum()))) {
      return absl::OkStatus();
    }
    const std::string partial = Cat(path, db::kPartialBlockSuffix);
    MR_TRY(io::RemoveIfPresent(site.fs, partial));
    MR_ASSIGN(const auto file, site.fs.Create(partial));
    absl::Status arrived =
        Fetch(site, name, sum, advance,
              [&](uint64_t offset, std::string_view bytes) { return file->Write(offset, bytes); });
    if (arrived.ok()) arrived = file->Sync();
    if (arrived.ok()) arrived = block::VerifyBlock(site.fs, partial, [](uint64_t) {});
    if (on_damage == OnDamage::kSkip && db::IsDamage(arrived)) {
      ++skipped;
      return site.fs.Remove(partial);
    }
    MR_TRY(arrived);
    fetched += sum.bytes;
    return site.fs.Rename(partial, path);
  };
  MR_TRY(ForEachBlock(site, "Downloading", blocks, work));
  return Downloaded{fetched, skipped};
}

absl::StatusOr<BlockSums> FindDamaged(const Site& site, const BlockSums& blocks) {
  Mutex mutex;
  BlockSums damaged;
  const auto work = [&](const std::string& name, BlockSum sum, BlockProgress advance) {
    absl::Status read = Fetch(site, name, sum, advance,
                              [](uint64_t, std::string_view) { return absl::OkStatus(); });
    if (!db::IsDamage(read)) return read;
    const MutexLock lock(mutex);
    damaged.emplace(name, sum);
    return absl::OkStatus();
  };
  MR_TRY(ForEachBlock(site, "Reading back", blocks, work));
  return damaged;
}

}  // namespace millrace::backup
