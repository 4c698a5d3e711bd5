#include "config/web_config_text.h"

#include <string>
#include <utility>
#include <vector>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "http/auth/credentials.h"

namespace millrace::config {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

const std::string kSomeHash = "$2y$04$JgZTalgHHaGVEIC/E2Y.UOdYnkQSTtDRHvasb2NmUh19Sa56KZJoG";

TEST(WebConfigText, AnEmptyFileAsksForNothing) {
  for (const char* yaml : {"", "# A comment\n", "---\n", "tls_server_config:\n"}) {
    EXPECT_TRUE(Must(ParseWebConfig(yaml, "")) == http::WebConfig()) << yaml;
  }
}

TEST(WebConfigText, NoMistakeInTenantsMeansTheWholeStore) {
  const std::string token =
      "bearer_tokens: {t: {token: aaaaaaaaaaaaaaaa, rights: [read], tenants: ";
  const std::string user = Cat("basic_auth_users: {u: ", kSomeHash, "}\nbasic_auth_tenants: ");
  EXPECT_THAT(Must(ParseWebConfig(token + "[b, a, b]}}", "")).tokens.at(0).tenants,
              ElementsAre("a", "b"));
  EXPECT_THAT(Must(ParseWebConfig(token + "all}}", "")).tokens.at(0).tenants, ElementsAre());
  for (const std::string& yaml :
       {token + "[]}}", token + "}}", token + "a}}", token + "['']}}", token + "[a|b]}}", user,
        user + "{u: []}", user + "{u: }", user + "{v: [a]}",
        Cat("basic_auth_users: {u: ", kSomeHash, ", v: ", kSomeHash,
            "}\nbasic_auth_tenants: {u: [a]}"),
        std::string("client_cert_tenants: {a.example: [a]}")}) {
    EXPECT_TRUE(absl::IsInvalidArgument(ParseWebConfig(yaml, "").status())) << yaml;
  }
}

TEST(WebConfigText, TakesEveryKindOfLineEnd) {
  for (const char* end : {"\n", "\r\n", "\r"}) {
    const std::string yaml = Cat("# A comment", end, "basic_auth_users:", end, " a: ", kSomeHash);
    EXPECT_THAT(Must(ParseWebConfig(yaml, "")).users, ElementsAre(http::WebUser{"a", kSomeHash}));
  }
}

TEST(WebConfigText, ReadsEveryKeyOfPrometheus) {
  const http::WebConfig config = Must(ParseWebConfig(R"(
tls_server_config:
  cert: C
  key: K
  client_ca: A
  client_auth_type: VerifyClientCertIfGiven
  client_allowed_sans: [a.example.com]
  min_version: TLS10
  max_version: TLS12
  cipher_suites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]
  prefer_server_cipher_suites: false
  curve_preferences: [X25519, CurveP384]
http_server_config: {http2: false, headers: {X-Frame-Options: deny}}
rate_limit: {interval: 1.5ms, burst: 7}
basic_auth_users: {a: )" + kSomeHash + "}",
                                                     ""));
  const http::ServerTlsConfig expected = {"C",
                                          "K",
                                          {true, true, true, "A", {"a.example.com"}},
                                          http::TlsVersion::k12,
                                          http::TlsVersion::k12,
                                          {"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"},
                                          {"X25519", "P-384"},
                                          false};
  EXPECT_TRUE(config.tls == expected);
  EXPECT_THAT(config.headers, ElementsAre(Pair("X-Frame-Options", "deny")));
  EXPECT_EQ(config.rate, (http::RequestRate{std::chrono::microseconds(1500), 7}));
  EXPECT_THAT(config.users,
              ElementsAre(http::WebUser{
                  "a", kSomeHash, {http::Permission::kRead, http::Permission::kWrite}}));
}

