#include "http/auth/authorizer.h"

#include <algorithm>
#include <utility>
#include <variant>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "http/auth/web_policy.h"

namespace millrace::http {
namespace {

MetricName AuthFailureName(const char* cause) {
  return {"millrace_http_auth_failures_total",
          "Requests that were refused for their credential or their origin.",
          {{"cause", cause}}};
}

Response Unauthorized(bool was_sent) {
  Response response =
      Response::Text(401, was_sent ? "the user, the password or the token is wrong"
                                   : "this server needs a user and a password, or a bearer token");
  response.AddHeader("WWW-Authenticate", R"(Basic realm="Millrace", charset="UTF-8")");
  return response;
}

absl::Status LacksPermission(std::string_view who, Permission permission,
                             std::string_view hint = "") {
  return absl::PermissionDeniedError(
      Cat(who, " lacks the ", NameOfPermission(permission), " permission", hint));
}

// The web UI's URLs are relative, so its address must end with a slash.
Response RedirectToWebUi(std::string_view root, std::string_view query) {
  const bool keeps_query = !query.empty() && std::ranges::all_of(query, absl::ascii_isgraph);
  Response response = Response::Text(302, Cat("Millrace is at ", root, "/"));
  response.AddHeader("Location", Cat(root, "/", keeps_query ? Cat("?", query) : ""));
  return response;
}

}  // namespace

Authorizer::Authorizer(const ServerOptions& options, std::vector<Route> routes)
    : routes_(std::move(routes)),
      prefix_(options.route_prefix),
      missing_credentials_(options.metrics, AuthFailureName("missing")),
      wrong_credentials_(options.metrics, AuthFailureName("wrong")),
      lacking_permissions_(options.metrics, AuthFailureName("lacks_right")),
      cross_site_requests_(options.metrics, AuthFailureName("cross_site")) {
  if (!options.external_url.empty()) external_url_ = HttpUrl::Parse(options.external_url).value();
  if (external_url_) local_names_.Add(external_url_->host);
  for (const std::string& name : options.allowed_hosts) local_names_.Add(name);
  if (const auto address = ParseListenAddress(options.address); address && address->host)
    local_names_.Add(*address->host);
  SetPolicy(options.policy != nullptr ? options.policy : std::make_shared<const WebPolicy>());
}

void Authorizer::SetPolicy(std::shared_ptr<const WebPolicy> policy) {
  const MutexLock lock(mutex_);
  current_ = policy.get();
  policy_ = std::move(policy);
}

void Authorizer::Refresh(std::shared_ptr<const WebPolicy>& held) const {
  if (held.get() == current_) return;
  const MutexLock lock(mutex_);
  held = policy_;
}

Authorizer::Decision Authorizer::Authorize(const WebPolicy& policy, const RequestView& request,
                                           std::span<const std::string> certificate_names) const {
  Decision found = Find(request);
  if (found.route == nullptr && request.method == "POST") {
    const auto meant = std::ranges::find_if(
        routes_, [&](const Route& one) { return one.claims_stray && one.claims_stray(request); });
    if (meant != routes_.end()) found.route = &*meant;
  }
  const Route* route = found.route;
  if (route != nullptr && route->needs == Permission::kPublic) return found;

  // Cross-site request forgery: a browser adds its saved credentials to a form from any site, so
  // credentials alone do not authorize a write or an admin request.
  if (route != nullptr && route->needs != Permission::kRead) {
    if (const std::string_view cause = CrossSiteCause(policy, request); !cause.empty()) {
      cross_site_requests_.Add();
      return {route, Response::Text(403, cause)};
    }
  }
  // A remote-write client may use any host name. A write from a browser has an Origin, checked
  // above.
  if (route != nullptr && route->needs != Permission::kWrite && !IsHostAllowed(policy, request)) {
    cross_site_requests_.Add();
    return {route, Response::Text(403, Cat("the host ", Quote(request.header("Host").substr(0, 80)),
                                           " is not a name of this machine; to be reached by it, "
                                           "give it in --web.allowed-host or --web.external-url"))};
  }
  const Credentials::Principal* principal = nullptr;
  // Also checked when no route matches, so that only authenticated clients learn which routes
  // exist.
  if (policy.needs_credential()) {
    if (policy.credentials().empty()) {
      // 503, because a remote-write client drops its batch on 401, and the file was probably
      // emptied by mistake.
      return {route, Response::TryAgain("--web.config.file has no user or token left")};
    }
    const std::string_view authorization = request.header("Authorization");
    const Credentials::Identity identity = policy.credentials().Identify(authorization);
    if (identity.needs_check) return {.route = route, .awaits_password = true};
    principal = identity.principal;
    if (principal == nullptr) {
      (authorization.empty() ? missing_credentials_ : wrong_credentials_).Add();
      return {route, Unauthorized(!authorization.empty())};
    }
  }
  if (route != nullptr) {
    Decision checked = CheckRights(policy, *route, request, principal, certificate_names);
    if (checked.answer) return checked;
    found.tenants = std::move(checked.tenants);
  }
  if (!policy.PassRateLimit())
    found.answer = Response::TryAgain("requests are over the rate_limit of --web.config.file");
  return found;
}

Authorizer::Decision Authorizer::CheckRights(const WebPolicy& policy, const Route& route,
                                             const RequestView& request,
                                             const Credentials::Principal* principal,
                                             std::span<const std::string> certificate_names) const {
  absl::StatusOr<TenantNames> tenants =
      policy.TenantsOf(request.headers, principal, certificate_names, route.needs);
  absl::Status refusal = tenants.status();
  if (principal != nullptr && !principal->permissions.Has(route.needs)) {
    refusal = LacksPermission(principal->description, route.needs);
  } else if (!policy.CertificateAllows(certificate_names, route.needs)) {
    refusal = LacksPermission("the client certificate", route.needs, " (client_cert_rights)");
  } else if (tenants.ok() && !tenants->empty() && !route.serves_tenants) {
    refusal = absl::PermissionDeniedError("this route is for the whole store, not for a tenant");
  }
  // A refusal is shown to the credential's own tenant, and never to another that it named.
  if (!tenants.ok())
    tenants = policy.TenantsOf({}, principal, certificate_names, Permission::kRead);
  Decision decision = {.route = &route, .tenants = std::move(tenants).value_or(TenantNames())};
  if (refusal.ok()) return decision;
  const bool is_denied = absl::IsPermissionDenied(refusal);
  if (is_denied) lacking_permissions_.Add();
  decision.answer = Response::Text(is_denied ? 403 : 400, std::string(refusal.message()));
  return decision;
}

Authorizer::Decision Authorizer::Find(const RequestView& request) const {
  const std::string_view path = request.path;
  if (!prefix_.empty()) {
    if ((path == "/" || path == prefix_) && (request.method == "GET" || request.method == "HEAD")) {
      // A proxy maps the external path to the prefix, never to "/".
      const bool is_proxied = path == prefix_ && external_url_ && !external_url_->path.empty();
      return {nullptr, RedirectToWebUi(is_proxied ? external_url_->path : prefix_, request.query)};
    }
    if (!path.starts_with(prefix_) || !WithoutPrefix(path).starts_with('/')) {
      return {nullptr,
              Response::Text(404, Cat("there is no route ", Quote(path), ": all are under ",
                                      prefix_, " (--web.route-prefix)"))};
    }
  }
  auto found = FindRoute(routes_, request.method, WithoutPrefix(path));
  if (const auto* route = std::get_if<const Route*>(&found)) return {*route};
  // A write with the wrong method keeps its route, so that it is recorded as a rejected write.
  const auto posted = FindRoute(routes_, "POST", WithoutPrefix(path));
  if (const auto* route = std::get_if<const Route*>(&posted);
      route != nullptr && (*route)->needs == Permission::kWrite) {
    return {*route, RefuseWriteMethod(request.method)};
  }
  return {nullptr, std::get<Response>(std::move(found))};
}

// DNS rebinding: a site that points its own name at this server looks to the browser like the
// server's own web UI. It has no credential, and its name is not in the server's certificate.
bool Authorizer::MayBeRebound(const WebPolicy& policy, std::string_view host) const {
  if (policy.is_protected() || local_names_.Contains(host)) return false;
  return on_loopback_ || (policy.tls() == nullptr && !IsPrivateName(host));
}

bool Authorizer::IsHostAllowed(const WebPolicy& policy, const RequestView& request) const {
  const std::string_view host = request.header("Host");
  if (policy.is_protected() || host.empty()) return true;  // Browsers always send it.
  const absl::StatusOr<HttpUrl> url = HttpUrl::Parse(host);
  return url.ok() && !MayBeRebound(policy, url->host);
}

// Only browsers send Sec-Fetch-Site and Origin, and a script cannot change them. Sec-Fetch-Site is
// missing in old browsers, and in plain HTTP requests to hosts other than loopback.
std::string_view Authorizer::CrossSiteCause(const WebPolicy& policy,
                                            const RequestView& request) const {
  constexpr std::string_view kCrossSite = "a page of another site may not use this route";
  const std::string_view site = request.header("Sec-Fetch-Site");
  if (!site.empty() && site != "same-origin" && site != "none") return kCrossSite;
  const std::string_view origin_text = request.header("Origin");
  if (origin_text.empty()) return "";
  const absl::StatusOr<HttpUrl> origin = HttpUrl::Parse(origin_text);
  if (origin_text == "null" || !origin.ok()) return kCrossSite;
  if (external_url_ && origin->HasOriginOf(*external_url_)) return "";
  if (site.empty() && !EqualsIgnoreCase(origin->authority, request.header("Host"))) {
    return kCrossSite;
  }
  if (MayBeRebound(policy, origin->host)) {
    return "a page may use this route only from localhost, --web.allowed-host or "
           "--web.external-url";
  }
  return "";
}

}  // namespace millrace::http
