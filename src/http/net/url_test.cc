#include "http/net/url.h"

#include <utility>

#include "base/testing/status_matchers.h"

namespace millrace::http {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pair;

bool SameOrigin(std::string_view a, std::string_view b) {
  return Must(HttpUrl::Parse(a)).HasOriginOf(Must(HttpUrl::Parse(b)));
}

std::pair<std::string, std::string> WebRootOf(std::string external_url, std::string prefix) {
  const absl::Status status = NormalizeWebRoot(external_url, prefix);
  if (!status.ok()) return {"error", std::string(status.message())};
  return {external_url, prefix};
}

TEST(HttpUrl, AnOriginIsTheSchemeTheHostAndThePort) {
  EXPECT_TRUE(SameOrigin("HTTPS://Example.com/a", "https://example.com:443?b"));
  EXPECT_TRUE(SameOrigin("[::1]", "http://[::1]:080/"));
  for (const char* other : {"http://example.com:443", "https://example.com:444",
                            "https://a.example.com", "https://example.com.example.org"}) {
    EXPECT_FALSE(SameOrigin("https://example.com", other)) << other;
  }
}

TEST(HttpUrl, RefusesWhatIsNoUrlAndNeverShowsAPassword) {
  for (const char* text : {"", "ftp://a", "http://", "http://a:65536", "http://a b", "http://a\\.b",
                           "http://me:hunter2@a", "me:hunter2@a:1", "http://me:hunter2/x@a",
                           "http://me:hunter2 x@a"}) {
    const absl::Status status = HttpUrl::Parse(text).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << text;
    EXPECT_THAT(std::string(status.message()), Not(HasSubstr("hunter2")));
  }
}

TEST(HttpUrl, FollowsEachFormOfLocation) {
  const auto follow = [](std::string_view location) {
    const HttpUrl url = Must(Must(HttpUrl::Parse("https://a:1/x/y?q")).Follow(location));
    return url.origin() + url.path + " " + url.query;
  };
  EXPECT_EQ(follow("http://b/z?r#f"), "http://b/z r");
  EXPECT_EQ(follow("//b/z"), "https://b/z ");
  EXPECT_EQ(follow("/z?to=http://b"), "https://a:1/z to=http://b");
  EXPECT_EQ(follow("z"), "https://a:1/x/z ");
  EXPECT_EQ(follow("?r"), "https://a:1/x/y r");
}

TEST(HttpUrl, LoopbackAndLinkLocalHostsAreLocalInEverySpelling) {
  for (const char* host :
       {"localhost", "LocalHost.", "a.localhost", "127.0.0.1", "127.9.8.7:1", "127.1", "0x7f000001",
        "0.0.0.0", "169.254.0.1", "169.254.255.255", "[::1]", "[0:0::1]:1", "[::]", "[fe80::1]",
        "[FEBF::1%25eth0]", "[::ffff:127.0.0.1]", "[::ffff:a9fe:1]"}) {
    EXPECT_TRUE(Must(HttpUrl::Parse(host)).IsLocal()) << host;
  }
  for (const char* host : {"example.com", "localhost.example.com", "notlocalhost", "128.0.0.1",
                           "127.0.0.1.example.com", "169.253.0.1", "169.255.0.1", "10.0.0.1",
                           "[fec0::1]", "[2001:db8::1]", "[::ffff:10.0.0.1]"}) {
    EXPECT_FALSE(Must(HttpUrl::Parse(host)).IsLocal()) << host;
  }
}

TEST(WebRoot, ThePrefixIsTheExternalPathUnlessItIsGiven) {
  EXPECT_THAT(WebRootOf("", ""), Pair("", ""));
  EXPECT_THAT(WebRootOf("https://a/", ""), Pair("https://a", ""));
  EXPECT_THAT(WebRootOf("https://a/x/y//", ""), Pair("https://a/x/y", "/x/y"));
  EXPECT_THAT(WebRootOf("https://a/x", "/"), Pair("https://a/x", ""));
  EXPECT_THAT(WebRootOf("", "z/"), Pair("", "/z"));
  EXPECT_THAT(WebRootOf("/x/", ""), Pair("", "/x"));
  EXPECT_THAT(WebRootOf("a/x", ""), Pair("error", HasSubstr("--web.external-url")));
  EXPECT_THAT(WebRootOf("https://a/?x", ""), Pair("error", HasSubstr("--web.external-url")));
  EXPECT_THAT(WebRootOf("", "/a\r\nb"), Pair("error", HasSubstr("--web.route-prefix")));
}

}  // namespace
}  // namespace millrace::http
