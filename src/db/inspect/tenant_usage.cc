#include "db/inspect/tenant_usage.h"

#include <chrono>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "model/tenant_label.h"
#include "storage/index_scan.h"
#include "storage/lookup.h"

namespace millrace::db {
namespace {

// Numbers the tenants from 1, and gives every other label 0.
class TenantBytesVisitor final : public storage::IndexVisitor {
 public:
  absl::StatusOr<uint32_t> NumberLabel(const LabelView& label) override {
    if (label.name != kTenantLabel) return 0;
    sums.emplace_back(label.value, 0);
    return sums.size();
  }
  absl::Status Visit(std::span<const storage::IndexedSeries> series) override {
    for (const storage::IndexedSeries& one : series) {
      for (const uint32_t label : one.labels) {
        if (label != 0) sums[label - 1].second += one.bytes;
      }
    }
    return absl::OkStatus();
  }

  std::vector<std::pair<std::string, double>> sums;
};

}  // namespace

void TenantMeter::UpdateBytes(const Version& version, int64_t now_ms,
                              const storage::ReadContext& context) {
  constexpr std::chrono::milliseconds kTimePerCall(50);
  constexpr int64_t kRetryMs = 10 * kMinuteMs;
  constexpr int64_t kFetchIntervalMs = kMinuteMs;
  const auto stop_at = std::chrono::steady_clock::now() + kTimePerCall;
  const Selector with_tenant = {*Matcher::Create(MatchType::kNotEqual, kTenantLabel, "")};
  std::erase_if(failed_at_ms_,
                [&](const auto& failed) { return now_ms - failed.second > kRetryMs; });
  std::set<std::string_view> in_use;
  bool has_changed = false;
  for (size_t i = version.files.size(); i-- > 0;) {
    const std::string& name = version.manifest.blocks[i].name;
    in_use.insert(name);
    if (by_block_.contains(name) || failed_at_ms_.contains(name) ||
        (has_changed && std::chrono::steady_clock::now() > stop_at))
      continue;
    // The indexes of years come slowly, unless they are cached.
    if (version.files[i]->queryable().IsIndexRemote()) {
      if (std::abs(now_ms - fetched_ms_) < kFetchIntervalMs) continue;
      fetched_ms_ = now_ms;
    }
    TenantBytesVisitor visitor;
    if (version.files[i]->queryable().ScanIndex({{&with_tenant, 1}, {}, context}, visitor).ok()) {
      by_block_[name].insert(visitor.sums.begin(), visitor.sums.end());
    } else {
      failed_at_ms_[name] = now_ms;
    }
    has_changed = true;
  }
  has_changed |= std::erase_if(by_block_, [&](const auto& block) {
                   return !in_use.contains(block.first);
                 }) > 0;
  if (!has_changed) return;
  bytes_.clear();
  for (const auto& [name, of_block] : by_block_) {
    for (const auto& [tenant, bytes] : of_block) bytes_[tenant] += bytes;
  }
}

// A count stands for a scrape interval, so that it does not fall while a new head fills up.
void TenantMeter::UpdateSeries(const head::Head& open, int64_t now_ms) {
  std::erase_if(series_, [now_ms](const auto& tenant) {
    return now_ms - tenant.second.time_ms > storage::kLongestScrapeIntervalMs;
  });
  const index::LabelPool& pool = open.index().labels();
  const index::NameId name = pool.FindName(kTenantLabel);
  if (name == index::kNoSymbol) return;
  for (index::LabelId label = pool.newest_label(name); label != index::kNoSymbol;
       label = pool.older_label(label)) {
    RecentSeries& recent = series_[std::string(pool.value_of(label))];
    if (const uint64_t count = pool.series_count(label); count >= recent.count)
      recent = {count, now_ms};
  }
}

UsageByTenant TenantMeter::Measure(const Version& version, const ActiveSeries* active,
                                   int64_t now_ms, const storage::ReadContext& context) {
  const MutexLock lock(mutex_);
  UpdateBytes(version, now_ms, context);
  UpdateSeries(*version.heads.back().head, now_ms);
  UsageByTenant usage;
  for (const auto& [tenant, bytes] : bytes_) usage[tenant].block_bytes = std::llround(bytes);
  for (const auto& [tenant, recent] : series_) usage[tenant].series = recent.count;
  if (active == nullptr) return usage;
  for (auto& [tenant, own] : usage)
    own.series = active->CountWith({kTenantLabel, tenant}).value_or(own.series);
  return usage;
}

}  // namespace millrace::db
