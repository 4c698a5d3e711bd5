#pragma once

// Each tenant's limits, and what it has used since the start.

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/memory_budget.h"
#include "base/metrics.h"
#include "base/mutex.h"
#include "tenancy/rate_limit.h"
#include "tenancy/tenant_limits.h"

namespace millrace::tenancy {

// Thread-safe.
class Account {
 public:
  struct Usage {
    std::atomic<uint64_t> series = 0;
    std::atomic<uint64_t> stored_bytes = 0;
    std::atomic<uint64_t> samples = 0;
    std::atomic<uint64_t> refused_samples = 0;  // Or series, of requests whose rest was stored.
    std::atomic<uint64_t> limited_writes = 0;
    std::atomic<uint64_t> queries = 0;
    std::atomic<uint64_t> query_ns = 0;
    std::atomic<uint64_t> limited_queries = 0;
  };

  // `all_reads` may be null.
  Account(std::string name, MemoryBudget* all_reads);

  const std::string& name() const { return name_; }
  TenantLimits limits() const;
  void SetLimits(const TenantLimits& limits);
  // For all of the tenant's reads together. It leaves a part of `all_reads` to the others.
  MemoryBudget& read_memory() { return read_memory_; }

  // Each returns Unavailable over the limit.
  absl::Status AdmitSamples(uint64_t count);
  absl::Status AdmitQuery();
  // For admitted samples that were not stored, and will be sent again.
  void GiveBackSamples(uint64_t count) { samples_.GiveBack(count); }

  Usage usage;

 private:
  const std::string name_;
  RateLimit samples_;
  RateLimit queries_;
  std::atomic<uint64_t> concurrent_queries_ = 0;
  MemoryBudget read_memory_;
};

// The accounts of all tenants, which it also lists at /metrics. An account lives as long as this
// object. Thread-safe.
class Accounts {
 public:
  // Further tenants without limits of their own share one account.
  static constexpr size_t kMaxAccounts = 10'000;
  static constexpr std::string_view kSharedAccount = "<others>";

  // Either may be null.
  Accounts(MetricRegistry* registry, MemoryBudget* all_reads)
      : registry_(registry), all_reads_(all_reads) {}

  // Opens the account at its first use.
  Account& Of(std::string_view tenant);
  // By name.
  std::vector<Account*> List();
  void SetRules(TenantRules rules);

 private:
  Account& FindOrOpen(std::string_view tenant);
  void ListMetrics();

  MetricRegistry* const registry_;
  MemoryBudget* const all_reads_;
  Mutex mutex_;
  TenantRules rules_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Account, std::less<>> accounts_ ABSL_GUARDED_BY(mutex_);
  std::once_flag has_listed_;  // A store without tenants has none of their metrics.
  std::deque<MetricListing> listings_;
};

}  // namespace millrace::tenancy
