#pragma once

#include <vector>

#include "base/buffer.h"
#include "db/inspect/cardinality.h"
#include "db/catalog/version.h"
#include "index/label_pool.h"
#include "storage/index_scan.h"

namespace millrace {

// Adds up the series of several scans by label, and counts one that is in many of them once.
class CensusTally final : public IndexVisitor {
 public:
  CensusTally(TimeRange period, TimeRange previous, const ReadContext& context);

  // What the series of the next scans have lost.
  void SetDeletions(Deletions deletions) { deletions_ = std::move(deletions); }

  absl::StatusOr<uint32_t> NumberLabel(const LabelView& label) override;
  absl::Status Visit(std::span<const IndexedSeries> series) override;

  const CensusCounts& total() const { return total_; }
  const LabelPool& labels() const { return labels_; }
  const CensusCounts& counts(LabelId label) const { return counts_[label]; }

 private:
  // The labels that the last series had in one place, and the total when that run began.
  struct Run {
    LabelId label = kNoSymbol;
    CensusCounts began;
  };

  uint64_t KeyOf(std::span<const uint32_t> labels) const;
  // Returns those of `periods` in which the series had not been seen.
  uint64_t MarkSeen(uint64_t key, uint64_t periods);
  absl::Status ReserveSeen(size_t more);
  TimeRange Surviving(const IndexedSeries& series, TimeRange period);
  void ContinueRuns(std::span<const uint32_t> labels, const CensusCounts& sum);

  const TimeRange period_;
  const TimeRange previous_;
  const uint64_t seed_;
  Deletions deletions_;

  MemoryLease label_lease_;
  LabelPool labels_;
  ReservedArray<CensusCounts> counts_;  // By label.
  CensusCounts total_;

  // An open-addressed set of keys, each with a bit for either period.
  MemoryLease seen_lease_;
  Buffer<uint64_t> seen_;
  size_t seen_count_ = 0;

  std::vector<uint64_t> keys_;
  std::vector<Run> runs_;
  std::vector<LabelView> views_;
};

}  // namespace millrace
