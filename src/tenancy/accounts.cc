#include "tenancy/accounts.h"

#include <array>

#include <absl/strings/str_format.h>

#include "base/exposition_text.h"
#include "base/text.h"
#include "http/auth/tenants.h"
#include "storage/write_stats.h"

namespace millrace::tenancy {
namespace {

struct UsageMetric {
  const char* name;
  const char* help;
  std::atomic<uint64_t> Account::Usage::*field;
  bool is_nanoseconds = false;
};

constexpr auto kUsageMetrics = std::to_array<UsageMetric>({
    {"millrace_tenant_active_series",
     "A tenant's series that count toward its limit; without one, those written since the last "
     "flush.",
     &Account::Usage::series},
    {"millrace_tenant_block_bytes", "A tenant's share of the size of the blocks.",
     &Account::Usage::stored_bytes},
    {"millrace_tenant_written_samples_total", "A tenant's samples that were stored.",
     &Account::Usage::samples},
    {"millrace_tenant_write_refusals_total",
     "A tenant's samples or series that were refused, of requests whose rest was stored.",
     &Account::Usage::refused_samples},
    {"millrace_tenant_limited_writes_total",
     "A tenant's writes that got 503 for its rate of samples, or its burst of series.",
     &Account::Usage::limited_writes},
    {"millrace_tenant_queries_total", "A tenant's queries, lookups, remote reads and exports.",
     &Account::Usage::queries},
    {"millrace_tenant_query_seconds_total", "How long those ran, without the wait for a turn.",
     &Account::Usage::query_ns, true},
    {"millrace_tenant_limited_queries_total",
     "A tenant's queries that got 503 for its rate, or its part of the queue.",
     &Account::Usage::limited_queries},
});

const TenantLimits& LimitsUnder(const TenantRules& rules, const std::string& tenant) {
  const auto own = rules.exceptions.find(tenant);
  return own == rules.exceptions.end() ? rules.defaults : own->second;
}

std::string OverRate(std::string_view tenant, const RateLimit& limit, std::string_view what) {
  return Cat("the tenant ", Quote(tenant), " is over its limit of ", limit.per_second(), " ", what,
             " a second (limits.per_tenant in --config.file)");
}

}  // namespace

Account::Account(std::string name, MemoryBudget* all_reads)
    : name_(std::move(name)),
      read_memory_(all_reads != nullptr ? all_reads->limit() / 4 * 3 : SIZE_MAX,
                   "the part of --memory.limit for one tenant's reads", all_reads) {}

TenantLimits Account::limits() const {
  return {samples_.per_second(), queries_.per_second(), concurrent_queries_};
}

void Account::SetLimits(const TenantLimits& limits) {
  samples_.set_per_second(limits.samples_per_second);
  queries_.set_per_second(limits.queries_per_second);
  concurrent_queries_ = limits.concurrent_queries;
}

absl::Status Account::AdmitSamples(uint64_t count) {
  if (samples_.TryTake(count, std::chrono::steady_clock::now())) return absl::OkStatus();
  return storage::TenantMustWait(OverRate(name_, samples_, "samples"));
}

absl::Status Account::AdmitQuery() {
  if (queries_.TryTake(1, std::chrono::steady_clock::now())) return absl::OkStatus();
  return absl::UnavailableError(OverRate(name_, queries_, "queries"));
}

Account& Accounts::Of(std::string_view tenant) {
  // Not under the lock, which a scrape takes while it holds the registry's.
  std::call_once(has_listed_, &Accounts::ListMetrics, this);
  return FindOrOpen(tenant);
}

Account& Accounts::FindOrOpen(std::string_view tenant) {
  const MutexLock lock(mutex_);
  if (const auto found = accounts_.find(tenant); found != accounts_.end()) return found->second;
  // A name from gRPC or from a stored label may be any text.
  const bool is_name = tenant.size() <= http::kMaxTenantBytes && IsValidUtf8(tenant);
  const bool has_own = is_name && (accounts_.size() < kMaxAccounts ||
                                   rules_.exceptions.contains(std::string(tenant)));
  const std::string name(has_own ? tenant : kSharedAccount);
  Account& account = accounts_.try_emplace(name, name, all_reads_).first->second;
  account.SetLimits(LimitsUnder(rules_, name));
  return account;
}

std::vector<Account*> Accounts::List() {
  const MutexLock lock(mutex_);
  std::vector<Account*> all;
  all.reserve(accounts_.size());
  for (auto& [name, account] : accounts_) all.push_back(&account);
  return all;
}

void Accounts::SetRules(TenantRules rules) {
  const MutexLock lock(mutex_);
  rules_ = std::move(rules);
  for (auto& [name, account] : accounts_) account.SetLimits(LimitsUnder(rules_, name));
}

void Accounts::ListMetrics() {
  for (const UsageMetric& metric : kUsageMetrics) {
    const auto write = [this, &metric](std::string_view family, std::string_view,
                                       std::string& page) {
      for (const Account* account : List()) {
        const uint64_t value = account->usage.*metric.field;
        page +=
            Cat(family, "{tenant=", ExpositionQuote(account->name()), "} ",
                metric.is_nanoseconds ? absl::StrFormat("%.6f", static_cast<double>(value) / 1e9)
                                      : Cat(value),
                "\n");
      }
    };
    const bool is_counter = std::string_view(metric.name).ends_with("_total");
    listings_.emplace_back(registry_, MetricName{metric.name, metric.help},
                           is_counter ? "counter" : "gauge", write);
  }
}

}  // namespace millrace::tenancy
