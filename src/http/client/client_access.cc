#include "http/client/client_access.h"

#include <algorithm>
#include <cstdlib>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "http/net/secret_file.h"

namespace millrace::http {
namespace {

std::string AccessFlag(const ClientAccess& access, std::string_view name) {
  if (access.names_yaml_keys)
    return absl::StrReplaceAll(ToAbsl(name), {{"tls.", "tls_config."}, {"-", "_"}});
  return Cat("--", access.flag_prefix, name);
}

std::string AccessVariable(const ClientAccess& access, std::string_view name) {
  if (access.variable_prefix.empty()) return "";
  const char* value = secure_getenv(Cat(access.variable_prefix, name).c_str());
  return value != nullptr ? value : "";
}

// Empty if there is no path.
absl::StatusOr<std::string> ReadAccessFile(const ClientAccess& access, const std::string& path,
                                           std::string_view flag,
                                           decltype(&ReadSecretFile) reader = ReadSecretFile) {
  if (path.empty()) return "";
  absl::StatusOr<std::string> contents = reader(path);
  if (contents.ok() && TrimSecret(*contents).empty()) {
    contents = absl::InvalidArgumentError("the file is empty");
  }
  MR_TRY(Annotate(contents.status(), AccessFlag(access, flag)));
  return contents;
}

// A flag for one kind of credential overrides the environment variables of the other kind.
absl::StatusOr<std::string> AuthorizationOf(const ClientAccess& access) {
  MR_ASSIGN(std::string token, ReadAccessFile(access, access.bearer_token_file, "bearer-token-file",
                                              ReadPasswordFile));
  MR_ASSIGN(std::string password,
            ReadAccessFile(access, access.password_file, "password-file", ReadPasswordFile));
  password = std::string(TrimSecret(password));
  std::string user = access.username;
  if (token.empty()) {
    if (user.empty() && password.empty()) token = AccessVariable(access, "BEARER_TOKEN");
    if (user.empty()) user = AccessVariable(access, "USERNAME");
    if (password.empty()) password = AccessVariable(access, "PASSWORD");
  }

  if (user.empty() && password.empty()) {
    const std::string_view trimmed = TrimSecret(token);
    if (!std::ranges::all_of(trimmed, absl::ascii_isgraph)) {
      return absl::InvalidArgumentError("a bearer token is one line of ASCII with no blank");
    }
    return trimmed.empty() ? "" : Cat("Bearer ", trimmed);
  }
  if (!token.empty()) return absl::InvalidArgumentError("give a bearer token or a user, not both");
  if (user.empty() || user.find(':') != user.npos) {
    return absl::InvalidArgumentError(Cat("give the user's name, with no colon, in ",
                                          AccessFlag(access, "username"), " or ",
                                          access.variable_prefix, "USERNAME"));
  }
  if (password.empty()) {
    return absl::InvalidArgumentError(Cat("give the user's password in ",
                                          AccessFlag(access, "password-file"), " or ",
                                          access.variable_prefix, "PASSWORD"));
  }
  return Cat("Basic ", absl::Base64Escape(Cat(user, ":", password)));
}

}  // namespace

absl::StatusOr<ClientIdentity> ClientIdentity::Load(const ClientAccess& access, bool has_tls) {
  ClientIdentity identity = {.server_name = access.server_name,
                             .verifies_server = !access.insecure_skip_verify};
  MR_ASSIGN(identity.authorization, AuthorizationOf(access));
  MR_ASSIGN(identity.authorities, ReadAccessFile(access, access.ca_file, "tls.ca-file"));
  MR_ASSIGN(identity.certificate, ReadAccessFile(access, access.cert_file, "tls.cert-file"));
  MR_ASSIGN(identity.key, ReadAccessFile(access, access.key_file, "tls.key-file"));
  if (identity.certificate.empty() != identity.key.empty()) {
    return absl::InvalidArgumentError(Cat(AccessFlag(access, "tls.cert-file"), " and ",
                                          AccessFlag(access, "tls.key-file"), " go together"));
  }
  if (!has_tls && (!identity.authorities.empty() || !identity.certificate.empty())) {
    // A user who sets these flags expects TLS, and would otherwise send a secret in plain text.
    return absl::InvalidArgumentError(Cat(access.names_yaml_keys ? "the keys " : "the flags ",
                                          AccessFlag(access, "tls.*"),
                                          " need a URL that begins with https://"));
  }
  return identity;
}

}  // namespace millrace::http
