// config_file: the file of --config.file, and then, as a second part, a file of Alertmanagers.
// access_file: by its first byte, a web config file (W), a bucket's config (B), or a shared
// credentials file of AWS (A).
//
// No file that an input names is opened, and nothing is sent.

#include "config/config_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include <absl/strings/ascii.h>

#include "config/objstore_file.h"
#include "config/strict_yaml.h"
#include "config/web_config_text.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "http/auth/web_policy.h"
#include "notifier/targets.h"
#include "objstore/s3/s3_client.h"

namespace millrace {
namespace {

// The seeds have this in each secret.
constexpr std::string_view kSecretMark = "s3cret";

// As Succeeded(), for a file that no error may quote.
bool SucceededDiscreetly(const absl::Status& status, absl::StatusCode code = kBadInput) {
  if (status.ToString().find(kSecretMark) != std::string::npos) ReportFinding(status.ToString());
  return Succeeded(status, {code});
}

// Each rule may multiply the labels' size, as it does in Prometheus, so this stops at large ones.
void CheckRelabelling(std::span<const notifier::RelabelRule> rules) {
  notifier::LabelMap labels = {{"__address__", "am:9093"}, {"a", "1"}, {"team", "\xc3\x84pfel"}};
  for (const notifier::RelabelRule& rule : rules) {
    if (!notifier::Relabel({&rule, 1}, labels)) return;
    size_t bytes = 0;
    for (const auto& [name, value] : labels) {
      MR_CHECK(!name.empty() && !value.empty());
      bytes += name.size() + value.size();
    }
    if (bytes > 500) return;
  }
}

void CheckAlerting(const notifier::Settings& settings, std::string_view target_file) {
  CheckRelabelling(settings.alert_rules);
  const auto listed = settings.parse_target_file(target_file);
  SucceededDiscreetly(listed.status());
  for (notifier::AlertmanagerSet set : settings.sets) {
    CheckRelabelling(set.alert_rules);
    CheckRelabelling(set.target_rules);
    if (set.target_rules.size() > 1) set.target_rules.resize(1);
    if (listed.ok()) std::ranges::copy(*listed, std::back_inserter(set.static_groups));
    notifier::Targets targets;
    for (const notifier::TargetGroup& group : set.static_groups)
      Succeeded(notifier::AddTargets(set, group, targets), {kBadInput});
    for (const std::string& url : targets.active)
      MR_CHECK(url.find_first_of(" \r\n") == std::string::npos);
  }
}

void FuzzConfigFile(std::string_view input) {
  std::vector<std::string_view> parts = SplitParts(input);
  parts.resize(2);
  absl::StatusOr<config::Config> parsed = config::ParseConfig(parts[0]);
  if (!Succeeded(parsed.status(), {kBadInput})) return;
  CheckAlerting(parsed->alerting, parts[1]);

  parsed->series.drop.clear();  // They are shown as <secret>.
  const std::string shown = config::FormatShownConfig(*parsed);
  // yaml-cpp replaces what it cannot print, and leaves a key named << without quotes.
  const auto is_plain = [](char c) { return c == '\n' || (absl::ascii_isprint(c) && c != '\\'); };
  if (!std::ranges::all_of(parts[0], is_plain) || shown.find("<<") != std::string::npos) return;
  RequireEqual("the shown config, read again",
               config::FormatShownConfig(Require(config::ParseConfig(shown))), shown);
}

std::vector<std::string> ConfigFileSeeds() {
  std::vector<std::string> seeds = {R"(retention:
  - &dev {selector: '{env="dev"}', keep: 1w2d, priority: 1}
  - <<: *dev
    selector: '{__name__=~"billing_.+"}'
    keep: 0 # For ever
drop:
  - selector: up{job!~"a|b"}
)",
                                    R"(limits:
  series: 100
  idle_timeout: 20m
  per_metric: {series: 10, except: {up: 0}}
  per_label: [{label: cluster, series: 20, except: {"1": 30}}]
  per_tenant:
    series: 10
    samples_per_second: 20
    except:
      pay: {series: 0, queries_per_second: 5, concurrent_queries: 2}
)",
                                    R"(otlp:
  translation_strategy: NoTranslation
  promote_all_resource_attributes: true
  ignore_resource_attributes: [a.b, c]
  convert_histograms_to_nhcb: false
global:
  evaluation_interval: 15s
  rule_query_offset: 1m
  external_labels: {site: a}
rule_files: ['*.yml']
tenant_rule_files: {pay: [pay.yml]}
)",
                                    R"(alerting:
  alert_relabel_configs:
    - {source_labels: [a, team], separator: '-', regex: '(?P<n>.)-(.*)', target_label: '${n}x'}
    - {action: hashmod, source_labels: [a], modulus: 3, target_label: shard}
    - {action: labelmap, regex: 't(.+)', replacement: 'x_$1'}
    - {action: lowercase, source_labels: [team], target_label: b}
    - {action: labeldrop, regex: a}
    - {action: keepequal, source_labels: [b], target_label: team}
  alertmanagers:
    - static_configs: [{targets: ['am:9093']}]
)",
                                    R"(alerting:
  alertmanagers:
    - scheme: https
      path_prefix: /a/b
      timeout: 5s
      api_version: v2
      static_configs: [{targets: ['am:9093', '[::1]:1'], labels: {a: b}}]
      file_sd_configs: [{files: [a.json], refresh_interval: 5m}]
      relabel_configs: [{source_labels: [a], target_label: __alerts_path__}]
      basic_auth: {username: u, password_file: p}
      http_headers: {X-A: {values: [a], secrets: [b], files: [c]}}
      tls_config: {ca_file: a, key_file: b, server_name: c, insecure_skip_verify: true}
      follow_redirects: false
    - authorization: {type: Token, credentials: t}
