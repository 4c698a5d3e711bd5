#pragma once

#include <memory>
#include <string>

#include "base/status.h"

namespace millrace {

class TlsContext;

// Where a client finds its credentials, and whom it trusts. No secret is a flag's value, since any
// user of the machine can read those.
struct ClientAccess {
  std::string flag_prefix;  // For errors: what stands between "--" and the names below.
  // If set, as to MILLRACE_, then BEARER_TOKEN, USERNAME and PASSWORD after it name the environment
  // variables that stand in for flags.
  std::string variable_prefix;

  std::string bearer_token_file;      // --bearer-token-file
  std::string username;               // --username
  std::string password_file;          // --password-file
  std::string ca_file;                // --tls.ca-file
  std::string cert_file;              // --tls.cert-file
  std::string key_file;               // --tls.key-file
  std::string server_name;            // --tls.server-name
  bool insecure_skip_verify = false;  // --tls.insecure-skip-verify
};

// What a ClientAccess names, read and checked. "Home" is the server that it is meant for.
class ClientIdentity {
 public:
  static absl::StatusOr<ClientIdentity> Load(const ClientAccess& access, bool home_has_tls);

  // The header's value; empty if there is no credential.
  const std::string& authorization() const { return authorization_; }
  const std::string& server_name() const { return server_name_; }

  // Only if it has TLS.
  absl::StatusOr<std::shared_ptr<const TlsContext>> TlsAtHome() const { return at_home_; }
  // Trusts the same CAs, always checks the server, and shows no certificate.
  absl::StatusOr<std::shared_ptr<const TlsContext>> TlsElsewhere();

 private:
  std::string authorization_;
  std::string server_name_;
  std::string authorities_;
  std::shared_ptr<const TlsContext> at_home_;
  std::shared_ptr<const TlsContext> elsewhere_;
};

}  // namespace millrace
