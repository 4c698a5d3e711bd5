#include "http/auth/web_policy.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace millrace::http {

absl::StatusOr<std::shared_ptr<const WebPolicy>> WebPolicy::Create(const WebConfig& config,
                                                                   const WebPolicy* previous) {
  if (previous != nullptr && config.tls.has_value() != (previous->tls() != nullptr)) {
    return absl::FailedPreconditionError("turning TLS on or off needs a restart");
  }
  std::shared_ptr<const TlsContext> tls;
  if (config.tls) {
    const auto made = TlsContext::ForServer(*config.tls);
    MR_TRY(Annotate(made.status(), "tls_server_config"));
    tls = *made;
  }
  return std::make_shared<const WebPolicy>(config, std::move(tls), previous);
}

WebPolicy::WebPolicy(const WebConfig& config, std::shared_ptr<const TlsContext> tls,
                     const WebPolicy* previous)
    : tls_(std::move(tls)),
      credentials_(config.users, config.tokens,
                   previous != nullptr ? &previous->credentials_ : nullptr),
      needs_credential_(!credentials_.empty() || WouldOpen(previous)),
      certificate_tenants_(config.certificate_tenants),
      certificate_permissions_(config.certificate_permissions),
      rate_(config.rate) {
  for (const auto& [name, value] : config.headers) header_lines_ += Cat(name, ": ", value, "\r\n");
}

bool WebPolicy::WouldOpen(const WebPolicy* previous) const {
  if (previous == nullptr || !previous->is_protected()) return false;
  // A client certificate alone may read and write, so it is not enough if a credential was
  // also required.
  return !needs_certificate() || (previous->needs_certificate() && previous->needs_credential_);
}

bool WebPolicy::CertificateAllows(std::span<const std::string> names, Permission needs) const {
  if (!needs_certificate()) return true;
  bool is_listed = false;
  for (const std::string& name : names) {
    const auto listed = certificate_permissions_.find(name);
    if (listed == certificate_permissions_.end()) continue;
    if (listed->second.Has(needs)) return true;
    is_listed = true;
  }
  return !is_listed && (needs_credential_ || needs != Permission::kAdmin);
}

absl::StatusOr<TenantNames> WebPolicy::TenantsOfCertificate(
    std::span<const std::string> names) const {
  if (certificate_tenants_.empty()) return TenantNames();
  std::vector<std::string> tenants;
  for (const std::string& name : names) {
    const auto listed = certificate_tenants_.find(name);
    if (listed == certificate_tenants_.end()) continue;
    if (listed->second.empty()) return TenantNames();
    tenants.insert(tenants.end(), listed->second.begin(), listed->second.end());
  }
  if (!tenants.empty()) return SortedTenants(std::move(tenants));
  return absl::PermissionDeniedError("the client certificate has no name in client_cert_tenants");
}

absl::StatusOr<TenantNames> WebPolicy::TenantsOf(std::span<const HeaderView> headers,
                                                 const Credentials::Principal* principal,
                                                 std::span<const std::string> certificate_names,
                                                 Permission needs) const {
  MR_ASSIGN(const TenantNames of_certificate, TenantsOfCertificate(certificate_names));
  std::optional<TenantNames> allowed =
      principal != nullptr ? CommonTenants(of_certificate, principal->tenants) : of_certificate;
  if (!allowed) {
    return absl::PermissionDeniedError(
        Cat(principal->description, " and the client certificate have no tenant in common"));
  }
  MR_ASSIGN(TenantNames tenants, NamedTenants(headers));
  for (const std::string& tenant : tenants) {
    if (allowed->empty() || std::ranges::binary_search(*allowed, tenant)) continue;
    return absl::PermissionDeniedError(
        Cat("the request's credentials are not for the tenant ", Quote(tenant)));
  }
  if (tenants.empty()) tenants = *std::move(allowed);
  if (needs == Permission::kWrite && tenants.size() > 1) {
    return absl::InvalidArgumentError(
        "a write is for one tenant, and this request has several; name one in X-Scope-OrgID");
  }
  return tenants;
}

bool WebPolicy::PassRateLimit() const {
  if (rate_.interval.count() == 0) return true;
  const Deadline now = std::chrono::steady_clock::now();
  Deadline paid_until = paid_until_;
  Deadline next;
  do {
    next = std::max(paid_until, now) + rate_.interval;
    if ((next - now - std::chrono::nanoseconds(1)) / rate_.interval >= rate_.burst) return false;
  } while (!paid_until_.compare_exchange_weak(paid_until, next));
  return true;
}

}  // namespace millrace::http
