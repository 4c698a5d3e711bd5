#pragma once

#include <string>

#include "base/status.h"

namespace millrace::http {

// Where a client finds its credentials, and which CAs it trusts. Secrets come from files or the
// environment, never from a flag's value, which any user of the machine can read.
struct ClientAccess {
  std::string flag_prefix;  // For errors, as "from." in --from.username.
  // The prefix of the environment variables BEARER_TOKEN, USERNAME and PASSWORD, such as
  // "MILLRACE_". If it is empty, no variable is read.
  std::string variable_prefix;

  std::string bearer_token_file;      // --bearer-token-file
  std::string username;               // --username
  std::string password_file;          // --password-file
  std::string ca_file;                // --tls.ca-file
  std::string cert_file;              // --tls.cert-file
  std::string key_file;               // --tls.key-file
  std::string server_name;            // --tls.server-name
  bool insecure_skip_verify = false;  // --tls.insecure-skip-verify
  bool names_yaml_keys = false;       // Errors say tls_config.ca_file for --tls.ca-file.
};

// The credentials and certificates of a ClientAccess, loaded from its files and variables.
struct ClientIdentity {
  static absl::StatusOr<ClientIdentity> Load(const ClientAccess& access, bool has_tls);

  std::string authorization;  // The header's value; empty if there is no credential.
  std::string authorities;    // PEM; empty for the system's.
  std::string certificate;    // PEM; empty, like `key`, if there is none.
  std::string key;
  std::string server_name;
  bool verifies_server = true;
};

}  // namespace millrace::http