TEST(WebConfigText, ReadsPermissionsAndTokens) {
  const http::WebConfig config = Must(ParseWebConfig(R"(
bearer_tokens:
  a: {token: 0123456789abcdef, rights: [read, admin]}
  b: {token_sha256: BA7816BF8F01CFEA414140DE5DAE2223B00361A396177A9CB410FF61F20015AD, rights: []}
basic_auth_rights: {c: [write]}
basic_auth_users: {c: )" + kSomeHash + "}",
                                                     ""));
  EXPECT_THAT(config.tokens,
              ElementsAre(http::WebToken{"a",
                                         http::Sha256("0123456789abcdef"),
                                         {http::Permission::kRead, http::Permission::kAdmin}},
                          http::WebToken{"b", http::Sha256("abc"), {}}));
  EXPECT_THAT(config.users, ElementsAre(http::WebUser{"c", kSomeHash, {http::Permission::kWrite}}));
}

TEST(WebConfigText, AnErrorGivesTheLineAndTheCauseButNeverTheText) {
  const std::string tls = "tls_server_config: {cert: C, key: hunter2, ";
  const std::string token = "token: hunter2hunter2hunter2";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"hunter2", "expected a mapping"},
      {"hunter2: 1", "unknown key; expected: tls_server_config"},
      {"a: \"\\hunter2\"", "this is not YAML"},
      {"a: *hunter2", "this is not YAML"},
      {"basic_auth_users: {a: hunter2}", "expected a bcrypt hash"},
      {"basic_auth_users: {a: }", "expected a bcrypt hash"},
      {"basic_auth_users: {a:hunter2}", "colon"},
      {"basic_auth_users: [a, hunter2]", "expected a mapping"},
      {"basic_auth_users: {a: x, a: hunter2}", "twice"},
      {"basic_auth_rights: {a: [read]}", "no such user"},
      {"{basic_auth_rights: {a: }, basic_auth_users: {a: " + kSomeHash + "}}", "needs rights"},
      {"bearer_tokens: {a: hunter2}", "expected a mapping"},
      {"bearer_tokens: {a: {token:hunter2}}", "unknown key"},
      {"bearer_tokens: {a: {token: hunter2, rights: []}}", "at least 16"},
      {"bearer_tokens: {a: {token_file: hunter2, rights: []}}", "token_file: cannot read"},
      {"bearer_tokens: {a: {token_sha256: hunter2, rights: []}}", "64 hexadecimal"},
      {"bearer_tokens: {a: {rights: []}}", "exactly one"},
      {"bearer_tokens: {a: {" + token + "}}", "needs rights"},
      {"bearer_tokens: {a: {" + token + ", rights: [all]}}", "one of: admin, read, write"},
      {"bearer_tokens: {a: &a {" + token + ", rights: []}, b: *a}", "another entry"},
      {"tls_server_config: {cert: C}", "key_file or key is missing"},
      {"tls_server_config: {min_version: TLS13}", "cert_file or cert is missing"},
      {tls + "client_ca: A}", "needs a client_auth_type"},
      {tls + "client_auth_type: RequireAndVerifyClientCert}", "needs client_ca_file"},
      {tls + "client_auth_type: RequireAnyClientCert, client_allowed_sans: [a]}", "AndVerify"},
      {tls + "max_version: TLS11}", "one of: TLS12, TLS13"},
      {tls + "min_version: TLS13, max_version: TLS12}", "above max_version"},
      {"http_server_config: {headers: {Server: x}}", "unknown key"},
      {R"(http_server_config: {headers: {X-XSS-Protection: "0\r\nA: b"}})", "printable"},
      {"rate_limit: {interval: 1s}", "burst"},
  };
  for (const auto& [yaml, cause] : cases) {
    const std::string message(ParseWebConfig("\n" + yaml, "/").status().message());
    EXPECT_THAT(message, HasSubstr("line 2: ")) << yaml;
    EXPECT_THAT(message, HasSubstr(cause)) << yaml;
    EXPECT_THAT(message, Not(HasSubstr("hunter2")));
  }
}

}  // namespace
}  // namespace millrace::config
