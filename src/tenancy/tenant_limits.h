#pragma once

// The key `limits.per_tenant` of --config.file. Its limit on series is one of the database's own.

#include <cstdint>
#include <map>
#include <string>

namespace millrace::tenancy {

// 0 means no limit.
struct TenantLimits {
  uint64_t samples_per_second = 0;
  uint64_t queries_per_second = 0;
  uint64_t concurrent_queries = 0;

  bool operator==(const TenantLimits&) const = default;
};

struct TenantRules {
  TenantLimits defaults;
  std::map<std::string, TenantLimits> exceptions;  // By tenant.
};

}  // namespace millrace::tenancy
