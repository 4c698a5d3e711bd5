#pragma once

// What lookups of series and labels share.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "storage/read.h"

namespace millrace::storage {

// The longest time that may pass between two scrapes of a live series. WithMargin() widens a range
// by it at both ends.
inline constexpr int64_t kLongestScrapeIntervalMs = 5 * kMinuteMs;
constexpr TimeRange WithMargin(TimeRange range) {
  if (range.empty()) return range;
  return {SaturatingAdd(range.min, -kLongestScrapeIntervalMs),
          SaturatingAdd(range.max, kLongestScrapeIntervalMs)};
}

// Whether the iterator's series has a sample inside `range`, or one on each side of it. Its set was
// selected WithMargin(range), so that a range shorter than a scrape interval still finds it.
absl::StatusOr<bool> IsPresentIn(TimeRange range, SeriesIterator& iter);
// The same, for only its samples inside `parts`, which are in order.
absl::StatusOr<bool> IsPresentIn(TimeRange range, std::span<const TimeRange> parts,
                                 SeriesIterator& iter);

// Calls visit(labels) for the first `limit` series that match any selector and are present in
// `range`, in label order. Returns whether there are more. Selects few more than it needs.
absl::StatusOr<bool> ListSeries(const Queryable& source, std::span<const Selector> selectors,
                                TimeRange range, size_t limit, const ReadContext& context,
                                absl::FunctionRef<absl::Status(LabelsView)> visit);

// Answers from a set that was selected WithMargin(lookup.range). Reads the samples only of a
// series that would add to the answer. `relabel`, if set, gives the labels to use in place of a
// series' own; no labels leave the series out.
absl::StatusOr<std::vector<std::string>> LookUpInList(
    const SeriesSet& list, const LabelLookup& lookup, const ReadContext& context,
    const std::function<LabelsView(LabelsView)>& relabel = nullptr);

// Returns sorted copies of the first `limit` of `texts`, which must be distinct.
absl::StatusOr<std::vector<std::string>> FirstInOrder(std::vector<std::string_view> texts,
                                                      size_t limit, const ReadContext& context);

// The memory that these take.
size_t TextsBytes(std::span<const std::string> texts);
size_t MetadataBytes(std::span<const MetricMetadata> metadata);

// Adds `more` to `texts`, and keeps the first `limit`. Both are sorted and distinct. `reservation`
// covers the work, and then `texts`.
absl::Status UniteTexts(std::vector<std::string>& texts, std::vector<std::string> more,
                        size_t limit, MemoryReservation& reservation);

// The lookup with each of `selectors` in turn, united. With none, it is of every series.
absl::StatusOr<std::vector<std::string>> LookUpUnion(const Queryable& source,
                                                     std::span<const Selector> selectors,
                                                     LabelLookup lookup,
                                                     const ReadContext& context);

}  // namespace millrace::storage
