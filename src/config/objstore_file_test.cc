#include "config/objstore_file.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::config {
namespace {

TEST(ObjstoreFile, TakesEveryKeyOfThanosWithItsEmptyValue) {
  const objstore::BucketConfig config = Must(ParseObjstoreConfig(R"(
type: s3
prefix: /a/b/
config: {bucket: metrics, endpoint: "localhost:9000", region: "", disable_dualstack: false,
  aws_sdk_auth: false, access_key: "id\n", secret_key: 0123, insecure: false, session_token: "",
  signature_version2: false, put_user_metadata: {}, trace: {enable: false}, max_retries: 0,
  list_objects_version: "", bucket_lookup_type: auto, send_content_md5: true, sts_endpoint: "",
  disable_multipart: false, part_size: 67108864,
  sse_config: {type: "", kms_key_id: "", kms_encryption_context: {}, encryption_key: ""},
  http_config: {idle_conn_timeout: 1m30s, response_header_timeout: 1m, insecure_skip_verify: false,
    tls_handshake_timeout: 10s, expect_continue_timeout: 1s, max_idle_conns: 100,
    max_idle_conns_per_host: 100, max_conns_per_host: 0, disable_compression: false,
    tls_config: {ca_file: "", cert_file: "", key_file: "", server_name: "",
                 insecure_skip_verify: false}}}
)"));
  const auto& s3 = std::get<objstore::S3Config>(config.store);
  EXPECT_EQ(config.prefix, "a/b");
  EXPECT_EQ(Cat(s3.endpoint, " ", s3.access_key, " ", s3.secret_key),
            "https://localhost:9000 id 0123");
  EXPECT_EQ(s3.part_bytes, 64 << 20);
  EXPECT_EQ(s3.timeout_ms, 60'000);
  EXPECT_EQ(s3.max_retries, 10);
  EXPECT_FALSE(s3.asks_instance_role);
  EXPECT_FALSE(s3.tls.insecure_skip_verify);
}

TEST(ObjstoreFile, NamesEachMistakeAndQuotesNothing) {
  for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
           {"secret_key:hunter2: x", "line 5: config: unknown key"},
           {"secret_key: hunter2", "access_key: a value is missing"},
           {"access_key: hunter2", "secret_key: a value is missing"},
           {"part_size: hunter2", "part_size: expected a number from 5242880"},
           {"part_size: 1000", "part_size: expected a number from 5242880"},
           {"signature_version2: true", "only with version 4"},
           {"http_config: {response_header_timeout: hunter2}", "expected a duration"},
           {"sse_config: {type: SSE-KMS}", "kms_key_id: a value is missing"},
           {"sse_config: {kms_key_id: hunter2}", "the key would not be used"}}) {
    const auto config =
        ParseObjstoreConfig("type: S3\nconfig:\n  bucket: b\n  endpoint: localhost\n  " + line);
    EXPECT_THAT(config, FailsWith(absl::StatusCode::kInvalidArgument, cause));
    EXPECT_THAT(config, testing::Not(FailsWith(absl::StatusCode::kInvalidArgument, "hunter2")));
  }
  EXPECT_THAT(ParseObjstoreConfig("type: S3\nconfig: {bucket: b, endpoint: 'http://localhost'}"),
              FailsWith(absl::StatusCode::kInvalidArgument, "set insecure: true"));
  EXPECT_THAT(ParseObjstoreConfig("type: GCS"),
              FailsWith(absl::StatusCode::kInvalidArgument, "expected S3 or FILESYSTEM"));
}

}  // namespace
}  // namespace millrace::config
