#include "http/auth/tenants.h"

#include <algorithm>
#include <iterator>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/text.h"
#include "base/text_scan.h"

namespace millrace::http {
namespace {

absl::StatusOr<TenantNames> ParseTenantHeader(std::string_view value) {
  constexpr size_t kMaxNames = 1000;
  std::vector<std::string> names = absl::StrSplit(ToAbsl(value), '|');
  if (names.size() > kMaxNames)
    return absl::InvalidArgumentError(Cat("a request names at most ", kMaxNames, " tenants"));
  for (const std::string& name : names) MR_TRY(CheckTenantName(name));
  return SortedTenants(std::move(names));
}

}  // namespace

absl::Status CheckTenantName(std::string_view name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("!-_.*'()").find(c) != std::string_view::npos;
  };
  if (name.empty()) return absl::InvalidArgumentError("a tenant's name is empty");
  if (name.size() <= kMaxTenantBytes && std::ranges::all_of(name, is_allowed) && name != "." &&
      name != "..") {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(Cat("a tenant's name has at most ", kMaxTenantBytes,
                                        " ASCII letters, digits and !-_.*'(), and is not . or .."));
}

TenantNames SortedTenants(std::vector<std::string> names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

absl::StatusOr<TenantNames> NamedTenants(std::span<const HeaderView> headers) {
  TenantNames named;
  for (const auto& [name, value] : headers) {
    if (!EqualsIgnoreCase(name, "X-Scope-OrgID") && !EqualsIgnoreCase(name, "THANOS-TENANT"))
      continue;
    absl::StatusOr<TenantNames> here = ParseTenantHeader(value);
    if (!here.ok()) return Annotate(here.status(), Cat(name, " is ", Quote(value.substr(0, 200))));
    if (!named.empty() && named != *here) {
      return absl::InvalidArgumentError(
          "the request's X-Scope-OrgID and THANOS-TENANT headers name different tenants");
    }
    named = *std::move(here);
  }
  return named;
}

std::optional<TenantNames> CommonTenants(const TenantNames& a, const TenantNames& b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  TenantNames common;
  std::ranges::set_intersection(a, b, std::back_inserter(common));
  if (common.empty()) return std::nullopt;
  return common;
}

}  // namespace millrace::http
