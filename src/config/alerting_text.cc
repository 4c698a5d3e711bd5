#include "config/alerting_text.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <yaml-cpp/yaml.h>

#include "base/text_scan.h"
#include "config/relabel_text.h"

namespace millrace::config {
namespace {

using notifier::Access;
using notifier::AlertmanagerSet;
using notifier::Secret;
using notifier::TargetGroup;

bool IsHeaderToken(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  });
}

// The value of `key`, or the path in KEY_file.
absl::StatusOr<Secret> ParseSecret(const YamlMapping& keys, const std::string& key) {
  Secret secret;
  MR_ASSIGN(secret.text, keys[key].Text());
  MR_ASSIGN(secret.file, keys[key + "_file"].Text());
  if (secret.text.empty() || secret.file.empty()) return secret;
  return keys[key].Error(Cat("set either this or ", key, "_file"));
}

absl::Status ParseAlertCredentials(const YamlMapping& keys, Access& access) {
  MR_ASSIGN(access.credential, ParseSecret(keys, "bearer_token"));
  if (!access.credential.empty()) access.scheme = "Bearer";
  if (!access.scheme.empty() + keys["basic_auth"].is_set() + keys["authorization"].is_set() > 1)
    return keys.self.Error("set only one of basic_auth, authorization and bearer_token");
  if (keys["basic_auth"].is_set()) {
    MR_ASSIGN(const YamlMapping basic, keys["basic_auth"].Mapping({"username", "username_file",
                                                                   "password", "password_file"}));
    access.scheme = "Basic";
    MR_ASSIGN(access.username, ParseSecret(basic, "username"));
    MR_ASSIGN(access.credential, ParseSecret(basic, "password"));
    if (access.username.empty()) return basic["username"].Error("a value is missing");
  } else if (keys["authorization"].is_set()) {
    MR_ASSIGN(const YamlMapping given,
              keys["authorization"].Mapping({"type", "credentials", "credentials_file"}));
    MR_ASSIGN(access.scheme, given["type"].Text());
    if (access.scheme.empty()) access.scheme = "Bearer";
    if (EqualsIgnoreCase(access.scheme, "Basic")) return given["type"].Error("use basic_auth");
    if (!IsHeaderToken(access.scheme)) return given["type"].Error("expected one word, like Bearer");
    MR_ASSIGN(access.credential, ParseSecret(given, "credentials"));
    if (access.credential.empty()) return given["credentials"].Error("a value is missing");
  }
  return absl::OkStatus();
}

absl::Status ParseAlertHeaders(const YamlValue& section, Access& access) {
  constexpr std::string_view kReserved[] = {"Authorization",    "Host",           "Content-Type",
                                            "Content-Encoding", "Content-Length", "Connection",
                                            "Transfer-Encoding"};
  MR_ASSIGN(const YamlMapping headers, section.Mapping());
  for (const auto& [name, header] : headers.entries) {
    if (!IsHeaderToken(name)) return header.Error("this is not the name of a header");
    for (const std::string_view reserved : kReserved) {
      if (EqualsIgnoreCase(name, reserved)) return header.Error(Cat("Millrace sets ", reserved));
    }
    MR_ASSIGN(const YamlMapping keys, header.Mapping({"values", "secrets", "files"}));
    for (const auto& [kind, list] : keys.entries) {
      MR_ASSIGN(const std::vector<std::string> texts, list.Texts());
      for (const std::string& text : texts)
        access.headers.emplace_back(name, kind == "files" ? Secret{.file = text} : Secret{text});
    }
  }
  return absl::OkStatus();
}

