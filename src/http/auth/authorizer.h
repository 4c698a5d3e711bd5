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
#include "http/auth/local_names.h"
#include "http/net/url.h"
#include "http/server/route.h"
#include "http/server/server.h"

namespace millrace::http {

// Decides from a request's head alone which route it may use. Thread-safe.
class Authorizer {
 public:
  struct Decision {
    const Route* route = nullptr;    // Null if none fits.
    std::optional<Response> answer;  // In place of the route's: a refusal or a redirect.
    bool awaits_password = false;    // Authorize again after Credentials::Check().
  };

  Authorizer(const ServerOptions& options, std::vector<Route> routes);

  std::span<const Route> routes() const { return routes_; }
  // Before the first request.
  void set_listens_on_loopback(bool on_loopback) { on_loopback_ = on_loopback; }

  void SetPolicy(std::shared_ptr<const WebPolicy> policy);
  // Makes `held` the current policy. Takes no lock if it is that already.
  void Refresh(std::shared_ptr<const WebPolicy>& held) const;

  Decision Authorize(const WebPolicy& policy, const RequestView& request) const;
  // The path of an admitted request, as its route knows it.
  std::string_view WithoutPrefix(std::string_view path) const {
    return path.substr(prefix_.size());
  }

 private:
  Decision Find(const RequestView& request) const;
  bool ReliesOnLoopback(const WebPolicy& policy) const;
  bool IsHostAllowed(const WebPolicy& policy, const RequestView& request) const;
  // Empty if no page of another site has made the request.
  std::string_view CrossSiteCause(const WebPolicy& policy, const RequestView& request) const;

  const std::vector<Route> routes_;
  const std::string prefix_;
  std::optional<HttpUrl> external_url_;
  LocalNames local_names_;  // With the hosts of the external URL and of the listen address.
  bool on_loopback_ = false;
  mutable CounterMetric missing_credentials_;
  mutable CounterMetric wrong_credentials_;
  mutable CounterMetric lacking_permissions_;
  mutable CounterMetric cross_site_requests_;

  mutable Mutex mutex_;
  std::shared_ptr<const WebPolicy> policy_ ABSL_GUARDED_BY(mutex_);
  std::atomic<const WebPolicy*> current_;  // The same, for a look without the lock.
};

}  // namespace millrace::http
