#include "tenancy/scoped_source.h"

#include <algorithm>

#include "storage/lookup.h"
#include "storage/merge.h"
#include "tenancy/stored_family.h"

namespace millrace::tenancy {

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> ScopedSource::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context) const {
  if (scope_.is_whole_store()) return pinned_->Select(selector, range, context);
  return SelectFirst(selector, range, {}, context);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> ScopedSource::SelectFirst(
    std::span<const Matcher> selector, TimeRange range, const storage::SeriesLimit& limit,
    const storage::ReadContext& context) const {
  if (scope_.is_whole_store()) return pinned_->SelectFirst(selector, range, limit, context);
  std::vector<storage::MergeInput> inputs;
  for (const Selector& own : scope_.any_of()) {
    MR_ASSIGN(std::unique_ptr<storage::SeriesSet> series,
              pinned_->SelectFirst(Both(selector, own), range, limit, context));
    if (scope_.any_of().size() == 1) return series;
    inputs.push_back({.series = std::move(series), .range = range});
  }
  return storage::Merge(std::move(inputs), storage::ResetHints::kAsStored, context);
}

absl::StatusOr<std::vector<std::string>> ScopedSource::LookUpLabels(
    const storage::LabelLookup& lookup, const storage::ReadContext& context) const {
  if (scope_.is_whole_store()) return pinned_->LookUpLabels(lookup, context);
  const Selector asked(lookup.selector.begin(), lookup.selector.end());
  MR_ASSIGN(const std::vector<Selector> narrowed, scope_.Narrow({&asked, 1}));
  return storage::LookUpUnion(*pinned_, narrowed, lookup, context);
}

absl::StatusOr<std::vector<MetricMetadata>> ScopedSource::ReadMetadata(
    const storage::ReadContext& context) const {
  std::vector<std::string> metrics;
  if (scope_.has_filters()) {
    MR_ASSIGN(metrics, LookUpLabels({.values_of = kMetricNameLabel}, context));
  }
  MR_ASSIGN(std::vector<MetricMetadata> all, pinned_->ReadMetadata(context));
  std::erase_if(all, [&](const MetricMetadata& entry) {
    const auto [tenant, family] = StoredFamily::Parse(entry.family);
    return !scope_.MayHaveSomeOf(tenant) ||
           (scope_.has_filters() && !HasMetricOfFamily(metrics, family));
  });
  for (MetricMetadata& entry : all)
    entry.family.erase(0, entry.family.size() - StoredFamily::Parse(entry.family).family.size());
  if (!std::ranges::is_sorted(all)) std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

}  // namespace millrace::tenancy
