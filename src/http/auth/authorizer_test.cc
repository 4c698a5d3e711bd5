#include "http/auth/authorizer.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "http/auth/web_policy.h"

namespace millrace::http {
namespace {

// Whether a server with no credentials, which listens beyond loopback, takes the request.
bool TakesBeyondLoopback(std::string_view path, std::vector<HeaderView> headers,
                         std::vector<std::string> allowed_hosts = {}) {
  Authorizer authorizer({.address = ":9201", .allowed_hosts = std::move(allowed_hosts)},
                        {Route(Permission::kRead, {"POST"}, "/read", nullptr),
                         Route(Permission::kAdmin, {"POST"}, "/admin", nullptr),
                         Route(Permission::kWrite, {"POST"}, "/write", nullptr)});
  authorizer.set_listens_on_loopback(false);
  const RequestView request = {.method = "POST", .path = path, .headers = headers};
  return !authorizer.Authorize(WebPolicy(), request, {}).answer.has_value();
}

TEST(OpenServer, IsReadByTheNamesOfDockerAndKubernetes) {
  for (const char* host :
       {"millrace:9201", "stack_millrace_1", "10.1.2.3:9201", "Millrace.monitoring.svc:9201",
        "millrace-0.millrace.monitoring.svc.cluster.local.:9201", "host.docker.internal"})
    EXPECT_TRUE(TakesBeyondLoopback("/read", {{"Host", host}})) << host;
}

TEST(OpenServer, TakesOnlyAClientsWritesAtAPublicName) {
  for (const char* host : {"other.example:9201", "svc.other.example", "other.notlocal"}) {
    EXPECT_FALSE(TakesBeyondLoopback("/read", {{"Host", host}})) << host;
    EXPECT_FALSE(TakesBeyondLoopback("/admin", {{"Host", host}})) << host;
    EXPECT_TRUE(TakesBeyondLoopback("/write", {{"Host", host}})) << host;
    EXPECT_FALSE(TakesBeyondLoopback("/write", {{"Host", host}, {"Origin", Cat("http://", host)}}));
  }
}

TEST(OpenServer, IsReadByTheNamesThatTheFlagAllows) {
  const auto takes = [](const char* host, const char* allowed) {
    return TakesBeyondLoopback("/read", {{"Host", host}}, {allowed});
  };
  EXPECT_TRUE(takes("millrace.monitoring:9201", "Millrace.monitoring"));
  EXPECT_TRUE(takes("a.b.example.com", "*.example.com"));
  EXPECT_FALSE(takes("otherexample.com", "*.example.com"));
  EXPECT_TRUE(takes("other.example", "*"));
}

}  // namespace
}  // namespace millrace::http
