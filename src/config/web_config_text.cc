#include "config/web_config_text.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/time/time.h>

#include "base/text.h"
#include "config/strict_yaml.h"
#include "http/auth/credentials.h"
#include "http/net/secret_file.h"

namespace millrace::config {
namespace {

constexpr size_t kMinTokenBytes = 16;

// The contents of the file under KEY_file, or else the text under `key`.
absl::StatusOr<std::string> TextOrFile(const YamlMapping& keys, const std::string& key,
                                       const std::string& dir) {
  const YamlValue file = keys[key + "_file"];
  MR_ASSIGN(const std::string path, file.Text());
  if (path.empty()) return keys[key].Text();
  const auto reader = key == "token" ? http::ReadPasswordFile : http::ReadSecretFile;
  absl::StatusOr<std::string> contents = reader(std::filesystem::path(dir) / path);
  if (!contents.ok()) return file.Error(std::string(contents.status().message()));
  if (contents->empty()) return file.Error("the file is empty");
  return contents;
}

absl::StatusOr<http::ClientCertificateRules> ParseClientRules(const YamlMapping& keys,
                                                              const std::string& dir) {
  http::ClientCertificateRules rules;
  const YamlValue type = keys["client_auth_type"];
  MR_ASSIGN(const std::string type_name, type.Text());
  if (!type_name.empty()) {
    MR_ASSIGN(
        rules,
        type.Choice<http::ClientCertificateRules>({
            {"NoClientCert", {}},
            {"RequestClientCert", {.requested = true}},
            {"RequireAnyClientCert", {.requested = true, .required = true}},
            {"RequireClientCert", {.requested = true, .required = true}},
            {"VerifyClientCertIfGiven", {.requested = true, .verified = true}},
            {"RequireAndVerifyClientCert", {.requested = true, .required = true, .verified = true}},
        }));
  }
  MR_ASSIGN(rules.authorities, TextOrFile(keys, "client_ca", dir));
  if (!rules.authorities.empty() && !rules.requested) {
    return keys.self.Error("a client CA needs a client_auth_type, as RequireAndVerifyClientCert");
  }
  if (rules.authorities.empty() && rules.verified) return type.Error("needs client_ca_file");

  const YamlValue sans = keys["client_allowed_sans"];
  if (!sans.is_set()) return rules;
  MR_ASSIGN(rules.allowed_sans, sans.Texts());
  if (rules.allowed_sans.empty()) return sans.Error("the list is empty, and would let no one in");
  if (!rules.verified) return sans.Error("needs client_auth_type: RequireAndVerifyClientCert");
  rules.required = true;
  return rules;
}

absl::Status ParseTlsAlgorithms(const YamlMapping& keys, http::ServerTlsConfig& tls) {
  std::map<std::string, http::TlsVersion> versions = {{"TLS12", http::TlsVersion::k12},
                                                      {"TLS13", http::TlsVersion::k13}};
  if (keys["max_version"].is_set()) {
    MR_ASSIGN(tls.max_version, keys["max_version"].Choice(versions));
  }
  versions["TLS10"] = versions["TLS11"] = http::TlsVersion::k12;
  if (keys["min_version"].is_set()) {
    MR_ASSIGN(tls.min_version, keys["min_version"].Choice(versions));
  }
  if (tls.min_version > tls.max_version) return keys["min_version"].Error("is above max_version");

  MR_ASSIGN(tls.cipher_suites, keys["cipher_suites"].Texts());
  MR_ASSIGN(tls.prefer_server_ciphers, keys["prefer_server_cipher_suites"].Bool(true));
  MR_ASSIGN(const std::vector<YamlValue> curves, keys["curve_preferences"].List());
  for (const YamlValue& curve : curves) {
    MR_ASSIGN(tls.curves.emplace_back(), curve.Choice<std::string>({{"CurveP256", "P-256"},
                                                                    {"CurveP384", "P-384"},
                                                                    {"CurveP521", "P-521"},
                                                                    {"X25519", "X25519"}}));
  }
  return absl::OkStatus();
}

absl::Status ParseTlsSection(const YamlValue& section, const std::string& dir,
                             http::WebConfig& config) {
  MR_ASSIGN(
      const auto keys,
      section.Mapping({"cert", "cert_file", "key", "key_file", "client_auth_type", "client_ca",
                       "client_ca_file", "client_allowed_sans", "min_version", "max_version",
                       "cipher_suites", "prefer_server_cipher_suites", "curve_preferences"}));
  if (keys.entries.empty()) return absl::OkStatus();
  http::ServerTlsConfig& tls = config.tls.emplace();
  MR_ASSIGN(tls.certificate, TextOrFile(keys, "cert", dir));
  MR_ASSIGN(tls.key, TextOrFile(keys, "key", dir));
  if (tls.certificate.empty()) return section.Error("cert_file or cert is missing");
  if (tls.key.empty()) return section.Error("key_file or key is missing");
  MR_ASSIGN(tls.clients, ParseClientRules(keys, dir));
  return ParseTlsAlgorithms(keys, tls);
}

absl::Status ParseHttpSection(const YamlValue& section, http::WebConfig& config) {
  MR_ASSIGN(const auto keys, section.Mapping({"http2", "headers"}));
  MR_TRY(keys["http2"].Bool(true).status());  // Clients fall back to HTTP/1.1 by themselves.
  MR_ASSIGN(
      const auto headers,
      keys["headers"].Mapping({"Content-Security-Policy", "Strict-Transport-Security",
                               "X-Content-Type-Options", "X-Frame-Options", "X-XSS-Protection"}));
  for (const auto& [name, header] : headers.entries) {
    MR_ASSIGN(std::string value, header.Text());
    std::ranges::replace(value, '\n', ' ');  // A long policy is often written on several lines.
    absl::StripAsciiWhitespace(&value);
    if (value.empty() || !std::ranges::all_of(value, absl::ascii_isprint)) {
      return header.Error("expected printable ASCII");
    }
    if (name == "X-Frame-Options" && value != "deny" && value != "sameorigin") {
      return header.Error("expected deny or sameorigin");
    }
    if (name == "X-Content-Type-Options" && value != "nosniff") {
      return header.Error("expected nosniff");
    }
    config.headers.emplace_back(name, value);
  }
  return absl::OkStatus();
}

absl::Status ParseRateSection(const YamlValue& section, http::WebConfig& config) {
  MR_ASSIGN(const auto keys, section.Mapping({"interval", "burst"}));
  if (!keys["interval"].is_set()) return absl::OkStatus();
  MR_ASSIGN(const std::string interval_text, keys["interval"].Text());
  absl::Duration interval;
  if (!absl::ParseDuration(interval_text, &interval) || interval < absl::ZeroDuration() ||
      interval > absl::Hours(24)) {
    return keys["interval"].Error("expected a duration of at most 24h, as in 10ms");
  }
  config.rate.interval = absl::ToChronoNanoseconds(interval);
  if (interval == absl::ZeroDuration()) return absl::OkStatus();
  MR_ASSIGN(const std::string burst, keys["burst"].Text());
  if (!absl::SimpleAtoi(burst, &config.rate.burst) || config.rate.burst == 0) {
    return section.Error("burst must be a whole number above 0");
  }
  return absl::OkStatus();
}

// `owner` is the user or token that the permissions belong to.
absl::StatusOr<http::Permissions> ParsePermissions(const YamlValue& owner, const YamlValue& list) {
  if (!list.is_set()) return owner.Error("needs rights: a list of read, write and admin");
  MR_ASSIGN(const std::vector<YamlValue> items, list.List());
  http::Permissions permissions;
  for (const YamlValue& item : items) {
    MR_ASSIGN(const http::Permission permission,
              item.Choice<http::Permission>({{"read", http::Permission::kRead},
                                             {"write", http::Permission::kWrite},
                                             {"admin", http::Permission::kAdmin}}));
    permissions.Add(permission);
  }
  return permissions;
}

// A list that is empty, as from a failed template, is an error: it must not mean the whole store.
absl::StatusOr<http::TenantNames> ParseTenants(const YamlValue& list) {
  constexpr std::string_view kExpected = "expected a list of tenants, as in [a], or the word all";
  if (const absl::StatusOr<std::string> word = list.Text(); word.ok()) {
    if (*word == "all") return http::TenantNames();
    return list.Error(kExpected);
  }
  MR_ASSIGN(const std::vector<YamlValue> items, list.List());
  if (items.empty()) return list.Error(kExpected);
  std::vector<std::string> names;
  for (const YamlValue& item : items) {
    MR_ASSIGN(names.emplace_back(), item.Text());
    const absl::Status valid = http::CheckTenantName(names.back());
    if (!valid.ok()) return item.Error(std::string(valid.message()));
  }
  return http::SortedTenants(std::move(names));
}

absl::Status ParseCertificateTenants(const YamlMapping& file, http::WebConfig& config) {
  if (!file.entries.contains("client_cert_tenants")) return absl::OkStatus();
  const YamlValue section = file["client_cert_tenants"];
  MR_ASSIGN(const auto lists, section.Mapping());
  if (lists.entries.empty()) return section.Error("it is empty, and would let no one in");
  if (!config.tls || !config.tls->clients.verified || !config.tls->clients.required)
    return section.Error("needs client_auth_type: RequireAndVerifyClientCert");
  for (const auto& [name, list] : lists.entries) {
    MR_ASSIGN(config.certificate_tenants[name], ParseTenants(list));
  }
  return absl::OkStatus();
}

absl::Status ParseCertificateRights(const YamlValue& section, http::WebConfig& config) {
  MR_ASSIGN(const auto lists, section.Mapping());
  for (const auto& [name, list] : lists.entries) {
    if (!config.tls || !config.tls->clients.verified || !config.tls->clients.required)
      return section.Error("needs client_auth_type: RequireAndVerifyClientCert");
    MR_ASSIGN(config.certificate_permissions[name], ParsePermissions(list, list));
  }
  return absl::OkStatus();
}

absl::Status ParseUsers(const YamlMapping& file, http::WebConfig& config) {
  MR_ASSIGN(const auto hashes, file["basic_auth_users"].Mapping());
  MR_ASSIGN(const auto lists, file["basic_auth_rights"].Mapping());
  MR_ASSIGN(const auto tenants, file["basic_auth_tenants"].Mapping());
  if (file.entries.contains("basic_auth_tenants") && tenants.entries.empty())
    return tenants.self.Error("it is empty, and would give each user the whole store");
  for (const YamlMapping* by_user : {&lists, &tenants}) {
    for (const auto& [name, list] : by_user->entries) {
      if (!hashes.entries.contains(name)) return list.Error("basic_auth_users has no such user");
    }
  }
  for (const auto& [name, hash] : hashes.entries) {
    if (name.find(':') != name.npos) return hash.Error("a user's name may not have a colon");
    http::WebUser& user = config.users.emplace_back();
    user.name = name;
    MR_ASSIGN(const std::string text, hash.Text());
    user.bcrypt_hash = http::TrimSecret(text);
    if (!http::IsBcryptHash(user.bcrypt_hash)) {
      return hash.Error("expected a bcrypt hash, as from: htpasswd -nBC 10 NAME");
    }
    if (lists.entries.contains(name)) {
      MR_ASSIGN(user.permissions, ParsePermissions(lists[name], lists[name]));
    }
    if (tenants.entries.contains(name)) {
      MR_ASSIGN(user.tenants, ParseTenants(tenants[name]));
    } else if (!tenants.entries.empty()) {
      return hash.Error("basic_auth_tenants lacks this user; for the whole store, give it all");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ParseTokenDigest(const YamlMapping& keys, const std::string& dir) {
  const YamlValue hashed = keys["token_sha256"];
  if (keys["token"].is_set() + keys["token_file"].is_set() + hashed.is_set() != 1) {
    return keys.self.Error("needs exactly one of token, token_file and token_sha256");
  }
  if (hashed.is_set()) {
    MR_ASSIGN(const std::string hex, hashed.Text());
    if (hex.size() != 64 || !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
      return hashed.Error("expected 64 hexadecimal digits");
    }
    return absl::HexStringToBytes(hex);
  }
  MR_ASSIGN(const std::string text, TextOrFile(keys, "token", dir));
  const std::string_view token = http::TrimSecret(text);
  if (token.size() < kMinTokenBytes || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return keys.self.Error(Cat("a token is at least ", kMinTokenBytes,
                               " ASCII characters with no blank, as from: openssl rand -hex 32"));
  }
  return http::Sha256(token);
}

absl::Status ParseTokens(const YamlValue& section, const std::string& dir,
                         http::WebConfig& config) {
  MR_ASSIGN(const auto tokens, section.Mapping());
  std::set<std::string> digests;
  for (const auto& [name, entry] : tokens.entries) {
    MR_ASSIGN(const auto keys,
              entry.Mapping({"token", "token_file", "token_sha256", "rights", "tenants"}));
    http::WebToken& token = config.tokens.emplace_back();
    token.name = name;
    MR_ASSIGN(token.digest, ParseTokenDigest(keys, dir));
    MR_ASSIGN(token.permissions, ParsePermissions(entry, keys["rights"]));
    if (keys.entries.contains("tenants")) {
      MR_ASSIGN(token.tenants, ParseTenants(keys["tenants"]));
    }
    if (!digests.insert(token.digest).second) return entry.Error("another entry has this token");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<http::WebConfig> ParseWebConfig(std::string_view yaml, const std::string& dir) {
  MR_ASSIGN(const YamlValue document, YamlValue::Load(yaml, YamlContent::kSecret));
  MR_ASSIGN(const auto keys,
            document.Mapping({"tls_server_config", "http_server_config", "rate_limit",
                              "basic_auth_users", "basic_auth_rights", "basic_auth_tenants",
                              "bearer_tokens", "client_cert_rights", "client_cert_tenants"}));
  http::WebConfig config;
  config.has_credential_keys =
      keys.entries.contains("basic_auth_users") || keys.entries.contains("bearer_tokens");
  MR_TRY(ParseTlsSection(keys["tls_server_config"], dir, config));
  MR_TRY(ParseHttpSection(keys["http_server_config"], config));
  MR_TRY(ParseRateSection(keys["rate_limit"], config));
  MR_TRY(ParseCertificateTenants(keys, config));
  MR_TRY(ParseCertificateRights(keys["client_cert_rights"], config));
  MR_TRY(ParseUsers(keys, config));
  MR_TRY(ParseTokens(keys["bearer_tokens"], dir, config));
  return config;
}

}  // namespace millrace::config
