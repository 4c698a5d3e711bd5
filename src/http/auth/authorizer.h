#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics.h"
#include "base/mutex.h"
#include "http/auth/credentials.h"
#include "http/auth/local_names.h"
#include "http/auth/tenants.h"
#include "http/net/url.h"
#include "http/server/route.h"
#include "http/server/server.h"

namespace millrace::http {

// Finds a request's route and decides whether the request may use it. It needs only the request
// line and the headers, so the body of a rejected request is never buffered. Thread-safe.
//
// A public route is open to anyone. For any other, the checks run in this order:
//
//   a write or an admin request from another site's page       403
//   an unknown Host, on an unprotected server                  403 (writes are exempt)
//   a missing or wrong credential                              401
//   a credential or certificate without the route's permission 403
//   a bad tenant header, or a write for several tenants        400
//   a tenant that the credential is not for                    403
//   a tenant, on a route that does not serve tenants           403
//   over the rate limit                                        503
//
// For example, POST /api/v1/write with a token that may only read gets 403. A password that is not
// cached sets `awaits_password`: the connection has it checked on the bcrypt thread, and asks
// again.
class Authorizer {
 public:
  struct Decision {
    const Route* route = nullptr;    // Null if no route matches.
    std::optional<Response> answer;  // A rejection or a redirect to send instead.
    bool awaits_password = false;    // Call Credentials::Check(), then ask again.
    TenantNames tenants;             // Also of a rejection, once the client is authenticated.
  };

  Authorizer(const ServerOptions& options, std::vector<Route> routes);

  std::span<const Route> routes() const { return routes_; }
  // Call it before the first request.
  void set_listens_on_loopback(bool on_loopback) { on_loopback_ = on_loopback; }

  void SetPolicy(std::shared_ptr<const WebPolicy> policy);
  // Sets `held` to the current policy. Takes no lock if it is already current.
  void Refresh(std::shared_ptr<const WebPolicy>& held) const;

  // `certificate_names` are the subject alternative names of the client's certificate.
  Decision Authorize(const WebPolicy& policy, const RequestView& request,
                     std::span<const std::string> certificate_names) const;
  // Strips --web.route-prefix from the path of an admitted request.
  std::string_view WithoutPrefix(std::string_view path) const {
    return path.substr(prefix_.size());
  }

 private:
  Decision Find(const RequestView& request) const;
  // `principal` is null if the policy needs no credential.
  Decision CheckRights(const WebPolicy& policy, const Route& route, const RequestView& request,
                       const Credentials::Principal* principal,
                       std::span<const std::string> certificate_names) const;
  bool MayBeRebound(const WebPolicy& policy, std::string_view host) const;
  bool IsHostAllowed(const WebPolicy& policy, const RequestView& request) const;
  // Returns why the request looks cross-site, or an empty string if it does not.
  std::string_view CrossSiteCause(const WebPolicy& policy, const RequestView& request) const;

  const std::vector<Route> routes_;
  const std::string prefix_;
  std::optional<HttpUrl> external_url_;
  LocalNames local_names_;  // Includes the hosts of the external URL and listen address.
  bool on_loopback_ = false;
  mutable CounterMetric missing_credentials_;
  mutable CounterMetric wrong_credentials_;
  mutable CounterMetric lacking_permissions_;
  mutable CounterMetric cross_site_requests_;

  mutable Mutex mutex_;
  std::shared_ptr<const WebPolicy> policy_ ABSL_GUARDED_BY(mutex_);
  std::atomic<const WebPolicy*> current_;  // Equals `policy_`; can be read without the lock.
};

}  // namespace millrace::http
