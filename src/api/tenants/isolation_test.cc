// Asks every route of the real route table as a tenant, through a real server, while the store also
// has another tenant's data. A new route is covered without a change here, unless it needs
// parameters that kQuestions lacks.

#include <map>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include "api/api.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "http/client/client.h"
#include "http/server/server.h"
#include "io/testing/temp_dir.h"
#include "rules/manager.h"

namespace millrace::api {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::Not;

// All that belongs to the other tenant has this in its name or text.
constexpr const char* kSecret = "secret";
constexpr const char* kEverySeries = R"({__name__=~".+"})";

using Question = std::vector<std::pair<std::string, std::string>>;

// Some routes refuse a parameter that they do not know, so each route gets each of these. NOW and
// EARLIER stand for times.
const std::vector<Question> kQuestions = {
    {},
    {{"match[]", kEverySeries}},
    {{"match[]", kEverySeries}, {"dry_run", "true"}},
    {{"match[]", kEverySeries}, {"format", "csv"}},
    {{"match[]", "shared"}, {"format", "openmetrics"}},
    {{"query", kEverySeries}, {"time", "NOW"}},
    {{"query", R"({tenant_id!="a",__name__=~".+"})"}, {"time", "NOW"}},
    {{"query", "sum(shared)"}, {"start", "EARLIER"}, {"end", "NOW"}, {"step", "60"}},
    {{"query", kEverySeries}, {"start", "EARLIER"}, {"end", "NOW"}, {"step", "60"}},
    // Its error names the series that it found twice.
    {{"query", "shared + on() shared"}, {"time", "NOW"}},
    {{"label", "__name__"}, {"include_metadata", "true"}, {"start", "EARLIER"}, {"end", "NOW"}},
    {{"file[]", R"(groups: [{name: g, rules: [{alert: A, expr: 'shared offset -1m'}]}])"},
     {"start", "EARLIER"},
     {"whole_store", "true"}},
    {{"label", "tenant_id"}, {"focus", "tenant_id"}, {"start", "EARLIER"}, {"end", "NOW"}},
};

// A remote read of every series, as uncompressed chunks. It is a snappy block of one literal.
std::string ReadOfEverySeries() {
  const auto nested = [](char tag, const std::string& bytes) {
    return std::string{tag, static_cast<char>(bytes.size())} + bytes;
  };
  const std::string matcher = "\x08\x02" + nested(0x12, "__name__") + nested(0x1a, ".+");
  const std::string query = "\x10\xff\xff\xff\xff\xff\xff\x7f" + nested(0x1a, matcher);
  const std::string request = nested(0x0a, query) + "\x10\x01";
  return std::string{static_cast<char>(request.size()), static_cast<char>(4 * request.size() - 4)} +
         request;
}

// A size on disk changes with each flush, and has a share of the block's index.
std::string WithoutSizes(std::string json) {
  RE2::GlobalReplace(&json, R"([bB]ytes":\d+)", "");
  return json;
}

// How a request says that it is for a part of the store.
struct Disguise {
  std::string tenant;
  Question parameters;
};

class Isolation : public ::testing::TestWithParam<Disguise> {
 protected:
  struct Reply {
    int status;
    std::string body;

    bool operator==(const Reply&) const = default;
  };
  // By the method and the pattern of the route, and then by the question.
  using Replies = std::map<std::string, std::vector<Reply>>;

  Isolation() {
    api_.SetReady(*db_, *db_);
    Fill("a", "own");
  }

  ApiOptions Options() {
    ApiOptions options = {.enable_admin = true,
                          .reload = [](db::Db&) { return absl::OkStatus(); },
                          .metrics = &registry_,
                          .write_stats = &write_stats_,
                          .accounts = &accounts_};
    options.query_api.slow_ms = 0;
    options.query_api.rules = &rules_;
    return options;
  }

