#pragma once

#include <string>

#include "base/status.h"

namespace millrace::http {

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

// What a ClientAccess names, read from its files and variables.
struct ClientIdentity {
  static absl::StatusOr<ClientIdentity> Load(const ClientAccess& access, bool has_tls);

  std::string authorization;  // The header's value; empty if there is no credential.
  std::string authorities;    // PEM; empty for the system's.
  std::string certificate;    // PEM; may be empty, with the key.
  std::string key;
  std::string server_name;
  bool verifies_server = true;
};

}  // namespace millrace::http
