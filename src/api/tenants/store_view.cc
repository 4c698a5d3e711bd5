#include "api/tenants/store_view.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_join.h>

#include "base/text.h"
#include "db/inspect/cardinality.h"
#include "storage/lookup.h"

namespace millrace::api {
namespace {

void KeepLargestCounts(std::vector<head::NamedCount>& counts, size_t limit) {
  std::ranges::stable_sort(counts, std::greater(), &head::NamedCount::count);
  counts.resize(std::min(counts.size(), limit));
}

absl::StatusOr<head::HeadCardinality> MeasureSeriesIn(const storage::Queryable& source,
                                                      TimeRange range, size_t limit,
                                                      const storage::ReadContext& context) {
  constexpr size_t kBytesPerLabel = 192;
  head::HeadCardinality result = {.range = range};
  std::map<std::string, std::map<std::string, uint64_t, std::less<>>> series_by_label;
  MemoryReservation reservation(context.memory);
  const auto count = [&](LabelsView labels) {
    ++result.series;
    for (const auto& [name, value] : labels) {
      if (series_by_label[std::string(name)][std::string(value)]++ == 0)
        MR_TRY(reservation.Grow(kBytesPerLabel + 2 * (name.size() + value.size())));
    }
    return absl::OkStatus();
  };
  const Selector every_series;
  MR_TRY(storage::ListSeries(source, {&every_series, 1}, range, SIZE_MAX, context, count).status());
  for (const auto& [name, values] : series_by_label) {
    uint64_t bytes = 0;
    for (const auto& [value, series] : values) {
      bytes += series * (name.size() + value.size());
      result.series_by_label.push_back({Cat(name, "=", value), series});
      if (name == kMetricNameLabel) result.series_by_metric.push_back({value, series});
    }
    result.labels += values.size();
    result.values_by_name.push_back({name, values.size()});
    result.bytes_by_name.push_back({name, bytes});
  }
  for (auto* counts : {&result.series_by_metric, &result.values_by_name, &result.bytes_by_name,
                       &result.series_by_label})
    KeepLargestCounts(*counts, limit);
  return result;
}

}  // namespace

StoreView::StoreView(db::Db& db, const storage::Queryable& source, tenancy::Accounts& accounts,
                     tenancy::Scope scope)
    : db_(db),
      source_(source),
      accounts_(accounts),
      scope_(std::make_shared<tenancy::Scope>(std::move(scope))),
      requester_{.lane = absl::StrJoin(scope_->tenants(), "|")} {
  for (const std::string& tenant : scope_->tenants())
    requester_.accounts.push_back(&accounts.Of(tenant));
}

QueryLimits StoreView::Limit(QueryLimits limits) const {
  if (requester_.accounts.empty()) return limits;
  limits.shared_memory = &requester_.accounts.front()->read_memory();
  limits.max_memory_bytes = std::min(limits.max_memory_bytes, limits.shared_memory->limit());
  return limits;
}

std::vector<tenancy::Account*> StoreView::VisibleAccounts() const {
  std::vector<tenancy::Account*> visible =
      scope_->is_whole_store() ? accounts_.List() : requester_.accounts;
  std::erase_if(visible, [&](const auto* account) { return !scope_->HasAllOf(account->name()); });
  return visible;
}

absl::Status StoreView::Delete(std::span<const Selector> selectors, TimeRange range) const {
  MR_CHECK(!selectors.empty());
  MR_ASSIGN(std::vector<Selector> narrowed, scope_->Narrow(selectors));
  return db_.Delete(std::move(narrowed), range);
}

absl::StatusOr<db::CardinalityStats> StoreView::CountSeries(
    db::CardinalityRequest request, const storage::ReadContext& context) const {
  MR_ASSIGN(request.any_of, scope_->Narrow(request.any_of));
  return db_.CountSeries(request, context);
}

absl::StatusOr<head::HeadCardinality> StoreView::MeasureHead(
    size_t limit, Timestamp now, const storage::ReadContext& context) const {
  if (scope_->is_whole_store()) return db_.MeasureHead(limit);
  return MeasureSeriesIn(*Pin(), {now - 2 * kHourMs, now}, limit, context);
}

}  // namespace millrace::api