  Reply Ask(const Disguise& as, std::string_view method, std::string target, Question question,
            std::string_view body = "") {
    question.insert(question.end(), as.parameters.begin(), as.parameters.end());
    for (const auto& [name, value] : question) {
      http::AddParameter(
          target, name,
          absl::StrReplaceAll(value, {{"NOW", Cat(now_s_)}, {"EARLIER", Cat(now_s_ - 600)}}));
    }
    std::vector<http::HeaderView> headers = {{"Content-Type", "application/octet-stream"}};
    if (!as.tenant.empty()) headers.push_back({"X-Scope-OrgID", as.tenant});
    const auto reply =
        Must(client_.Send({method, target, headers, body, nullptr, /*follows_redirects=*/false}));
    return {reply->status, Must(reply->ReadBody())};
  }

  // Series, metadata and exemplars in a block and in the head; a refusal; and a slow query.
  void Fill(const std::string& tenant, const std::string& word) {
    const auto import_at = [&](int64_t time) {
      const std::string text = absl::StrReplaceAll(
          "# TYPE WORD counter\n# HELP WORD Of WORD.\nWORD_total 1 TIME # {trace=\"WORD\"} 1 TIME\n"
          "# TYPE shared gauge\n# HELP shared Of WORD.\nshared{WORD=\"WORD\"} 1 TIME\n# EOF\n",
          {{"WORD", word}, {"TIME", Cat(time)}});
      return Ask({tenant}, "POST", "/api/v1/import", {{"format", "openmetrics"}}, text).status;
    };
    EXPECT_EQ(import_at(now_s_ - 120), 200);
    EXPECT_OK(db_->Flush());
    EXPECT_EQ(import_at(now_s_ - 60), 200);
    EXPECT_EQ(import_at(now_s_ + 100'000), 400);
    EXPECT_EQ(Ask({tenant}, "GET", "/api/v1/query", {{"query", word}}).status, 200);
    api_.MeasureTenants(*db_);
  }

  Replies AskEveryRoute(const Disguise& as, const std::set<http::Permission>& permissions) {
    Replies replies;
    for (const http::Route& route : routes_) {
      if (!permissions.contains(route.needs)) continue;
      const std::string path = absl::StrReplaceAll(route.path, {{"*", "__name__"}});
      for (const std::string_view method : route.methods) {
        std::vector<Reply>& of_route = replies[Cat(method, " ", route.path)];
        if (method == "POST") of_route.push_back(Ask(as, method, path, {}, ReadOfEverySeries()));
        for (const Question& question : kQuestions) {
          of_route.push_back(Ask(as, method, path, question));
          if (method == "OPTIONS") break;
        }
      }
    }
    return replies;
  }

  static bool ShowsSecret(const std::vector<Reply>& replies) {
    return std::ranges::any_of(
        replies, [](const Reply& reply) { return absl::StrContains(reply.body, kSecret); });
  }

  const int64_t now_s_ = SystemClock().NowMs() / kSecondMs;
  io::TempDir dir_;
  MetricRegistry registry_;
  storage::WriteStats write_stats_{&registry_};
  tenancy::Accounts accounts_{&registry_, nullptr};
  std::unique_ptr<Executor> commits_ = NewThreadPool("commit", 1);
  std::unique_ptr<db::Db> db_ =
      Must(db::Db::Open({io::PosixFileSystem(), SystemClock(), *commits_}, {.dir = dir_.path()}));
  rules::Manager rules_{{io::PosixFileSystem(), dir_.path(), SystemClock(), nullptr}, {}};
  Api api_{Options(), 1};
  const std::vector<http::Route> routes_ = api_.Routes();
  std::unique_ptr<http::Server> server_ =
      Must(http::Server::Start({.address = "127.0.0.1:0"}, routes_));
  http::HttpClient client_ = Must(http::HttpClient::Create({.url = server_->url()}));
};

TEST_P(Isolation, AnotherTenantsDataChangesNoAnswer) {
  // The web UI's files have nothing from the store, and some have the word.
  const std::set<std::string> files = {"GET /", "GET /assets/*", "GET /graph"};
  const Replies first = AskEveryRoute(GetParam(), {http::Permission::kRead});
  const Replies second = AskEveryRoute(GetParam(), {http::Permission::kRead});
  Fill(kSecret, kSecret);
  std::set<std::string> revealing;
  // Later queries push the other tenant's off this list.
  if (ShowsSecret({Ask({}, "GET", "/api/v1/status/queries", {})}))
    revealing.insert("GET /api/v1/status/queries");
  // This also fills the result cache with answers that have both tenants.
  for (const auto& [route, replies] : AskEveryRoute({}, {http::Permission::kRead})) {
    if (ShowsSecret(replies)) revealing.insert(route);
  }
  // So the questions would find a leak.
  EXPECT_THAT(
      revealing,
      IsSupersetOf({"GET /api/v1/query", "GET /api/v1/query_range", "GET /api/v1/query_exemplars",
                    "GET /api/v1/series", "GET /api/v1/labels", "GET /api/v1/label/*/values",
                    "GET /api/v1/metadata", "GET /api/v1/search/label_values", "GET /federate",
                    "GET /api/v1/export", "POST /api/v1/read", "GET /api/v1/status/cardinality",
                    "GET /api/v1/status/tsdb", "GET /api/v1/status/queries", "GET /metrics",
                    "GET /api/v1/status/store", "GET /api/v1/status/tenants",
                    "GET /api/v1/rules/backtest", "GET /prometheus/api/v1/query"}));

  for (const auto& [route, replies] : AskEveryRoute(GetParam(), {http::Permission::kRead})) {
    if (files.contains(route)) continue;
    SCOPED_TRACE(route);
    for (size_t i = 0; i < replies.size(); ++i) {
      EXPECT_THAT(replies[i].body, Not(HasSubstr(kSecret)));
      // An answer with a clock or a count of requests in it differs anyway.
      if (first.at(route)[i] == second.at(route)[i]) {
        EXPECT_EQ(WithoutSizes(replies[i].body), WithoutSizes(second.at(route)[i].body));
      }
    }
    const auto is_answer = [](const Reply& reply) {
      return reply.status < 300 || reply.status == 403;
    };
    EXPECT_TRUE(std::ranges::any_of(replies, is_answer) || route.ends_with("/relabel_steps"))
        << "no question suits this route; add one to kQuestions";
  }
}

TEST_P(Isolation, NoWriteOrAdminRouteReachesAnotherTenant) {
  Fill(kSecret, kSecret);
  const auto exported = [this](const std::string& tenant) {
    return Ask({tenant}, "GET", "/api/v1/export", {{"match[]", kEverySeries}, {"format", "csv"}})
        .body;
  };
  const std::string before = exported(kSecret);
  ASSERT_THAT(before, HasSubstr(kSecret));
  ASSERT_THAT(exported("a"), HasSubstr("own"));
  for (const auto& [route, replies] :
       AskEveryRoute(GetParam(), {http::Permission::kWrite, http::Permission::kAdmin})) {
    EXPECT_FALSE(ShowsSecret(replies)) << route;
  }
  EXPECT_EQ(exported(kSecret), before);
  EXPECT_THAT(exported("a"), Not(HasSubstr("own"))) << "its own series were not deleted";
}

TEST_P(Isolation, OfTheAdminRoutesOnlyTheDeleteServesAPartOfTheStore) {
  for (const auto& [route, replies] : AskEveryRoute(GetParam(), {http::Permission::kAdmin})) {
    for (const Reply& reply : replies)
      EXPECT_EQ(reply.status != 403, route.ends_with("/delete_series")) << route;
  }
}

INSTANTIATE_TEST_SUITE_P(
    EachWay, Isolation,
    ::testing::Values(Disguise{"a"}, Disguise{"", {{"extra_label", "tenant_id=a"}}},
                      Disguise{"a|b",
                               {{"extra_filters[]", "shared"}, {"extra_filters[]", kEverySeries}}}),
    [](const auto& test) { return Cat(test.index); });

}  // namespace
}  // namespace millrace::api
