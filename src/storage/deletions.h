#pragma once

// Applies deletes to series. A store may have hundreds, so none of this tests each against each.

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "storage/merge.h"

namespace millrace::storage {

// Finds the deletes that apply to a series. Each selector is filed under a prefix that one label's
// value must have, so a series is tested only against the selectors filed under its own labels, and
// those that need no label. Thread-safe.
class DeletionIndex {
 public:
  // The predicates must outlive it.
  explicit DeletionIndex(std::span<const DeletePredicate* const> deletions);

  // Covers the ranges of all deletes.
  TimeRange bounds() const { return bounds_; }

  // Replaces `out` with the ranges that are deleted from the series, sorted by their starts.
  // Returns the number of selectors that it tested.
  size_t FindRanges(LabelsView labels, std::vector<TimeRange>& out) const;

 private:
  struct Entry {
    const DeletePredicate* deletion;
    const Selector* selector;  // One of its `any_of`.
  };
  struct Prefixes {
    std::vector<size_t> lengths;  // Sorted and distinct.
    absl::flat_hash_map<std::string_view, std::vector<Entry>> entries;
  };

  absl::flat_hash_map<std::string_view, Prefixes> by_name_;
  std::vector<Entry> unfiled_;
  TimeRange bounds_ = TimeRange::Empty();
};

// The parts of `range` that are outside `deleted`, in order. `deleted` is sorted by its starts.
std::vector<TimeRange> UndeletedParts(TimeRange range, std::span<const TimeRange> deleted);

// A delete, as a label lookup in one head or block takes it.
struct LookupDeletion {
  const DeletePredicate* predicate;
  // Stands for its selectors, in the keys of a cache.
  uint64_t series_key;
  // A part of its range that stays the same from one lookup to the next. It is less than the whole
  // for a retention cutoff, which moves with the clock.
  TimeRange settled;

  static LookupDeletion Of(const DeletePredicate& deletion, TimeRange settled_part);
};

DeletionIndex IndexOfDeletions(std::span<const LookupDeletion> deletions);
DeletionIndex IndexOfDeletions(std::span<const std::shared_ptr<const DeletePredicate>> deletions);

// Whether a label lookup over `range` counts the iterator's series, which lies inside `held` and
// overlaps `range`. One that no delete touches counts. Any other must pass IsPresentIn() with the
// samples that it has left. Its set was selected WithMargin(range).
absl::StatusOr<bool> SurvivesDeletions(const DeletionIndex& deletions, TimeRange range,
                                       TimeRange held, SeriesIterator& iter);

}  // namespace millrace::storage
