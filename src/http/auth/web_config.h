#pragma once

// The parsed --web.config.file, with the contents of the files that it names. Holds secrets.

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "http/auth/tenants.h"
#include "http/server/route.h"

namespace millrace::http {

class Permissions {
 public:
  Permissions() = default;
  Permissions(std::initializer_list<Permission> permissions) {
    for (const Permission permission : permissions) Add(permission);
  }

  void Add(Permission permission) { bits_ |= Bit(permission); }
  bool Has(Permission permission) const { return (bits_ & Bit(permission)) != 0; }
  bool operator==(const Permissions&) const = default;

 private:
  static unsigned Bit(Permission permission) { return 1U << static_cast<unsigned>(permission); }

  unsigned bits_ = 0;
};

// Which clients a TLS server lets in.
struct ClientCertificateRules {
  bool requested = false;
  bool required = false;
  bool verified = false;                  // Against `authorities`.
  std::string authorities;                // PEM
  std::vector<std::string> allowed_sans;  // If empty, any name is allowed.

  bool operator==(const ClientCertificateRules&) const = default;
};

enum class TlsVersion : uint16_t { k12 = 0x0303, k13 = 0x0304 };  // As on the wire.

struct ServerTlsConfig {
  std::string certificate;  // PEM, with its chain after it.
  std::string key;          // PEM
  ClientCertificateRules clients;
  TlsVersion min_version = TlsVersion::k12;
  TlsVersion max_version = TlsVersion::k13;
  std::vector<std::string> cipher_suites;  // IANA's names.
  std::vector<std::string> curves;         // OpenSSL's names.
  bool prefer_server_ciphers = true;

  bool operator==(const ServerTlsConfig&) const = default;
};

struct WebUser {
  std::string name;
  std::string bcrypt_hash;
  Permissions permissions = {Permission::kRead, Permission::kWrite};
  TenantNames tenants;

  bool operator==(const WebUser&) const = default;
};

struct WebToken {
  std::string name;
  std::string digest;  // Sha256() of the token.
  Permissions permissions;
  TenantNames tenants;

  bool operator==(const WebToken&) const = default;
};

struct RequestRate {
  std::chrono::nanoseconds interval{0};  // The token bucket's refill time; 0 has no limit.
  uint32_t burst = 0;

  bool operator==(const RequestRate&) const = default;
};

struct WebConfig {
  std::optional<ServerTlsConfig> tls;
  std::vector<WebUser> users;
  std::vector<WebToken> tokens;
  // By a subject alternative name. If there are any, a certificate needs one of those names.
  std::map<std::string, TenantNames> certificate_tenants;
  std::map<std::string, Permissions> certificate_permissions;  // By the same names.
  bool has_credential_keys = false;  // True even if they list no user or token.
  std::vector<std::pair<std::string, std::string>> headers;  // For every reply.
  RequestRate rate;

  bool operator==(const WebConfig&) const = default;
};

}  // namespace millrace::http