absl::Status ParseAlertTls(const YamlValue& section, http::ClientAccess& tls) {
  MR_ASSIGN(const YamlMapping keys, section.Mapping({"ca_file", "cert_file", "key_file",
                                                     "server_name", "insecure_skip_verify"}));
  for (const auto& [key, text] : {std::pair("ca_file", &tls.ca_file),
                                  {"cert_file", &tls.cert_file},
                                  {"key_file", &tls.key_file},
                                  {"server_name", &tls.server_name}}) {
    MR_ASSIGN(*text, keys[key].Text());
  }
  MR_ASSIGN(tls.insecure_skip_verify, keys["insecure_skip_verify"].Bool(false));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<TargetGroup>> ParseTargetGroups(const YamlValue& list) {
  MR_ASSIGN(const std::vector<YamlValue> entries, list.List());
  std::vector<TargetGroup> groups;
  for (const YamlValue& entry : entries) {
    MR_ASSIGN(const YamlMapping keys, entry.Mapping({"targets", "labels"}));
    TargetGroup& group = groups.emplace_back();
    MR_ASSIGN(group.addresses, keys["targets"].Texts());
    MR_ASSIGN(const YamlMapping labels, keys["labels"].Mapping());
    for (const auto& [name, value] : labels.entries) {
      MR_ASSIGN(std::string text, value.Text());
      notifier::SetLabel(group.labels, name, std::move(text));
    }
  }
  return groups;
}

// JSON is YAML too.
absl::StatusOr<std::vector<TargetGroup>> ParseTargetFile(std::string_view contents) {
  MR_ASSIGN(const YamlValue list, YamlValue::Load(contents, YamlContent::kSecret));
  return ParseTargetGroups(list);
}

absl::Status ParseAlertTargets(const YamlMapping& keys, AlertmanagerSet& set) {
  MR_ASSIGN(set.static_groups, ParseTargetGroups(keys["static_configs"]));
  MR_ASSIGN(const std::vector<YamlValue> sources, keys["file_sd_configs"].List());
  for (const YamlValue& source : sources) {
    // The files are read every second, whatever the interval.
    MR_ASSIGN(const YamlMapping files, source.Mapping({"files", "refresh_interval"}));
    MR_ASSIGN(const std::vector<std::string> patterns, files["files"].Texts());
    if (patterns.empty()) return files["files"].Error("a value is missing");
    set.file_patterns.insert(set.file_patterns.end(), patterns.begin(), patterns.end());
  }
  MR_ASSIGN(set.target_rules, ParseRelabelRules(keys["relabel_configs"]));
  if (keys["scheme"].is_set()) {
    MR_ASSIGN(set.scheme,
              keys["scheme"].Choice<std::string>({{"http", "http"}, {"https", "https"}}));
  }
  MR_ASSIGN(set.path_prefix, keys["path_prefix"].Text());
  return absl::OkStatus();
}

// Says why a key of Prometheus's cannot be used, where "unknown key" would mislead.
absl::Status RefuseUnsupportedKeys(const YamlValue& entry) {
  MR_ASSIGN(const YamlMapping keys, entry.Mapping());
  for (const auto& [key, value] : keys.entries) {
    if (key.ends_with("_sd_configs") && key != "file_sd_configs" && IsHeaderToken(key)) {
      return value.Error(Cat(key,
                             " is not supported; list the Alertmanagers in static_configs, "
                             "or have a program write them to a file of file_sd_configs"));
    }
    if (key == "sigv4" || key == "oauth2")
      return value.Error(Cat(key, " is not supported; use basic_auth, authorization or a proxy"));
    if (key == "proxy_url" || key == "no_proxy" || key == "proxy_connect_header")
      return value.Error(Cat(key,
                             " is not supported; set HTTP_PROXY, HTTPS_PROXY and NO_PROXY, and "
                             "proxy_from_environment"));
  }
  return absl::OkStatus();
}

absl::StatusOr<AlertmanagerSet> ParseAlertmanagerSet(const YamlValue& entry) {
  MR_TRY(RefuseUnsupportedKeys(entry));
  // enable_http2 has no effect.
  MR_ASSIGN(const YamlMapping keys,
            entry.Mapping({"static_configs", "file_sd_configs", "relabel_configs",
                           "alert_relabel_configs", "scheme", "path_prefix", "timeout",
                           "api_version", "basic_auth", "authorization", "bearer_token",
                           "bearer_token_file", "http_headers", "tls_config", "follow_redirects",
                           "enable_http2", "proxy_from_environment"}));
  AlertmanagerSet set;
  MR_TRY(ParseAlertTargets(keys, set));
  MR_ASSIGN(set.alert_rules, ParseRelabelRules(keys["alert_relabel_configs"]));
  MR_ASSIGN(const std::string version, keys["api_version"].Text());
  if (!version.empty() && version != "v2") return keys["api_version"].Error("only v2 is supported");
  if (keys["timeout"].is_set()) {
    MR_ASSIGN(set.access.timeout_ms, keys["timeout"].Parse(ParseDurationMs));
    if (set.access.timeout_ms == 0) return keys["timeout"].Error("must be more than 0");
  }
  MR_TRY(ParseAlertCredentials(keys, set.access));
  MR_TRY(ParseAlertHeaders(keys["http_headers"], set.access));
  MR_TRY(ParseAlertTls(keys["tls_config"], set.access.tls));
  MR_ASSIGN(set.access.follows_redirects, keys["follow_redirects"].Bool(true));
  MR_ASSIGN(set.access.uses_proxy_variables, keys["proxy_from_environment"].Bool(false));
  return set;
}

void ShowAccess(const Access& access, YAML::Node& node) {
  constexpr const char* kHidden = "<secret>";
  node["timeout"] = FormatDuration(access.timeout_ms);
  if (access.scheme == "Basic") {
    for (const char* key : {"username", "password"}) node["basic_auth"][key] = kHidden;
  } else if (!access.scheme.empty()) {
    node["authorization"]["credentials"] = kHidden;
  }
  for (const auto& [name, value] : access.headers)
    node["http_headers"][name]["secrets"].push_back(kHidden);
  for (const auto& [key, text] : {std::pair("ca_file", access.tls.ca_file),
                                  {"cert_file", access.tls.cert_file},
                                  {"key_file", access.tls.key_file.empty() ? "" : kHidden},
                                  {"server_name", access.tls.server_name}}) {
    if (!text.empty()) node["tls_config"][key] = text;
  }
  if (access.tls.insecure_skip_verify) node["tls_config"]["insecure_skip_verify"] = true;
  if (!access.follows_redirects) node["follow_redirects"] = false;
  if (access.uses_proxy_variables) node["proxy_from_environment"] = true;
}

YAML::Node AlertmanagerSetAsYaml(const AlertmanagerSet& set) {
  YAML::Node node;
  node["scheme"] = set.scheme;
  if (!set.path_prefix.empty()) node["path_prefix"] = set.path_prefix;
  ShowAccess(set.access, node);
  for (const TargetGroup& group : set.static_groups) {
    YAML::Node entry;
    // Relabelling may drop or change a target that holds a password.
    for (const std::string& address : group.addresses)
      entry["targets"].push_back(address.find('@') == address.npos ? address : "<secret>");
    if (!group.labels.empty()) entry["labels"] = group.labels;
    node["static_configs"].push_back(entry);
  }
  if (!set.file_patterns.empty()) {
    YAML::Node entry;
    entry["files"] = set.file_patterns;
    node["file_sd_configs"].push_back(entry);
  }
  if (!set.target_rules.empty()) node["relabel_configs"] = RelabelRulesAsYaml(set.target_rules);
  if (!set.alert_rules.empty()) node["alert_relabel_configs"] = RelabelRulesAsYaml(set.alert_rules);
  return node;
}

}  // namespace

absl::StatusOr<notifier::Settings> ParseAlerting(const YamlValue& section) {
  MR_ASSIGN(const YamlMapping keys,
            section.AsSecret().Mapping({"alertmanagers", "alert_relabel_configs"}));
  notifier::Settings settings = {.parse_target_file = ParseTargetFile};
  MR_ASSIGN(settings.alert_rules, ParseRelabelRules(keys["alert_relabel_configs"]));
  MR_ASSIGN(const std::vector<YamlValue> entries, keys["alertmanagers"].List());
  for (const YamlValue& entry : entries) {
    MR_ASSIGN(settings.sets.emplace_back(), ParseAlertmanagerSet(entry));
  }
  return settings;
}

YAML::Node AlertingAsYaml(const notifier::Settings& settings) {
  YAML::Node node;
  if (!settings.alert_rules.empty())
    node["alert_relabel_configs"] = RelabelRulesAsYaml(settings.alert_rules);
  for (const AlertmanagerSet& set : settings.sets)
    node["alertmanagers"].push_back(AlertmanagerSetAsYaml(set));
  return node;
}

}  // namespace millrace::config
