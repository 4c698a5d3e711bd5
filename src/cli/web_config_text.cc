#include "cli/web_config_text.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <yaml-cpp/yaml.h>

#include "base/text.h"
#include "http/credentials.h"
#include "http/secret_file.h"

namespace millrace {
namespace {

constexpr size_t kLeastTokenBytes = 16;

// A value in the file. One that is absent reads as an empty mapping, list or text.
class WebSetting {
 public:
  using Mapping = std::map<std::string, WebSetting>;

  WebSetting() = default;
  // `name` is for errors, and comes from this file's code alone.
  WebSetting(const YAML::Node& node, const YAML::Mark& mark, std::string name)
      : node_(std::make_shared<const YAML::Node>(node)),
        line_(mark.line + 1),
        name_(std::move(name)) {}

  bool is_set() const { return node_ != nullptr && !node_->IsNull(); }

  absl::Status Fault(std::string_view cause) const {
    return absl::InvalidArgumentError(Cat("line ", line_, ": ", name_, ": ", cause));
  }

  // With no `known` keys, any are taken.
  absl::StatusOr<Mapping> Entries(const std::vector<std::string>& known = {}) const {
    Mapping entries;
    if (!is_set()) return entries;
    if (!node_->IsMap()) return Fault("expected a mapping");
    for (const auto& entry : *node_) {
      const std::string& key = entry.first.Scalar();
      const bool is_known = std::ranges::find(known, key) != known.end();
      const WebSetting value(entry.second, entry.first.Mark(), is_known ? key : name_);
      if (!is_known && !known.empty()) {
        return value.Fault(Cat("unknown key; expected: ", absl::StrJoin(known, ", ")));
      }
      if (key.empty()) return value.Fault("a name is missing");
      if (!entries.emplace(key, value).second) return value.Fault("this key is there twice");
    }
    return entries;
  }

  absl::StatusOr<std::vector<WebSetting>> Items() const {
    std::vector<WebSetting> items;
    if (!is_set()) return items;
    if (!node_->IsSequence()) return Fault("expected a list");
    for (const YAML::Node& item : *node_) items.emplace_back(item, item.Mark(), name_);
    return items;
  }

  absl::StatusOr<std::string> Text() const {
    if (!is_set()) return "";
    if (!node_->IsScalar()) return Fault("expected text");
    return node_->Scalar();
  }

  absl::StatusOr<std::vector<std::string>> Texts() const {
    MR_ASSIGN(const std::vector<WebSetting> items, Items());
    std::vector<std::string> texts;
    for (const WebSetting& item : items) {
      MR_ASSIGN(texts.emplace_back(), item.Text());
    }
    return texts;
  }

  template <typename T>
  absl::StatusOr<T> Choice(const std::map<std::string, T>& choices) const {
    MR_ASSIGN(const std::string text, Text());
    if (choices.contains(text)) return choices.at(text);
    std::string names;
    for (const auto& [name, value] : choices) names += Cat(names.empty() ? "" : ", ", name);
    return Fault(Cat("expected one of: ", names));
  }

  absl::StatusOr<bool> Switch(bool otherwise) const {
    bool value = otherwise;
    if (is_set() && !YAML::convert<bool>::decode(*node_, value))
      return Fault("expected true or false");
    return value;
  }

