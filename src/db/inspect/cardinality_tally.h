#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/buffer.h"
#include "db/catalog/version.h"
#include "db/inspect/cardinality.h"
#include "index/label_pool.h"
#include "storage/deletions.h"
#include "storage/index_scan.h"

namespace millrace::db {

// Adds up the series of several scans by label, and counts one that is in many of them once.
class CardinalityTally final : public storage::IndexVisitor {
 public:
  CardinalityTally(TimeRange period, TimeRange previous, const storage::ReadContext& context);

  // Sets the deletes that apply to the series of the next scans.
  void SetDeletions(DeletePredicates deletions);
  // Until ClearPaused(), the series does not count in `period`, which is one of the two.
  absl::Status MarkPaused(LabelsView labels, TimeRange period);
  void ClearPaused() { paused_.clear(); }

  absl::StatusOr<uint32_t> NumberLabel(const LabelView& label) override;
  absl::Status Visit(std::span<const storage::IndexedSeries> series) override;

  const CardinalityCounts& total() const { return total_; }
  const index::LabelPool& labels() const { return labels_; }
  const CardinalityCounts& counts(index::LabelId label) const { return counts_[label]; }

 private:
  // Consecutive series that have the same label at one position, and the totals when the run began.
  struct Run {
    index::LabelId label = index::kNoSymbol;
    CardinalityCounts began;
  };

  uint64_t KeyOf(std::span<const uint32_t> labels) const;
  // Returns those of `periods` in which the series had not been seen.
  uint64_t MarkSeen(uint64_t key, uint64_t periods);
  absl::Status ReserveSeen(size_t more);
  void FindDeleted(const storage::IndexedSeries& series);
  TimeRange Surviving(TimeRange range) const;
  void ContinueRuns(std::span<const uint32_t> labels, const CardinalityCounts& sum);

  const TimeRange period_;
  const TimeRange previous_;
  const uint64_t seed_;
  DeletePredicates deletions_;
  storage::DeletionIndex deletion_index_ = storage::IndexOfDeletions(deletions_);

  MemoryReservation label_reservation_;
  index::LabelPool labels_;
  ReservedArray<CardinalityCounts> counts_;  // By label.
  CardinalityCounts total_;

  // An open-addressed set of keys, each with a bit for either period.
  MemoryReservation seen_reservation_;
  Buffer<uint64_t> seen_;
  size_t seen_count_ = 0;

  MemoryReservation paused_reservation_;
  absl::flat_hash_map<uint64_t, uint64_t> paused_;  // By key, a bit for either period.

  std::vector<uint64_t> keys_;
  std::vector<Run> runs_;
  std::vector<LabelView> views_;
  std::vector<TimeRange> deleted_;  // Of the current series.
};

}  // namespace millrace::db
