#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "block/block_reader.h"
#include "block/series_bitmap.h"
#include "storage/deletions.h"

namespace millrace::block {

// Tells which series of a block a label lookup still counts after some deletes.
//
// It resolves the deletes through the index into two bitmaps, which stay in the block cache: the
// series that are gone, and those that may have lost only some samples. Only the second kind are
// ever looked at one by one, and their samples are read only if their time range does not decide.
class DeletedSeries {
 public:
  // `range` is the lookup's. The arguments must outlive it.
  DeletedSeries(const BlockReader& block, std::span<const storage::LookupDeletion> deletions,
                TimeRange range, const storage::ReadContext& context)
      : block_(block),
        deletions_(deletions),
        range_(range),
        context_(context),
        reservation_(context.memory) {}

  // Must come before the calls below. Only the first call does anything.
  absl::Status Load();

  const SeriesBitmap& gone() const { return *gone_; }
  // Stands for gone() in the keys of the cache.
  uint64_t gone_key() const { return gone_key_; }
  bool IsInDoubt(uint32_t series) const { return in_doubt_->Contains(series); }

  // For a series that is in doubt and overlaps the range. `entry` is its own.
  absl::StatusOr<bool> Survives(uint32_t series, const SeriesPage::Series& entry);

 private:
  // The series that a delete applies to, and that lie wholly inside `within`.
  struct Term {
    const storage::DeletePredicate* deletion;
    TimeRange within;
    uint64_t key;  // Stands for this term and all before it.
  };

  static void AddTerm(const storage::LookupDeletion& deletion, TimeRange within,
                      std::vector<Term>& terms);
  absl::StatusOr<std::shared_ptr<const SeriesBitmap>> Unite(std::span<const Term> terms);
  absl::StatusOr<SeriesBitmap> Resolve(const Term& term);

  const BlockReader& block_;
  const std::span<const storage::LookupDeletion> deletions_;
  const TimeRange range_;
  const storage::ReadContext& context_;
  MemoryReservation reservation_;

  std::shared_ptr<const SeriesBitmap> gone_;
  uint64_t gone_key_ = 0;
  std::shared_ptr<const SeriesBitmap> in_doubt_;   // May also have series that are gone.
  TimeRange partly_deleted_ = TimeRange::Empty();  // Covers the deletes behind `in_doubt_`.

  std::optional<storage::DeletionIndex> index_;
  uint32_t current_ = 0;  // The one series of `iter_`.
  std::unique_ptr<storage::SeriesIterator> iter_;
};

}  // namespace millrace::block
