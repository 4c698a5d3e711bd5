#include "storage/transfer/export.h"

#include "storage/merge.h"

namespace millrace::storage {

absl::StatusOr<std::unique_ptr<SeriesSet>> SelectAny(const Queryable& source,
                                                     std::span<const Selector> selectors,
                                                     TimeRange range, const ReadContext& context,
                                                     size_t count) {
  if (selectors.size() == 1) return source.SelectFirst(selectors.front(), range, {count}, context);
  std::vector<MergeInput> inputs;
  for (const Selector& selector : selectors) {
    MR_ASSIGN(std::unique_ptr<SeriesSet> series,
              source.SelectFirst(selector, range, {count}, context));
    inputs.push_back({.series = std::move(series), .range = range});
  }
  return Merge(std::move(inputs), ResetHints::kAsStored, context);
}

}  // namespace millrace::storage
