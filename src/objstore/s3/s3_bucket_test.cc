// Faults between the client and the server are in tests/test_s3.py.

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "objstore/s3/s3_client.h"
#include "objstore/testing/bucket_contract.h"
#include "objstore/testing/s3_server.h"

namespace millrace::objstore {
namespace {

using absl::StatusCode;

std::unique_ptr<Bucket> OpenS3(const S3Config& config, const std::string& prefix = "") {
  return Must(OpenBucket({config, prefix}, OnlyVariables()));
}

void ExpectLargeObjectsInParts(S3Config config) {
  config.part_bytes = S3Config::kMinPartBytes;
  config.encryption = Encryption::kKms;
  config.kms_key_id = "test-key";
  config.kms_context = {{"for", "tests"}};
  config.put_metadata = {{"Team", "two  blanks"}};
  const auto bucket = OpenS3(config, "large");
  const std::string bytes = PatternOfSize(config.part_bytes + 100);
  ASSERT_OK(bucket->Put("object", bytes));
  EXPECT_TRUE(Must(bucket->Get("object")) == bytes);
  EXPECT_EQ(Must(bucket->GetRange("object", config.part_bytes - 9, 50)),
            bytes.substr(config.part_bytes - 9, 50));
  config.kms_key_id = "no-such-key";
  config.max_retries = 1;
  EXPECT_FALSE(OpenS3(config)->Put("other", "x").ok());
}

void ExpectUploadsAreAborted(const S3Config& config) {
  const auto client = Must(S3Client::Create(config, OnlyVariables(), SystemClock()));
  const auto begin = [&](const std::string& key) {
    const S3Request request = {"POST", key, {{"uploads", ""}},
                               {},     "",  "InitiateMultipartUploadResult"};
    const std::string upload = Must(client->Send(request, {})).xml["UploadId"].text;
    return S3Request{"PUT", key, {{"partNumber", "1"}, {"uploadId", upload}}, {}, "x"};
  };
  const S3Request ours = begin("ours/a");
  const S3Request theirs = begin("theirs/a");
  ASSERT_OK(OpenS3(config, "ours")->AbortUploads("a"));
  EXPECT_THAT(client->Send(ours, {}), FailsWith(StatusCode::kNotFound, "NoSuchUpload"));
  EXPECT_OK(client->Send(theirs, {}));
}

void ExpectMistakesAreNamed(const S3Config& right) {
  const auto error_with = [&](std::string S3Config::*setting, const char* value) {
    S3Config config = right;
    config.*setting = value;
    return OpenS3(config)->Get("a").status();
  };
  EXPECT_THAT(error_with(&S3Config::secret_key, "wrong"),
              FailsWith(StatusCode::kPermissionDenied, "SignatureDoesNotMatch"));
  EXPECT_THAT(error_with(&S3Config::access_key, "nobody"),
              FailsWith(StatusCode::kPermissionDenied, "to the keys of access_key"));
  EXPECT_THAT(error_with(&S3Config::bucket, "other"),
              FailsWith(StatusCode::kFailedPrecondition, "NoSuchBucket"));
  EXPECT_THAT(error_with(&S3Config::region, "eu-west-1"),
              FailsWith(StatusCode::kFailedPrecondition, "region eu-test-1, not in eu-west-1"));
  EXPECT_THAT(error_with(&S3Config::region, ""), FailsWith(StatusCode::kNotFound, "NoSuchKey"));
  const ManualClock yesterday(SystemClock().NowMs() - 86'400'000);
  EXPECT_THAT(Must(OpenBucket({right}, OnlyVariables(), yesterday))->Get("a"),
              FailsWith(StatusCode::kFailedPrecondition, "clock"));
}

// One test, since each has a process of its own and would start a server.
TEST(S3Bucket, WorksWithARealServer) {
  const S3Server server(MILLRACE_S3_SERVER);
  if (!server.is_running()) GTEST_SKIP() << "scripts/s3-server did not start";
  S3Config config = server.config();
  ASSERT_OK(OpenS3(config)->Put("a store-2/stranger", "x"));
  config.list_page_keys = 2;
  ExpectBucketContract(*OpenS3(config, "a store"));
  config.lists_with_v1 = true;
  config.encryption = Encryption::kS3;
  ExpectBucketContract(*OpenS3(config, "v1"));

  ExpectLargeObjectsInParts(server.config());
  ExpectUploadsAreAborted(server.config());
  ExpectMistakesAreNamed(server.config());
}

TEST(S3Bucket, ASilentServerEndsACallAtItsDeadlineOrAfterItsRetries) {
  const SilentPort port;
  S3Config config = {.bucket = "metrics",
                     .endpoint = Cat("http://127.0.0.1:", port.number()),
                     .access_key = "id",
                     .secret_key = "secret"};
  const auto soon = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
  EXPECT_THAT(OpenS3(config)->Get("a", {.deadline = soon}),
              FailsWith(StatusCode::kDeadlineExceeded, "s3://metrics/a"));
  config.timeout_ms = 10;
  config.max_retries = 2;
  EXPECT_THAT(OpenS3(config)->Get("a"), FailsWith(StatusCode::kUnavailable, "tried 3 times"));
}

TEST(S3Address, FollowsTheEndpoint) {
  const auto address = [](const char* bucket, const char* endpoint) {
    const S3Address found =
        Must(S3Address::Of({.bucket = bucket, .endpoint = endpoint}, OnlyVariables()));
    return Cat(found.host, found.bucket_path, " ", found.region);
  };
  EXPECT_EQ(address("b", "https://s3.amazonaws.com"), "b.s3.amazonaws.com us-east-1");
  EXPECT_EQ(address("b", "https://s3.dualstack.eu-west-1.amazonaws.com:443"),
            "b.s3.dualstack.eu-west-1.amazonaws.com eu-west-1");
  EXPECT_EQ(address("a.b", "https://s3-us-west-2.amazonaws.com"),
            "s3-us-west-2.amazonaws.com/a.b us-west-2");
  EXPECT_EQ(address("b", "http://[::1]:9000"), "[::1]:9000/b us-east-1");
  EXPECT_THAT(S3Address::Of({.bucket = "b", .endpoint = "https://localhost/b"}, OnlyVariables()),
              FailsWith(StatusCode::kInvalidArgument, "no path"));
}

// The example "GET Object" of Amazon's description of the signature.
TEST(Signature, MatchesAmazonsExample) {
  Fields headers = {{"host", "examplebucket.s3.amazonaws.com"}, {"range", "bytes=0-9"}};
  Sign({"GET", "/test.txt", "", Sha256Hex(""), "us-east-1", 1'369'353'600'000},
       {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}, headers);
  EXPECT_THAT(
      headers["authorization"],
      testing::EndsWith("f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"));
}

TEST(Xml, ReadsEntitiesAndRefusesWhatIsCutShortOrEndless) {
  EXPECT_EQ(Must(XmlElement::Parse(" \n<?xml version='1.0'?><a><b>&#34;&amp;</b></a>"))["b"].text,
            "\"&");
  std::string deep;
  for (int i = 0; i < 100'000; ++i) deep += "<a>";
  for (const std::string& text : {std::string(), std::string("<a><b>1</b>"), deep})
    EXPECT_THAT(XmlElement::Parse(text), FailsWith(StatusCode::kUnavailable, "XML"));
}

}  // namespace
}  // namespace millrace::objstore
