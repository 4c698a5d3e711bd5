#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "base/status.h"
#include "http/auth/credentials.h"
#include "http/auth/web_config.h"
#include "http/net/tls_context.h"

namespace millrace::http {

// A WebConfig in the form that a server applies. A reload makes a new one. Thread-safe.
class WebPolicy {
 public:
  // `previous` is the policy that this one replaces, if any. A reload cannot turn TLS on or off.
  // Nor can it remove authentication, which a truncated file would otherwise do.
  static absl::StatusOr<std::shared_ptr<const WebPolicy>> Create(
      const WebConfig& config, const WebPolicy* previous = nullptr);

  // Lets everyone in.
  WebPolicy() : WebPolicy({}, nullptr, nullptr) {}
  WebPolicy(const WebConfig& config, std::shared_ptr<const TlsContext> tls,
            const WebPolicy* previous);

  const std::shared_ptr<const TlsContext>& tls() const { return tls_; }  // Null for plain HTTP.
  const Credentials& credentials() const { return credentials_; }
  bool needs_credential() const { return needs_credential_; }
  // Whether a client needs a credential or a verified certificate.
  bool is_protected() const { return needs_credential_ || needs_certificate(); }
  const std::string& header_lines() const { return header_lines_; }

  // A client certificate has the permissions that are listed for its names. One that is not listed
  // may read and write, or do what the request's credential allows.
  bool CertificateAllows(std::span<const std::string> names, Permission needs) const;

  // The tenants that a request acts for: those that its headers name, or else those of its
  // credentials. `principal` may be null. `certificate_names` are the subject alternative names of
  // the client's certificate. Returns PermissionDenied if the credentials do not allow them, and
  // InvalidArgument for a bad header, or a write that has several.
  absl::StatusOr<TenantNames> TenantsOf(std::span<const HeaderView> headers,
                                        const Credentials::Principal* principal,
                                        std::span<const std::string> certificate_names,
                                        Permission needs) const;

  // Counts a request against the rate limit. Returns false if it is over the limit.
  bool PassRateLimit() const;

 private:
  bool needs_certificate() const {
    return tls_ != nullptr && tls_->clients().required && tls_->clients().verified;
  }
  // Whether requiring no credential would admit more clients than `previous` does. The constructor
  // calls it early, so it reads only `tls_`.
  bool WouldOpen(const WebPolicy* previous) const;
  absl::StatusOr<TenantNames> TenantsOfCertificate(std::span<const std::string> names) const;

  const std::shared_ptr<const TlsContext> tls_;
  const Credentials credentials_;
  const bool needs_credential_;
  const std::map<std::string, TenantNames> certificate_tenants_;
  const std::map<std::string, Permissions> certificate_permissions_;
  std::string header_lines_;
  const RequestRate rate_;
  mutable std::atomic<Deadline> paid_until_;  // Each request advances it by the rate's interval.
};

}  // namespace millrace::http
