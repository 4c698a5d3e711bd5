#pragma once

// Which tenants a request acts for.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "http/net/message.h"

namespace millrace::http {

inline constexpr size_t kMaxTenantBytes = 150;

// Sorted and distinct. Empty stands for the whole store.
using TenantNames = std::vector<std::string>;

// Mimir's rules for a name. The error does not quote it.
absl::Status CheckTenantName(std::string_view name);

// Sorts `names`, and removes repeats.
TenantNames SortedTenants(std::vector<std::string> names);

// The tenants that X-Scope-OrgID and THANOS-TENANT name, as in a|b. Returns InvalidArgument if a
// header is empty or two differ: either would be a proxy's mistake, and must not widen a request.
absl::StatusOr<TenantNames> NamedTenants(std::span<const HeaderView> headers);

// What both of two credentials allow. Empty if they have no tenant in common.
std::optional<TenantNames> CommonTenants(const TenantNames& a, const TenantNames& b);

}  // namespace millrace::http
