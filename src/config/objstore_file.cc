#include "config/objstore_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "base/text_scan.h"
#include "config/strict_yaml.h"
#include "http/net/message.h"
#include "http/net/secret_file.h"

namespace millrace::config {
namespace {

using objstore::S3Config;

// Without the line end that a block scalar or a template leaves.
absl::StatusOr<std::string> SettingText(const YamlValue& value, bool is_required = false) {
  MR_ASSIGN(const std::string text, value.Text());
  const std::string_view trimmed = http::TrimSecret(text);
  if (is_required && trimmed.empty()) return value.Error("a value is missing");
  return std::string(trimmed);
}

// As in Thanos, 0 and an empty text keep the default.
template <typename T>
absl::Status ReadSettingNumber(const YamlValue& value, T min, T max, T& target) {
  MR_ASSIGN(const std::string text, SettingText(value));
  if (text.empty() || text == "0") return absl::OkStatus();
  const std::optional<T> number = ParseInt<T>(text);
  if (!number || *number < min || *number > max)
    return value.Error(Cat("expected a number from ", min, " to ", max));
  target = *number;
  return absl::OkStatus();
}

template <typename T>
absl::Status ReadSettingChoice(const YamlValue& value, const std::map<std::string, T>& choices,
                               T& target) {
  MR_ASSIGN(const std::string text, value.Text());
  if (text.empty()) return absl::OkStatus();
  MR_ASSIGN(target, value.Choice(choices));
  return absl::OkStatus();
}

absl::StatusOr<std::map<std::string, std::string>> SettingPairs(const YamlValue& value) {
  MR_ASSIGN(const YamlMapping mapping, value.Mapping());
  std::map<std::string, std::string> pairs;
  for (const auto& [name, entry] : mapping.entries) {
    MR_ASSIGN(pairs[name], entry.Text());
  }
  return pairs;
}

absl::Status ReadS3Endpoint(const YamlMapping& keys, S3Config& s3) {
  MR_ASSIGN(s3.bucket, SettingText(keys["bucket"], /*is_required=*/true));
  MR_ASSIGN(s3.region, SettingText(keys["region"]));
  MR_ASSIGN(s3.endpoint, SettingText(keys["endpoint"], /*is_required=*/true));
  MR_ASSIGN(const bool is_insecure, keys["insecure"].Bool(false));
  const char* const scheme = is_insecure ? "http://" : "https://";
  if (!absl::StrContains(s3.endpoint, "://")) s3.endpoint = scheme + s3.endpoint;
  if (!s3.endpoint.starts_with(scheme))
    return keys["endpoint"].Error("expected HOST:PORT; for plain HTTP, set insecure: true");
  using enum objstore::BucketLookup;
  return ReadSettingChoice(keys["bucket_lookup_type"],
                           {{"auto", kAuto}, {"virtual-hosted", kVirtualHosted}, {"path", kPath}},
                           s3.lookup);
}

absl::Status ReadS3Credentials(const YamlMapping& keys, S3Config& s3) {
  MR_ASSIGN(s3.access_key, SettingText(keys["access_key"]));
  MR_ASSIGN(s3.secret_key, SettingText(keys["secret_key"], !s3.access_key.empty()));
  if (!s3.secret_key.empty())
    MR_TRY(SettingText(keys["access_key"], /*is_required=*/true).status());
  MR_ASSIGN(s3.session_token, SettingText(keys["session_token"]));
  MR_ASSIGN(s3.sts_endpoint, SettingText(keys["sts_endpoint"]));
  MR_ASSIGN(s3.asks_instance_role, keys["aws_sdk_auth"].Bool(false));
  if (s3.asks_instance_role && !s3.access_key.empty())
    return keys["aws_sdk_auth"].Error("set either this or access_key");
  MR_ASSIGN(const bool is_version_2, keys["signature_version2"].Bool(false));
  if (is_version_2) return keys["signature_version2"].Error("Millrace signs only with version 4");
  return absl::OkStatus();
}

absl::Status ReadS3Http(const YamlValue& value, S3Config& s3) {
  // Those after the first three tune Go's HTTP client, and have no effect here.
  MR_ASSIGN(const YamlMapping keys,
            value.Mapping({"response_header_timeout", "insecure_skip_verify", "tls_config",
                           "idle_conn_timeout", "tls_handshake_timeout", "expect_continue_timeout",
                           "max_idle_conns", "max_idle_conns_per_host", "max_conns_per_host",
                           "disable_compression"}));
  if (const YamlValue timeout = keys["response_header_timeout"]; timeout.is_set()) {
    MR_ASSIGN(const std::string text, timeout.Text());
    const absl::StatusOr<int64_t> timeout_ms = ParseDurationMs(text);
    if (!timeout_ms.ok()) return timeout.Error("expected a duration, as in 2m");
    if (*timeout_ms > 0) s3.timeout_ms = *timeout_ms;
  }
  MR_ASSIGN(const YamlMapping tls,
            keys["tls_config"].Mapping(
                {"ca_file", "cert_file", "key_file", "server_name", "insecure_skip_verify"}));
  s3.tls.names_yaml_keys = true;
  MR_ASSIGN(s3.tls.ca_file, tls["ca_file"].Text());
  MR_ASSIGN(s3.tls.cert_file, tls["cert_file"].Text());
  MR_ASSIGN(s3.tls.key_file, tls["key_file"].Text());
  MR_ASSIGN(s3.tls.server_name, tls["server_name"].Text());
  for (const YamlMapping* place : {&keys, &tls}) {
    MR_ASSIGN(const bool skips, (*place)["insecure_skip_verify"].Bool(false));
    s3.tls.insecure_skip_verify |= skips;
  }
  return absl::OkStatus();
}

absl::Status ReadS3Encryption(const YamlValue& value, S3Config& s3) {
  using enum objstore::Encryption;
  MR_ASSIGN(const YamlMapping keys,
            value.Mapping({"type", "kms_key_id", "kms_encryption_context", "encryption_key"}));
  MR_TRY(ReadSettingChoice(
      keys["type"], {{"SSE-S3", kS3}, {"SSE-KMS", kKms}, {"SSE-C", kCustomerKey}}, s3.encryption));
  MR_ASSIGN(s3.kms_key_id, SettingText(keys["kms_key_id"], s3.encryption == kKms));
  MR_ASSIGN(s3.kms_context, SettingPairs(keys["kms_encryption_context"]));
  MR_ASSIGN(s3.customer_key_file,
            SettingText(keys["encryption_key"], s3.encryption == kCustomerKey));
  if (s3.encryption == kDefault && !(s3.kms_key_id + s3.customer_key_file).empty())
    return keys["type"].Error("a value is missing, so the key would not be used");
  return absl::OkStatus();
}

absl::StatusOr<S3Config> ReadS3Config(const YamlValue& value) {
  MR_ASSIGN(const YamlMapping keys, value.Mapping({"bucket",
                                                   "endpoint",
                                                   "region",
                                                   "insecure",
                                                   "bucket_lookup_type",
                                                   "access_key",
                                                   "secret_key",
                                                   "session_token",
                                                   "aws_sdk_auth",
                                                   "sts_endpoint",
                                                   "signature_version2",
                                                   "http_config",
                                                   "sse_config",
                                                   "put_user_metadata",
                                                   "part_size",
                                                   "disable_multipart",
                                                   "send_content_md5",
                                                   "list_objects_version",
                                                   "max_retries",
                                                   "trace",
                                                   "disable_dualstack"}));
  S3Config s3;
  MR_TRY(ReadS3Endpoint(keys, s3));
  MR_TRY(ReadS3Credentials(keys, s3));
  MR_TRY(ReadS3Http(keys["http_config"], s3));
  MR_TRY(ReadS3Encryption(keys["sse_config"], s3));
  MR_ASSIGN(s3.put_metadata, SettingPairs(keys["put_user_metadata"]));
  MR_TRY(ReadSettingNumber(keys["part_size"], S3Config::kMinPartBytes, S3Config::kMaxPartBytes,
                           s3.part_bytes));
  MR_ASSIGN(const bool disables_multipart, keys["disable_multipart"].Bool(false));
  s3.uses_multipart = !disables_multipart;
  MR_ASSIGN(s3.sends_content_md5, keys["send_content_md5"].Bool(true));
  MR_TRY(ReadSettingChoice(keys["list_objects_version"], {{"v1", true}, {"v2", false}},
                           s3.lists_with_v1));
  MR_TRY(ReadSettingNumber(keys["max_retries"], 1, 1000, s3.max_retries));
  MR_ASSIGN(const YamlMapping trace, keys["trace"].Mapping({"enable"}));
  MR_ASSIGN(s3.logs_requests, trace["enable"].Bool(false));
  return s3;
}

}  // namespace

absl::StatusOr<objstore::BucketConfig> ParseObjstoreConfig(std::string_view yaml) {
  MR_ASSIGN(const YamlValue file, YamlValue::Load(yaml, YamlContent::kSecret));
  MR_ASSIGN(const YamlMapping keys, file.Mapping({"type", "config", "prefix"}));
  objstore::BucketConfig config;
  MR_ASSIGN(const std::string prefix, SettingText(keys["prefix"]));
  config.prefix = http::TrimAny(prefix, "/");
  MR_ASSIGN(const std::string type, SettingText(keys["type"]));
  if (EqualsIgnoreCase(type, "S3")) {
    MR_ASSIGN(config.store, ReadS3Config(keys["config"]));
  } else if (EqualsIgnoreCase(type, "FILESYSTEM")) {
    MR_ASSIGN(const YamlMapping folder, keys["config"].Mapping({"directory"}));
    MR_ASSIGN(std::string directory, SettingText(folder["directory"], /*is_required=*/true));
    config.store = objstore::FolderConfig{std::move(directory)};
  } else {
    return keys["type"].Error("expected S3 or FILESYSTEM");
  }
  return config;
}

absl::StatusOr<objstore::BucketConfig> LoadObjstoreConfig(const std::string& path) {
  const absl::StatusOr<std::string> yaml = http::ReadSecretFile(path);
  MR_TRY(Annotate(yaml.status(), "--objstore.config-file"));
  absl::StatusOr<objstore::BucketConfig> config = ParseObjstoreConfig(*yaml);
  MR_TRY(Annotate(config.status(), Cat(path, " (--objstore.config-file)")));
  return config;
}

}  // namespace millrace::config
