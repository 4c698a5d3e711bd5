#include "db/catalog/version.h"

#include <algorithm>

#include "base/log.h"
#include "db/cache/remote_block.h"
#include "io/files.h"
#include "storage/lookup.h"

namespace millrace::db {
namespace {

// Keeps a retired block's file on the disk while it is read.
class PinnedSeriesSet final : public storage::SeriesSet {
 public:
  PinnedSeriesSet(std::shared_ptr<BlockFile> file, std::unique_ptr<storage::SeriesSet> list)
      : file_(std::move(file)), list_(std::move(list)) {}

  size_t size() const override { return list_->size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return list_->NewIterator();
  }
  bool MayHaveLabel(std::string_view name) const override { return list_->MayHaveLabel(name); }
  bool MayHaveSummaries() const override { return list_->MayHaveSummaries(); }

 private:
  const std::shared_ptr<BlockFile> file_;
  const std::unique_ptr<storage::SeriesSet> list_;
};

// `part` is the BlockEntry or HeadEntry that holds `metadata`. Returns how many entries went.
template <typename Part>
size_t EraseDeletedMetadata(const Manifest& manifest, const Part& part,
                            std::vector<MetricMetadata>& metadata) {
  size_t erased = 0;
  for (const Tombstone& tombstone : manifest.tombstones) {
    if (tombstone.families.empty() || !part.Needs(tombstone)) continue;
    erased += std::erase_if(metadata, [&](const MetricMetadata& entry) {
      return std::ranges::binary_search(tombstone.families, entry.family);
    });
  }
  return erased;
}

}  // namespace

BlockFile::BlockFile(io::FileSystem& fs, std::string path, std::shared_ptr<block::BlockCache> cache,
                     std::shared_ptr<RemoteBlock> remote)
    : fs_(fs),
      path_(std::move(path)),
      remote_(std::move(remote)),
      block_(block::OpenBlock(fs, path_, std::move(cache), remote_)) {}

bool BlockFile::is_local() const { return remote_ == nullptr || remote_->is_local(); }

bool BlockFile::IsAway() const { return remote_ != nullptr && remote_->IsAway(); }

absl::Status BlockFile::Evict() {
  MR_TRY(io::RemoveIfPresent(fs_, path_));
  remote_->MarkEvicted();
  block_->CloseFile();
  return absl::OkStatus();
}

BlockFile::~BlockFile() {
  if (!retired_) return;
  if (remote_ != nullptr) remote_->DropCached();
  if (const absl::Status removed = io::RemoveIfPresent(fs_, path_); !removed.ok()) {
    Log(LogLevel::kWarn, "an old block stays until the next start", {{"err", removed}});
  }
}

DeletePredicates Version::TombstonesOf(size_t block) const {
  DeletePredicates deletions;
  for (const Tombstone& tombstone : manifest.tombstones) {
    if (manifest.blocks[block].Needs(tombstone)) deletions.push_back(tombstone.deletion);
  }
  return deletions;
}

DeletePredicates Version::TombstonesOf(const HeadEntry& head) const {
  DeletePredicates deletions;
  for (const Tombstone& tombstone : manifest.tombstones) {
    if (head.Needs(tombstone)) deletions.push_back(tombstone.deletion);
  }
  return deletions;
}

absl::StatusOr<storage::MergeInput> Version::SelectBlock(
    size_t block, std::span<const Matcher> selector, TimeRange range,
    const storage::ReadContext& context, const storage::SeriesLimit& limit,
    const std::shared_ptr<block::PrefetchGroup>& group) const {
  const BlockEntry& entry = manifest.blocks[block];
  MR_ASSIGN(std::unique_ptr<storage::SeriesSet> series,
            files[block]->queryable().SelectInGroup(selector, range, limit, context, group));
  return storage::MergeInput{std::make_unique<PinnedSeriesSet>(files[block], std::move(series)),
                             entry.stats.range.Intersect(range), TombstonesOf(block)};
}

absl::StatusOr<storage::MergeInput> Version::SelectHead(
    size_t head, std::span<const Matcher> selector, TimeRange range,
    const storage::ReadContext& context, std::shared_ptr<const head::HeadSnapshot> snapshot,
    const storage::SeriesLimit& limit) const {
  if (snapshot == nullptr) snapshot = std::make_shared<head::HeadSnapshot>(heads[head].head);
  storage::MergeInput input = {.range = snapshot->samples().range().Intersect(range)};
  MR_ASSIGN(input.series, snapshot->Select(selector, input.range, context, limit));
  input.deletions = TombstonesOf(heads[head]);
  std::erase_if(input.deletions,
                [&](const auto& deletion) { return !deletion->range.Overlaps(input.range); });
  return input;
}

absl::StatusOr<bool> MayHoldDeleted(const storage::Queryable& source,
                                    const DeletePredicates& deletions,
                                    const storage::ReadContext& context) {
  for (const auto& deletion : deletions) {
    for (const Selector& selector : deletion->any_of) {
      MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list,
                source.Select(selector, deletion->range, context));
      const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
      for (size_t series = 0; series < list->size(); ++series) {
        MR_TRY(iter->Seek(series));
        if (deletion->AppliesTo(iter->labels())) return true;
      }
    }
  }
  return false;
}

absl::StatusOr<std::vector<MetricMetadata>> Version::MetadataOf(
    size_t block, const storage::ReadContext& context) const {
  MR_ASSIGN(std::vector<MetricMetadata> metadata, files[block]->queryable().ReadMetadata(context));
  EraseDeletedMetadata(manifest, manifest.blocks[block], metadata);
  return metadata;
}

absl::StatusOr<std::vector<MetricMetadata>> Version::MetadataOf(
    const HeadEntry& head, const storage::ReadContext& context) const {
  MR_ASSIGN(std::vector<MetricMetadata> metadata, head.head->ReadMetadata(context));
  EraseDeletedMetadata(manifest, head, metadata);
  return metadata;
}

absl::StatusOr<bool> Version::HoldsDeletedMetadata(size_t block) const {
  const auto has_families = [](const Tombstone& one) { return !one.families.empty(); };
  if (std::ranges::none_of(manifest.tombstones, has_families)) return false;
  MR_ASSIGN(std::vector<MetricMetadata> metadata, files[block]->queryable().ReadMetadata({}));
  return EraseDeletedMetadata(manifest, manifest.blocks[block], metadata) > 0;
}

absl::Status UniteMetadata(std::vector<MetricMetadata>& all, std::vector<MetricMetadata> more,
                           MemoryBudget* memory) {
  MemoryReservation reservation(memory);
  MR_TRY(reservation.GrowTo(storage::MetadataBytes(all) + storage::MetadataBytes(more) +
                            (all.size() + more.size()) * sizeof(MetricMetadata)));
  std::vector<MetricMetadata> united;
  united.reserve(all.size() + more.size());
  std::set_union(std::move_iterator(all.begin()), std::move_iterator(all.end()),
                 std::move_iterator(more.begin()), std::move_iterator(more.end()),
                 std::back_inserter(united));
  all = std::move(united);
  return absl::OkStatus();
}

Timestamp Version::newest_sample() const {
  Timestamp newest = manifest.newest_sample;
  for (const HeadEntry& entry : heads)
    newest = std::max(newest, entry.head->store().newest_sample());
  return newest;
}

uint64_t Version::block_bytes() const {
  uint64_t bytes = 0;
  for (const BlockEntry& block : manifest.blocks) bytes += block.stats.bytes;
  return bytes;
}

}  // namespace millrace::db