 private:
  std::shared_ptr<const YAML::Node> node_;  // Assigning to a YAML::Node would change the document.
  int line_ = 0;
  std::string name_;
};

// The contents of the file under KEY_file, or else the text under `key`.
absl::StatusOr<std::string> TextOrFile(WebSetting::Mapping& keys, const std::string& key,
                                       const std::string& dir) {
  const WebSetting& file = keys[key + "_file"];
  MR_ASSIGN(const std::string path, file.Text());
  if (path.empty()) return keys[key].Text();
  absl::StatusOr<std::string> contents = ReadSecretFile(std::filesystem::path(dir) / path);
  if (!contents.ok()) return file.Fault(std::string(contents.status().message()));
  if (contents->empty()) return file.Fault("the file is empty");
  return contents;
}

absl::StatusOr<ClientCertificateRules> ParseClientRules(const WebSetting& section,
                                                        WebSetting::Mapping& keys,
                                                        const std::string& dir) {
  ClientCertificateRules rules;
  const WebSetting& type = keys["client_auth_type"];
  MR_ASSIGN(const std::string type_name, type.Text());
  if (!type_name.empty()) {
    MR_ASSIGN(
        rules,
        type.Choice<ClientCertificateRules>({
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
    return section.Fault("a client CA needs a client_auth_type, as RequireAndVerifyClientCert");
  }
  if (rules.authorities.empty() && rules.verified) return type.Fault("needs client_ca_file");

  const WebSetting& sans = keys["client_allowed_sans"];
  if (!sans.is_set()) return rules;
  MR_ASSIGN(rules.allowed_sans, sans.Texts());
  if (rules.allowed_sans.empty()) return sans.Fault("the list is empty, and would let no one in");
  if (!rules.verified) return sans.Fault("needs client_auth_type: RequireAndVerifyClientCert");
  rules.required = true;
  return rules;
}

absl::Status ParseTlsAlgorithms(WebSetting::Mapping& keys, ServerTlsConfig& tls) {
  std::map<std::string, TlsVersion> versions = {{"TLS12", TlsVersion::k12},
                                                {"TLS13", TlsVersion::k13}};
  if (keys["max_version"].is_set()) {
    MR_ASSIGN(tls.max_version, keys["max_version"].Choice(versions));
  }
  versions["TLS10"] = versions["TLS11"] = TlsVersion::k12;
  if (keys["min_version"].is_set()) {
    MR_ASSIGN(tls.min_version, keys["min_version"].Choice(versions));
  }
  if (tls.min_version > tls.max_version) return keys["min_version"].Fault("is above max_version");

  MR_ASSIGN(tls.cipher_suites, keys["cipher_suites"].Texts());
  MR_ASSIGN(tls.prefer_server_ciphers, keys["prefer_server_cipher_suites"].Switch(true));
  MR_ASSIGN(const std::vector<WebSetting> curves, keys["curve_preferences"].Items());
  for (const WebSetting& curve : curves) {
    MR_ASSIGN(tls.curves.emplace_back(), curve.Choice<std::string>({{"CurveP256", "P-256"},
                                                                    {"CurveP384", "P-384"},
                                                                    {"CurveP521", "P-521"},
                                                                    {"X25519", "X25519"}}));
  }
  return absl::OkStatus();
}

absl::Status ParseTlsSection(const WebSetting& section, const std::string& dir, WebConfig& config) {
  MR_ASSIGN(auto keys, section.Entries({"cert", "cert_file", "key", "key_file", "client_auth_type",
                                        "client_ca", "client_ca_file", "client_allowed_sans",
                                        "min_version", "max_version", "cipher_suites",
                                        "prefer_server_cipher_suites", "curve_preferences"}));
  if (keys.empty()) return absl::OkStatus();
  ServerTlsConfig& tls = config.tls.emplace();
  MR_ASSIGN(tls.certificate, TextOrFile(keys, "cert", dir));
  MR_ASSIGN(tls.key, TextOrFile(keys, "key", dir));
  if (tls.certificate.empty()) return section.Fault("cert_file or cert is missing");
  if (tls.key.empty()) return section.Fault("key_file or key is missing");
  MR_ASSIGN(tls.clients, ParseClientRules(section, keys, dir));
  return ParseTlsAlgorithms(keys, tls);
}

absl::Status ParseHttpSection(const WebSetting& section, WebConfig& config) {
  MR_ASSIGN(auto keys, section.Entries({"http2", "headers"}));
  MR_TRY(keys["http2"].Switch(true).status());  // Clients fall back to HTTP/1.1 by themselves.
  MR_ASSIGN(
      const auto headers,
      keys["headers"].Entries({"Content-Security-Policy", "Strict-Transport-Security",
                               "X-Content-Type-Options", "X-Frame-Options", "X-XSS-Protection"}));
  for (const auto& [name, header] : headers) {
    MR_ASSIGN(std::string value, header.Text());
    std::ranges::replace(value, '\n', ' ');  // A long policy is often written on several lines.
    absl::StripAsciiWhitespace(&value);
    if (value.empty() || !std::ranges::all_of(value, absl::ascii_isprint)) {
      return header.Fault("expected printable ASCII");
    }
    if (name == "X-Frame-Options" && value != "deny" && value != "sameorigin") {
      return header.Fault("expected deny or sameorigin");
    }
    if (name == "X-Content-Type-Options" && value != "nosniff") {
      return header.Fault("expected nosniff");
    }
    config.headers.emplace_back(name, value);
  }
  return absl::OkStatus();
}

absl::Status ParseRateSection(const WebSetting& section, WebConfig& config) {
  MR_ASSIGN(auto keys, section.Entries({"interval", "burst"}));
  if (!keys["interval"].is_set()) return absl::OkStatus();
  MR_ASSIGN(const std::string interval_text, keys["interval"].Text());
  absl::Duration interval;
  if (!absl::ParseDuration(interval_text, &interval) || interval < absl::ZeroDuration() ||
      interval > absl::Hours(24)) {
    return keys["interval"].Fault("expected a duration of at most 24h, as in 10ms");
  }
  config.rate.interval = absl::ToChronoNanoseconds(interval);
  if (interval == absl::ZeroDuration()) return absl::OkStatus();
  MR_ASSIGN(const std::string burst, keys["burst"].Text());
  if (!absl::SimpleAtoi(burst, &config.rate.burst) || config.rate.burst == 0) {
    return section.Fault("burst must be a whole number above 0");
  }
  return absl::OkStatus();
}

// `owner` is what the rights are of.
absl::StatusOr<Rights> ParseRights(const WebSetting& owner, const WebSetting& list) {
  if (!list.is_set()) return owner.Fault("needs rights: a list of read, write and admin");
  MR_ASSIGN(const std::vector<WebSetting> items, list.Items());
  Rights rights;
  for (const WebSetting& item : items) {
    MR_ASSIGN(const Right right,
              item.Choice<Right>(
                  {{"read", Right::kRead}, {"write", Right::kWrite}, {"admin", Right::kAdmin}}));
    rights.Add(right);
  }
  return rights;
}

absl::Status ParseUsers(const WebSetting& users, const WebSetting& rights, WebConfig& config) {
  MR_ASSIGN(const auto hashes, users.Entries());
  MR_ASSIGN(const auto lists, rights.Entries());
  for (const auto& [name, list] : lists) {
    if (!hashes.contains(name)) return list.Fault("basic_auth_users has no such user");
  }
  for (const auto& [name, hash] : hashes) {
    if (name.find(':') != name.npos) return hash.Fault("a user's name may not have a colon");
    WebUser& user = config.users.emplace_back();
    user.name = name;
    MR_ASSIGN(const std::string text, hash.Text());
    user.bcrypt_hash = TrimSecret(text);
    if (!IsBcryptHash(user.bcrypt_hash)) {
      return hash.Fault("expected a bcrypt hash, as from: htpasswd -nBC 10 NAME");
    }
    if (const auto list = lists.find(name); list != lists.end()) {
      MR_ASSIGN(user.rights, ParseRights(list->second, list->second));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ParseTokenDigest(const WebSetting& entry, WebSetting::Mapping& keys,
                                             const std::string& dir) {
  const WebSetting& hashed = keys["token_sha256"];
  if (keys["token"].is_set() + keys["token_file"].is_set() + hashed.is_set() != 1) {
    return entry.Fault("needs exactly one of token, token_file and token_sha256");
  }
  if (hashed.is_set()) {
    MR_ASSIGN(const std::string hex, hashed.Text());
    if (hex.size() != 64 || !std::ranges::all_of(hex, absl::ascii_isxdigit)) {
      return hashed.Fault("expected 64 hexadecimal digits");
    }
    return absl::HexStringToBytes(hex);
  }
  MR_ASSIGN(const std::string text, TextOrFile(keys, "token", dir));
  const std::string_view token = TrimSecret(text);
  if (token.size() < kLeastTokenBytes || !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return entry.Fault(Cat("a token is at least ", kLeastTokenBytes,
                           " ASCII characters with no blank, as from: openssl rand -hex 32"));
  }
  return Sha256(token);
}

absl::Status ParseTokens(const WebSetting& section, const std::string& dir, WebConfig& config) {
  MR_ASSIGN(const auto entries, section.Entries());
  std::set<std::string> digests;
  for (const auto& [name, entry] : entries) {
    MR_ASSIGN(auto keys, entry.Entries({"token", "token_file", "token_sha256", "rights"}));
    WebToken& token = config.tokens.emplace_back();
    token.name = name;
    MR_ASSIGN(token.digest, ParseTokenDigest(entry, keys, dir));
    MR_ASSIGN(token.rights, ParseRights(entry, keys["rights"]));
    if (!digests.insert(token.digest).second) return entry.Fault("another entry has this token");
  }
  return absl::OkStatus();
}

absl::StatusOr<WebConfig> ParseWebDocument(const WebSetting& document, const std::string& dir) {
  MR_ASSIGN(auto keys,
            document.Entries({"tls_server_config", "http_server_config", "rate_limit",
                              "basic_auth_users", "basic_auth_rights", "bearer_tokens"}));
  WebConfig config;
  MR_TRY(ParseTlsSection(keys["tls_server_config"], dir, config));
  MR_TRY(ParseHttpSection(keys["http_server_config"], config));
  MR_TRY(ParseRateSection(keys["rate_limit"], config));
  MR_TRY(ParseUsers(keys["basic_auth_users"], keys["basic_auth_rights"], config));
  MR_TRY(ParseTokens(keys["bearer_tokens"], dir, config));
  return config;
}

}  // namespace

absl::StatusOr<WebConfig> ParseWebConfig(std::string_view yaml, const std::string& dir) {
  // yaml-cpp takes no lone CR for a line's end, so a first comment would hide the whole file.
  const std::string text = absl::StrReplaceAll(ToAbsl(yaml), {{"\r\n", "\n"}, {"\r", "\n"}});
  try {
    WebSetting document;
    for (const YAML::Node& node : YAML::LoadAll(text)) {
      const WebSetting next(node, node.Mark(), "the top level");
      if (document.is_set() && next.is_set()) return next.Fault("a second YAML document begins");
      if (next.is_set()) document = next;
    }
    return ParseWebDocument(document, dir);
  } catch (const YAML::Exception& error) {
    // After a colon, yaml-cpp quotes the file.
    return absl::InvalidArgumentError(Cat("line ", error.mark.line + 1, ": this is not YAML: ",
                                          error.msg.substr(0, error.msg.find(':'))));
  }
}

}  // namespace millrace
