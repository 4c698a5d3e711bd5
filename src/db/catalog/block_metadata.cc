#include "db/catalog/block_metadata.h"

#include <algorithm>

#include "block/block_cache.h"
#include "db/cache/remote_block.h"
#include "storage/lookup.h"

namespace millrace::db {
namespace {

// All at once, into the cache. Leaves out the blocks with the numbers in `known`.
absl::Status FetchRemoteMetadata(const Version& version, const absl::flat_hash_set<uint64_t>& known,
                                 const storage::ReadContext& context) {
  std::vector<const BlockFile*> files;
  for (const auto& file : version.files) {
    if (!file->is_local() && !known.contains(file->queryable().number()))
      files.push_back(file.get());
  }
  if (files.empty()) return absl::OkStatus();
  return block::TryEachAtOnce(files.front()->remote()->workers(), files.size(), [&](size_t i) {
    return files[i]->queryable().ReadMetadata(context).status();
  });
}

}  // namespace

std::shared_ptr<const BlockMetadata::State> BlockMetadata::state() const {
  const MutexLock lock(mutex_);
  return state_;
}

absl::StatusOr<std::vector<MetricMetadata>> BlockMetadata::Read(
    const std::shared_ptr<const Version>& version, const storage::ReadContext& context) const {
  MR_TRY(context.Check());
  std::shared_ptr<const State> known = state();
  MemoryReservation reservation(context.memory);
  MR_TRY(reservation.GrowTo(known->bytes));
  if (known->exactly_of.lock() != version) {
    const auto next = std::make_shared<State>(*known);
    next->exactly_of.reset();
    const absl::Status updated = Update(*version, context, reservation, *next);
    if (updated.ok()) next->exactly_of = version;
    // What is too large for a read's budget would make later reads fail, even once it is outdated.
    const bool fits = next->bytes <= cache_.capacity_bytes() / 2 && !absl::IsOutOfRange(updated);
    {
      const MutexLock lock(mutex_);
      state_ = fits ? next : std::make_shared<State>();
      cache_.Lend(state_->bytes);
    }
    MR_TRY(updated);
    MR_TRY(reservation.GrowTo(2 * next->bytes));
    known = next;
  }
  std::vector<MetricMetadata> all;
  all.reserve(known->seen_in.size());
  for (const auto& [entry, number] : known->seen_in) all.push_back(entry);
  return all;
}

absl::Status BlockMetadata::Update(const Version& version, const storage::ReadContext& context,
                                   MemoryReservation& reservation, State& next) {
  constexpr size_t kMapNodeBytes = 56;
  TombstoneId last_delete = 0;
  for (const Tombstone& tombstone : version.manifest.tombstones) {
    if (!tombstone.families.empty()) last_delete = tombstone.id;
  }
  if (next.last_delete != last_delete) next = State{.last_delete = last_delete};
  MR_TRY(FetchRemoteMetadata(version, next.blocks, context));
  for (size_t block = 0; block < version.files.size(); ++block) {
    const block::QueryableBlock& source = version.files[block]->queryable();
    if (next.blocks.contains(source.number())) continue;
    MR_ASSIGN(std::vector<MetricMetadata> more, version.MetadataOf(block, context));
    for (MetricMetadata& entry : more) {
      const size_t bytes = kMapNodeBytes + storage::MetadataBytes({&entry, 1});
      if (next.seen_in.insert_or_assign(std::move(entry), source.number()).second)
        next.bytes += bytes;
    }
    next.blocks.insert(source.number());
    MR_TRY(reservation.GrowTo(next.bytes));
  }
  next.blocks.clear();
  for (const auto& file : version.files) next.blocks.insert(file->queryable().number());
  const auto has_its_block = [&](const auto& entry) { return next.blocks.contains(entry.second); };
  if (std::ranges::all_of(next.seen_in, has_its_block)) return absl::OkStatus();
  next = State();
  return Update(version, context, reservation, next);
}

}  // namespace millrace::db
