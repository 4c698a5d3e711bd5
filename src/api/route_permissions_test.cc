// Checks every route of the real route table through a real server. The store is never ready, so an
// authorized request changes nothing.

#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "api/api.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "http/auth/web_policy.h"
#include "http/client/client.h"
#include "http/server/server.h"

namespace millrace::api {
namespace {

using ::testing::AnyOf;
using ::testing::ElementsAre;
using ::testing::Not;

// The hash of "correct horse", from htpasswd.
constexpr const char* kHorseHash = "$2y$04$JgZTalgHHaGVEIC/E2Y.UOdYnkQSTtDRHvasb2NmUh19Sa56KZJoG";
const std::vector<std::pair<std::string, http::Permission>> kNamedPermissions = {
    {"read", http::Permission::kRead},
    {"write", http::Permission::kWrite},
    {"admin", http::Permission::kAdmin}};

std::string BasicAuth(const std::string& login) { return "Basic " + absl::Base64Escape(login); }

// For each permission R: a user and a token named only-R, and the same named all-but-R.
http::WebConfig EveryKindOfCredential() {
  http::WebConfig config;
  for (const auto& [name, permission] : kNamedPermissions) {
    http::Permissions others;
    for (const auto& [other_name, other] : kNamedPermissions) {
      if (other != permission) others.Add(other);
    }
    for (const auto& [holder, rights] : {std::pair("only-" + name, http::Permissions{permission}),
                                         std::pair("all-but-" + name, others)}) {
      config.users.push_back({holder, kHorseHash, rights});
      config.tokens.push_back({holder, http::Sha256(holder + "-token"), rights});
    }
  }
  return config;
}

std::vector<std::string> HeadersOfHolder(const std::string& name) {
  return {Cat("Bearer ", name, "-token"), BasicAuth(name + ":correct horse"),
          BasicAuth(Cat("anyone:", name, "-token"))};
}

// The expected permission is derived from the path, because the table is what is being tested.
std::string PermissionOfPath(const std::string& path) {
  if (path.starts_with("/api/v1/admin/") || path == "/-/whole" || path == "/-/reload")
    return "admin";
  if (path.ends_with("/v1/metrics")) return "write";
  return path == "/api/v1/write" || path == "/api/v1/push" || path == "/api/v1/import" ? "write"
                                                                                       : "read";
}

class RouteTable : public ::testing::Test {
 protected:
  struct Entry {
    std::string method;
    std::string path;
  };

  RouteTable() {
    for (const http::Route& route : api_.Routes()) {
      const bool is_health_check = route.path == "/-/healthy" || route.path == "/-/ready";
      for (const std::string_view method : route.methods) {
        (is_health_check ? health_checks_ : guarded_)
            .push_back({std::string(method), absl::StrReplaceAll(route.path, {{"*", "x"}})});
      }
    }
  }

  int Ask(const Entry& entry, const std::string& authorization,
          std::vector<http::HeaderView> more = {}) {
    if (!authorization.empty()) more.push_back({"Authorization", authorization});
    const auto reply = Must(client_.Send({.method = entry.method,
                                          .target = entry.path,
                                          .headers = more,
                                          .follows_redirects = false}));
    EXPECT_OK(reply->ReadBody());
    return reply->status;
  }

  MetricRegistry registry_;
  storage::WriteStats write_stats_{&registry_};
  tenancy::Accounts accounts_{&registry_, nullptr};
  Api api_{{.metrics = &registry_, .write_stats = &write_stats_, .accounts = &accounts_}, 1};
  std::unique_ptr<http::Server> server_ = Must(http::Server::Start(
      {.address = "127.0.0.1:0", .policy = Must(http::WebPolicy::Create(EveryKindOfCredential()))},
      api_.Routes()));
  http::HttpClient client_ = Must(http::HttpClient::Create({.url = server_->url()}));
  std::vector<Entry> guarded_;
  std::vector<Entry> health_checks_;
};

TEST_F(RouteTable, TheTwoHealthChecksNeedNoCredential) {
  std::vector<int> statuses;
  for (const Entry& entry : health_checks_) statuses.push_back(Ask(entry, ""));
  EXPECT_THAT(statuses, ElementsAre(200, 503));
}

TEST_F(RouteTable, EveryOtherRouteRefusesAMissingOrWrongCredential) {
  ASSERT_GT(guarded_.size(), 50);
  for (const Entry& entry : guarded_) {
    const std::string name = "only-" + PermissionOfPath(entry.path);
    for (const std::string& wrong : std::vector<std::string>{
             "", "Bearer", Cat("Bearer ", name), Cat("Bearer ", name, "-tokenx"),
             Cat("Token ", name, "-token"), "Bearer correct horse", "Basic !", BasicAuth(name),
             BasicAuth(name + ":"), BasicAuth(name + ":correct hors"),
             BasicAuth(Cat(name, ":", kHorseHash)), BasicAuth("nobody:correct horse"),
             BasicAuth(name + std::string(":correct horse\0x", 16))}) {
      EXPECT_EQ(Ask(entry, wrong), 401) << entry.method << " " << entry.path << " " << wrong;
    }
  }
}

TEST_F(RouteTable, EveryOtherRouteTakesItsOwnRightAndNoOther) {
  for (const Entry& entry : guarded_) {
    SCOPED_TRACE(entry.method + " " + entry.path);
    for (const std::string& weaker : HeadersOfHolder("all-but-" + PermissionOfPath(entry.path))) {
      EXPECT_EQ(Ask(entry, weaker), 403) << weaker;
    }
    for (const std::string& enough : HeadersOfHolder("only-" + PermissionOfPath(entry.path))) {
      EXPECT_THAT(Ask(entry, enough), Not(AnyOf(401, 403))) << enough;
    }
  }
}

TEST_F(RouteTable, OnlyReadsMayComeFromAPageOfAnotherSite) {
  for (const Entry& entry : guarded_) {
    const std::string permission = PermissionOfPath(entry.path);
    for (const http::HeaderView sign : {http::HeaderView{"Origin", "https://example.com"},
                                        http::HeaderView{"Sec-Fetch-Site", "cross-site"}}) {
      EXPECT_EQ(Ask(entry, Cat("Bearer only-", permission, "-token"), {sign}) == 403,
                permission != "read")
          << entry.method << " " << entry.path << " " << sign.name;
    }
  }
}

TEST_F(RouteTable, AStrangerCannotTellWhichRoutesExist) {
  EXPECT_EQ(Ask({"GET", "/nothing"}, ""), 401);
  EXPECT_EQ(Ask({"DELETE", "/api/v1/write"}, ""), 401);
  EXPECT_EQ(Ask({"GET", "/nothing"}, "Bearer only-write-token"), 404);
}

TEST_F(RouteTable, ConcurrentReloadsRefuseNoOneWhoStaysListed) {
  const std::jthread reloader([&](const std::stop_token& stop) {
    // Reloads less and less often, because a login succeeds only if its check fits between two
    // reloads.
    for (int pause_ms = 1; !stop.stop_requested(); ++pause_ms) {
      server_->SetPolicy(Must(http::WebPolicy::Create(EveryKindOfCredential())));
      std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    }
  });
  for (int i = 0; i < 20; ++i) {
    for (const std::string& header : HeadersOfHolder("only-write")) {
      ASSERT_EQ(Ask({"GET", "/api/v1/write?get_vm_proto_version=1"}, header), 200);
    }
  }
}

}  // namespace
}  // namespace millrace::api