--
[{"targets": ["other:9093"], "labels": {"a": "s3cret", "__scheme__": "http"}}]
)"};
  for (const std::string& seed : seeds) Require(config::ParseConfig(SplitParts(seed)[0]));
  return seeds;
}

// Empty unless `value` is a mapping.
std::map<std::string, config::YamlValue> EntriesOf(const config::YamlValue& value) {
  const absl::StatusOr<config::YamlMapping> mapping = value.Mapping();
  return mapping.ok() ? mapping->entries : std::map<std::string, config::YamlValue>();
}

// Whether a key within `depth` levels ends in _file. A search of the text would miss an escaped
// one.
bool NamesAFile(const config::YamlValue& value, int depth) {
  return depth > 0 && std::ranges::any_of(EntriesOf(value), [depth](const auto& entry) {
           return entry.first.ends_with("_file") || NamesAFile(entry.second, depth - 1);
         });
}

// Returns whether it is valid, as the next two do.
bool CheckWebConfig(std::string_view yaml) {
  const auto document = config::YamlValue::Load(yaml, config::YamlContent::kSecret);
  if (!SucceededDiscreetly(document.status())) return false;
  // The second test fails once aliases have ended the search early.
  if (NamesAFile(*document, 3) || !document->Mapping().ok()) return false;
  const absl::StatusOr<http::WebConfig> web = config::ParseWebConfig(yaml, "");
  if (!SucceededDiscreetly(web.status())) return false;
  const http::WebPolicy policy(*web, nullptr, nullptr);
  MR_CHECK(policy.needs_credential() == !(web->users.empty() && web->tokens.empty()));
  MR_CHECK(policy.credentials().Identify("Bearer ").principal == nullptr);
  MR_CHECK(policy.PassRateLimit());
  MR_CHECK(std::ranges::count(policy.header_lines(), '\n') == std::ssize(web->headers));
  return true;
}

