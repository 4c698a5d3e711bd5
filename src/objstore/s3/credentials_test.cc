// Nothing here sends a request. tests/test_s3.py asks for roles, from a mock on loopback.

#include "objstore/s3/credentials.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "objstore/testing/s3_server.h"

namespace millrace::objstore {
namespace {

using absl::StatusCode;

TEST(Credentials, TheFirstSourceThatIsNamedWinsAndNoneIsGuessed) {
  const io::TempDir dir;
  ASSERT_OK(io::ReplaceFile(io::PosixFileSystem(), dir.path(), "keys",
                            "[default]\naws_access_key_id=a\naws_secret_access_key=b\n"));
  std::map<std::string, std::string> variables = {
      {"AWS_ACCESS_KEY_ID", "id"},
      {"AWS_SHARED_CREDENTIALS_FILE", dir.path() + "/keys"},
      {"AWS_WEB_IDENTITY_TOKEN_FILE", "token"},
      {"AWS_ROLE_ARN", "role"},
      {"AWS_ENDPOINT_URL_STS", "http://127.0.0.1:1"},
      {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:2/keys"},
      {"AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:3"}};
  EXPECT_EQ(Must(ChooseCredentialSource({.access_key = "a"}, OnlyVariables(variables))).name,
            "access_key");
  for (const auto& [variable, name] : std::vector<std::pair<std::string, std::string>>{
           {"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID"},
           {"AWS_SHARED_CREDENTIALS_FILE", "the profile \"default\""},
           {"AWS_WEB_IDENTITY_TOKEN_FILE", "the web identity at 127.0.0.1:1"},
           {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "the container's role at 127.0.0.1:2"},
           {"AWS_EC2_METADATA_SERVICE_ENDPOINT", "the instance's role at 127.0.0.1:3"}}) {
    EXPECT_THAT(Must(ChooseCredentialSource({}, OnlyVariables(variables))).name,
                testing::StartsWith(name));
    variables.erase(variable);
  }
  EXPECT_THAT(ChooseCredentialSource({}, OnlyVariables(variables)),
              FailsWith(StatusCode::kPermissionDenied, "there are no credentials"));
  variables = {{"AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://127.0.0.1:3"},
               {"AWS_EC2_METADATA_DISABLED", "true"}};
  EXPECT_FALSE(ChooseCredentialSource({}, OnlyVariables(variables)).ok());
}

TEST(Credentials, AProfileIsReadAsEditorsSaveIt) {
  const io::TempDir dir;
  ASSERT_OK(io::ReplaceFile(io::PosixFileSystem(), dir.path(), "keys",
                            "\xEF\xBB\xBF[ work ] # ours\r\n; old\r\nAWS_ACCESS_KEY_ID = id \r\n"
                            "aws_secret_access_key=a/b+c== # new\r\n\r\n"
                            "[default]\r\naws_access_key_id = other\r\naws_session_token = t"));
  const auto source_of = [&](const char* profile) {
    return ChooseCredentialSource(
        {}, OnlyVariables(
                {{"AWS_PROFILE", profile}, {"AWS_SHARED_CREDENTIALS_FILE", dir.path() + "/keys"}}));
  };
  const AccessKeys keys = Must(Must(source_of("work")).fetch({})).keys;
  EXPECT_EQ(Cat(keys.id, " ", keys.secret, " ", keys.session_token), "id a/b+c== ");
  EXPECT_THAT(source_of("wrok"), FailsWith(StatusCode::kPermissionDenied, "\"wrok\""));
}

TEST(Credentials, AreRenewedBeforeTheyExpireAndServeWhileThatFails) {
  ManualClock clock(0);
  int fetches = 0;
  bool is_down = false;
  const auto fetch = [&](const CallContext&) -> absl::StatusOr<ExpiringKeys> {
    if (is_down) return absl::UnavailableError("down");
    return ExpiringKeys{{Cat("id", ++fetches), "secret"}, clock.NowMs() + 3'600'000};
  };
  Credentials credentials({"a role", fetch}, clock);
  const auto id_after_minutes = [&](int minutes) {
    clock.Advance(minutes * 60'000);
    return Must(credentials.Get({})).id;
  };
  EXPECT_EQ(id_after_minutes(0), "id1");
  EXPECT_EQ(id_after_minutes(54), "id1");
  EXPECT_EQ(id_after_minutes(2), "id2");
  credentials.Forget();
  EXPECT_EQ(id_after_minutes(0), "id3");
  is_down = true;
  EXPECT_EQ(id_after_minutes(59), "id3");
  clock.Advance(60'000);
  EXPECT_THAT(credentials.Get({}),
              FailsWith(StatusCode::kUnavailable, "no keys from a role: down"));
}

}  // namespace
}  // namespace millrace::objstore
