#include "http/auth/credentials.h"

#include <absl/strings/escaping.h>

#include "base/testing/status_matchers.h"

namespace millrace::http {
namespace {

// The hash of "pä:ss", from htpasswd.
constexpr const char* kBobHash = "$2y$04$ZlWOSKOz7BGYSRQS/P1miuoCUTDRRC/.T3eCuLXI10zr7iSc.hX0.";

TEST(Credentials, APasswordIsCheckedOnceWhetherRightOrWrong) {
  const Credentials credentials({{"bob", kBobHash}}, {});
  for (const std::string login : {"bob:pä:ss", "bob:pä", "eve:pä:ss"}) {
    const std::string header = "basic  " + absl::Base64Escape(login);
    EXPECT_TRUE(credentials.Identify(header).needs_check);
    EXPECT_EQ(credentials.Identify(header).principal, nullptr);
    credentials.Check(header);
    EXPECT_FALSE(credentials.Identify(header).needs_check);
    EXPECT_EQ(credentials.Identify(header).principal != nullptr, login == "bob:pä:ss") << login;
  }
}

TEST(Credentials, AReloadRemembersAPasswordOnlyWhileItsUserKeepsTheHash) {
  const std::string header = "Basic " + absl::Base64Escape("bob:pä:ss");
  const Credentials before({{"bob", kBobHash}}, {});
  before.Check(header);

  const Credentials demoted({{"eve", kBobHash}, {"bob", kBobHash, {Permission::kRead}}}, {},
                            &before);
  ASSERT_NE(demoted.Identify(header).principal, nullptr);
  EXPECT_TRUE(demoted.Identify(header).principal->permissions == Permissions{Permission::kRead});

  std::string other_hash = kBobHash;
  other_hash[40] = 'x';
  for (const WebUser& user : {WebUser{"bob", other_hash}, WebUser{"eve", kBobHash}}) {
    const Credentials changed({user}, {}, &before);
    EXPECT_EQ(changed.Identify(header).principal, nullptr);
    EXPECT_TRUE(changed.Identify(header).needs_check);
  }
}

TEST(Credentials, TheDigestOfNothingLetsNoOneIn) {
  const Credentials credentials({}, {{"unset", Sha256(""), {Permission::kAdmin}}});
  EXPECT_EQ(credentials.Identify("Bearer ").principal, nullptr);
  EXPECT_EQ(credentials.Identify("Basic " + absl::Base64Escape("a:")).principal, nullptr);
}

TEST(Credentials, OnlyBcryptHashesAreTaken) {
  const std::string hash = kBobHash;
  EXPECT_TRUE(IsBcryptHash(hash));
  EXPECT_FALSE(IsBcryptHash(hash.substr(0, 59)));
  for (const std::string start : {"$2x$04$", "$2y$03$", "$2y$32$", "$2y$1a$", "$apr1$a"}) {
    EXPECT_FALSE(IsBcryptHash(start + hash.substr(7))) << start;
  }
}

}  // namespace
}  // namespace millrace::http
