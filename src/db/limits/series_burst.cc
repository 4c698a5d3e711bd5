#include "db/limits/series_burst.h"

#include <algorithm>
#include <array>

#include "model/tenant_label.h"

namespace millrace::db {
namespace {

bool HasMostOfTheSeries(std::string_view tenant, std::span<const HeadEntry> heads) {
  uint64_t own = 0;
  uint64_t all = 0;
  for (const HeadEntry& entry : heads) {
    const index::LabelPool& pool = entry.head->index().labels();
    const index::NameId name = pool.FindName(kTenantLabel);
    const index::LabelId label = name == index::kNoSymbol ? name : pool.Find(name, tenant);
    all += entry.head->index().size();
    if (label != index::kNoSymbol) own += pool.series_count(label);
  }
  return 2 * own > all && own < all;
}

bool IsMostlyNew(const storage::WriteBatch& batch, const head::Head& open) {
  constexpr size_t kMaxProbes = 32;
  const size_t probes = std::min(batch.keys.size(), kMaxProbes);
  std::array<Fingerprint, kMaxProbes> keys = {};
  std::array<SeriesId, kMaxProbes> ids = {};
  for (size_t i = 0; i < probes; ++i) keys[i] = batch.keys[i * batch.keys.size() / probes];
  return 2 * open.FindSeries({keys.data(), probes}, {ids.data(), probes}, head::Head::kNoEpoch) >
         probes;
}

}  // namespace

std::string FindBurstingTenant(const storage::WriteBatch& batch, std::span<const HeadEntry> heads) {
  std::vector<LabelView> labels;
  if (batch.keys.empty() || !batch.labels->ReadLabels(0, labels).ok()) return "";
  const std::string_view tenant = LabelValue(labels, kTenantLabel);
  const bool bursts = !tenant.empty() && HasMostOfTheSeries(tenant, heads) &&
                      IsMostlyNew(batch, *heads.back().head);
  return bursts ? std::string(tenant) : "";
}

}  // namespace millrace::db