bool CheckBucketConfig(std::string_view yaml) {
  const absl::StatusOr<objstore::BucketConfig> bucket = config::ParseObjstoreConfig(yaml);
  if (!SucceededDiscreetly(bucket.status())) return false;
  Succeeded(objstore::CheckKey(bucket->prefix), {kBadInput});
  const auto* s3 = std::get_if<objstore::S3Config>(&bucket->store);
  if (s3 == nullptr) return true;
  const auto address = objstore::S3Address::Of(*s3, [](const char*) { return ""; });
  if (!Succeeded(address.status(), {kBadInput})) return false;
  MR_CHECK(Cat(address->host, address->region).find_first_of(" /@\r\n") == std::string::npos);
  return true;
}

// With a named profile, no other source of keys is tried.
bool CheckAwsProfile(std::string_view text) {
  static const int file = memfd_create("credentials", 0);
  MR_CHECK(ftruncate(file, 0) == 0 &&
           pwrite(file, text.data(), text.size(), 0) == std::ssize(text));
  const auto source = objstore::ChooseCredentialSource({}, [](std::string_view name) {
    if (name == "AWS_SHARED_CREDENTIALS_FILE") return Cat("/proc/self/fd/", file);
    return Cat(name == "AWS_PROFILE" ? "p" : "");
  });
  const bool is_denied = absl::IsPermissionDenied(source.status());
  return SucceededDiscreetly(source.status(), is_denied ? source.status().code() : kBadInput);
}

bool CheckAccessFile(std::string_view input) {
  const auto kind = static_cast<char>(TakeByte(input));
  if (kind == 'A') return CheckAwsProfile(input);
  return kind == 'B' ? CheckBucketConfig(input) : CheckWebConfig(input);
}

void FuzzAccessFile(std::string_view input) { CheckAccessFile(input); }

std::vector<std::string> AccessFileSeeds() {
  std::vector<std::string> seeds = {
      R"(Wtls_server_config:
  cert: s3cret
  key: |
    s3cret
  client_ca: s3cret
  client_auth_type: RequireAndVerifyClientCert
  client_allowed_sans: [a.example]
  min_version: TLS12
  max_version: TLS13
  cipher_suites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]
  curve_preferences: [X25519]
client_cert_rights: {a.example: [read]}
client_cert_tenants: {a.example: all}
)",
      R"(Whttp_server_config:
  http2: false
  headers: {X-Frame-Options: deny, Content-Security-Policy: "a\nb"}
rate_limit: {interval: 10ms, burst: 5}
)",
      Cat("Wbasic_auth_users:\n  ann: $2y$04$s3cret", std::string(47, 'a'), R"(
basic_auth_rights: {ann: &all [read, write, admin]}
basic_auth_tenants: {ann: [a, b]}
bearer_tokens:
  one: &one {token: s3cret0123456789, rights: *all, tenants: [a]}
  two: {<<: *one, token: ~, token_sha256: )",
          std::string(64, 'a'), "}\n"),
      R"(Btype: S3
prefix: /a/b/
config:
  bucket: b
  endpoint: s3.eu-west-1.amazonaws.com:443
  insecure: false
  bucket_lookup_type: auto
  access_key: a
  secret_key: s3cret
  http_config: {response_header_timeout: 2m, tls_config: {server_name: a}}
  sse_config: {type: SSE-KMS, kms_key_id: k, kms_encryption_context: {a: b}}
  put_user_metadata: {a: b}
  part_size: 67108864
  list_objects_version: v1
  max_retries: 3
  trace: {enable: true}
)",
      "Btype: FILESYSTEM\nconfig: {directory: s3cret}\n",
      "A[other]\n# A\n[p]\naws_access_key_id = a\r\naws_secret_access_key=s3cret ; b\n"};
  for (const std::string& seed : seeds) MR_CHECK(CheckAccessFile(seed));
  return seeds;
}

}  // namespace

const FuzzTarget kConfigFileTarget = {"config_file", FuzzConfigFile, ConfigFileSeeds};
const FuzzTarget kAccessFileTarget = {"access_file", FuzzAccessFile, AccessFileSeeds};

}  // namespace millrace
