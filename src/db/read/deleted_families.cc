#include "db/read/deleted_families.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/tenant_label.h"
#include "storage/lookup.h"
#include "tenancy/stored_family.h"

namespace millrace::db {
namespace {

// Whether the delete takes every series that the family could have.
bool TakesWholeFamily(const storage::DeletePredicate& deletion, tenancy::StoredFamily stored) {
  if (deletion.range != TimeRange()) return false;
  const auto takes_all = [&](const Matcher& matcher) {
    if (matcher.name() == kTenantLabel) return matcher.Matches(stored.tenant);
    return matcher.name() == kMetricNameLabel && matcher.Matches(stored.family);
  };
  return std::ranges::any_of(deletion.any_of, [&](const Selector& selector) {
    return std::ranges::all_of(selector, takes_all);
  });
}

bool MayMatchFamily(const Selector& selector, tenancy::StoredFamily stored) {
  return std::ranges::any_of(tenancy::kFamilySuffixes, [&](const char* suffix) {
    return std::ranges::all_of(selector, [&](const Matcher& matcher) {
      if (matcher.name() == kMetricNameLabel) return matcher.Matches(Cat(stored.family, suffix));
      return matcher.name() != kTenantLabel || stored.tenant.empty() ||
             matcher.Matches(stored.tenant);
    });
  });
}

// Metadata that came without a tenant may describe any series.
absl::StatusOr<std::vector<std::string>> MetricsOfTenant(const ReadView& view,
                                                         std::string_view tenant,
                                                         std::vector<Selector> any_of,
                                                         TimeRange range,
                                                         const storage::ReadContext& context = {}) {
  if (!tenant.empty()) {
    MR_ASSIGN(const Matcher own, Matcher::Create(MatchType::kEqual, kTenantLabel, tenant));
    for (Selector& selector : any_of) selector.push_back(own);
  }
  return storage::LookUpUnion(view, any_of, {.values_of = kMetricNameLabel, .range = range},
                              context);
}

}  // namespace

absl::StatusOr<std::vector<std::string>> FindDeletedFamilies(
    const ReadView& before, const storage::DeletePredicate& deletion) {
  std::vector<std::string> deleted;
  MR_ASSIGN(const std::vector<MetricMetadata> metadata, before.ReadMetadata({}));
  if (metadata.empty()) return deleted;
  std::map<std::string_view, std::set<std::string_view>> by_tenant;
  for (const MetricMetadata& entry : metadata)
    by_tenant[tenancy::StoredFamily::Parse(entry.family).tenant].insert(entry.family);
  MR_ASSIGN(const std::vector<std::string> touched_tenants,
            storage::LookUpUnion(before, deletion.any_of,
                                 {.values_of = kTenantLabel, .range = deletion.range}, {}));

  const ReadView after = before.After(deletion);
  for (auto& [tenant, families] : by_tenant) {
    std::vector<std::string> touched;
    if (tenant.empty() || std::ranges::binary_search(touched_tenants, tenant)) {
      MR_ASSIGN(touched, MetricsOfTenant(before, tenant, deletion.any_of, deletion.range));
    }
    std::erase_if(families, [&](std::string_view name) {
      const auto stored = tenancy::StoredFamily::Parse(name);
      return !tenancy::HasMetricOfFamily(touched, stored.family) &&
             !TakesWholeFamily(deletion, stored);
    });
    if (families.empty()) continue;
    MR_ASSIGN(const std::vector<std::string> left,
              MetricsOfTenant(after, tenant, {Selector()}, {}));
    for (const std::string_view name : families) {
      if (!tenancy::HasMetricOfFamily(left, tenancy::StoredFamily::Parse(name).family))
        deleted.emplace_back(name);
    }
  }
  std::ranges::sort(deleted);
  return deleted;
}

absl::StatusOr<std::vector<std::string>> FindEmptyFamilies(const ReadView& view,
                                                           std::span<const Selector> selectors,
                                                           const storage::ReadContext& context) {
  MR_ASSIGN(const std::vector<MetricMetadata> metadata, view.ReadMetadata(context));
  std::map<std::string_view, std::set<std::string_view>> by_tenant;
  for (const MetricMetadata& entry : metadata) {
    const auto stored = tenancy::StoredFamily::Parse(entry.family);
    const auto may_match = [&](const Selector& one) { return MayMatchFamily(one, stored); };
    if (std::ranges::any_of(selectors, may_match)) by_tenant[stored.tenant].insert(entry.family);
  }
  std::vector<std::string> empty;
  for (const auto& [tenant, families] : by_tenant) {
    MR_ASSIGN(const std::vector<std::string> left,
              MetricsOfTenant(view, tenant, {Selector()}, {}, context));
    for (const std::string_view name : families) {
      if (!tenancy::HasMetricOfFamily(left, tenancy::StoredFamily::Parse(name).family))
        empty.emplace_back(name);
    }
  }
  std::ranges::sort(empty);
  return empty;
}

}  // namespace millrace::db
