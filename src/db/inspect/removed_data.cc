#include "db/inspect/removed_data.h"

#include <cmath>

#include <absl/hash/hash.h>

#include "index/label_pool.h"
#include "storage/deletions.h"
#include "storage/index_scan.h"

namespace millrace::db {
namespace {

// A cutoff moves with the clock. Its block is scanned again once it has moved this far.
constexpr int64_t kCutoffStepMs = 10 * kMinuteMs;
// A series' range ends with its last sample, which stands for about this much more.
constexpr double kLastSampleMs = kMinuteMs;

class RemovalTally final : public storage::IndexVisitor {
 public:
  RemovalTally(const DeletePredicates& deletions, MemoryBudget* memory)
      : deletions_(storage::IndexOfDeletions(deletions)), reservation_(memory) {}

  absl::StatusOr<uint32_t> NumberLabel(const LabelView& label) override {
    const index::LabelId number = labels_.Intern(label);
    MR_TRY(reservation_.GrowTo(labels_.bytes()));
    return number;
  }

  absl::Status Visit(std::span<const storage::IndexedSeries> series) override {
    for (const storage::IndexedSeries& one : series) {
      views_.clear();
      for (const uint32_t label : one.labels) views_.push_back(labels_.view(label));
      deletions_.FindRanges(views_, deleted_);
      double left_ms = 0;
      for (const TimeRange part : storage::UndeletedParts(one.range, deleted_))
        left_ms += LengthMs(part);
      const double removed = 1 - left_ms / LengthMs(one.range);
      const double weight = LengthMs(one.range) + kLastSampleMs;
      series_ += left_ms == 0;
      weight_ += weight;
      removed_weight_ += removed * weight;
      bytes_ += one.bytes;
      removed_bytes_ += removed * one.bytes;
    }
    return absl::OkStatus();
  }

  RemovedPart PartOf(const block::BlockStats& stats) const {
    const auto share = [](uint64_t whole, double part, double of) -> uint64_t {
      return part > 0 ? std::llround(static_cast<double>(whole) * std::min(part / of, 1.0)) : 0;
    };
    return {series_, share(stats.samples, removed_weight_, weight_),
            share(stats.bytes, removed_bytes_, bytes_)};
  }

 private:
  const storage::DeletionIndex deletions_;
  MemoryReservation reservation_;
  index::LabelPool labels_;
  std::vector<LabelView> views_;
  std::vector<TimeRange> deleted_;
  uint64_t series_ = 0;
  double weight_ = 0;
  double removed_weight_ = 0;
  double bytes_ = 0;
  double removed_bytes_ = 0;
};

absl::StatusOr<RemovedPart> EstimateRemoved(const Version& version, size_t block,
                                            const DeletePredicates& deletions,
                                            const storage::ReadContext& context) {
  const block::QueryableBlock& file = version.files[block]->queryable();
  MR_ASSIGN(const bool is_affected, MayHoldDeleted(file, deletions, context));
  if (!is_affected) return RemovedPart();
  RemovalTally tally(deletions, context.memory);
  MR_TRY(file.ScanIndex({.context = context}, tally));
  return tally.PartOf(version.manifest.blocks[block].stats);
}

// The tombstones and the cutoffs that reach into a block.
struct BlockDeletions {
  DeletePredicates predicates;
  size_t key = 0;            // Changes when they do.
  bool are_settled = false;  // Each is a cutoff that has passed the whole block.
};

BlockDeletions DeletionsIn(const Version& version, size_t block, const DeletePredicates& expired) {
  const TimeRange held = version.manifest.blocks[block].stats.range;
  BlockDeletions found = {version.TombstonesOf(block)};
  found.are_settled = found.predicates.empty();
  for (const Tombstone& tombstone : version.manifest.tombstones) {
    if (version.manifest.blocks[block].Needs(tombstone)) found.key = tombstone.id;
  }
  for (const auto& rule : expired) {
    if (!rule->range.Overlaps(held)) continue;
    found.predicates.push_back(rule);
    found.are_settled &= rule->range.Covers(held);
    const Timestamp step = rule->range.Covers(held) ? kMaxTime : rule->range.max / kCutoffStepMs;
    found.key = absl::HashOf(found.key, storage::LookupDeletion::Of(*rule, {}).series_key, step);
  }
  return found;
}

}  // namespace

absl::Status RemovedData::Update(const Version& version, const RetentionCutoffs& cutoffs,
                                 const storage::ReadContext& context,
                                 absl::FunctionRef<absl::Status()> pause) {
  const Timestamp oldest = cutoffs.LongestCutoff();
  DeletePredicates expired = cutoffs.PerRuleDeletions();
  if (oldest != kMinTime) {
    expired.push_back(std::make_shared<storage::DeletePredicate>(
        storage::DeletePredicate{.any_of = {Selector()}, .range = {kMinTime, oldest - 1}}));
  }
  absl::flat_hash_map<std::string, Estimate> next;
  for (size_t block = 0; block < version.files.size(); ++block) {
    const BlockEntry& entry = version.manifest.blocks[block];
    const BlockDeletions deletions = DeletionsIn(version, block, expired);
    if (deletions.predicates.empty()) continue;
    // Otherwise each start would fetch the indexes of all the years that rules have purged.
    if (!version.files[block]->is_local() && entry.expiry_checksum != 0 && deletions.are_settled &&
        entry.stats.range.max >= oldest) {
      continue;
    }
    Estimate& estimate = next[entry.name];
    {
      const MutexLock lock(mutex_);
      if (const auto known = by_block_.find(entry.name); known != by_block_.end())
        estimate = known->second;
    }
    if (std::exchange(estimate.deletions_key, deletions.key) == deletions.key) continue;
    if (entry.stats.range.max < oldest) {
      estimate.part = {entry.stats.series, entry.stats.samples, entry.stats.bytes};
      continue;
    }
    MR_TRY(pause());
    const auto part = EstimateRemoved(version, block, deletions.predicates, context);
    estimate.part = part.value_or(RemovedPart());
    if (!part.ok() && version.files[block]->IsAway()) estimate.deletions_key = 0;  // Try again.
  }
  const MutexLock lock(mutex_);
  by_block_ = std::move(next);
  return absl::OkStatus();
}

RemovedPart RemovedData::Of(const std::string& block) const {
  const MutexLock lock(mutex_);
  const auto known = by_block_.find(block);
  return known == by_block_.end() ? RemovedPart() : known->second.part;
}

}  // namespace millrace::db
