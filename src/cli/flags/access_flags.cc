#include "cli/flags/access_flags.h"

#include <algorithm>

#include <absl/strings/ascii.h>

namespace millrace::cli {

void AddAccessFlags(FlagGroup flags, const std::string& prefix, http::ClientOptions& client) {
  http::ClientAccess& access = client.access;
  access.flag_prefix = prefix;
  access.variable_prefix = Cat("MILLRACE_", absl::AsciiStrToUpper(prefix));
  std::ranges::replace(access.variable_prefix, '.', '_');

  const auto add = [&](const char* name, const char* kind, std::string& target,
                       const std::string& help) {
    flags.AddText(Cat("--", prefix, name).c_str(), kind, target, help.c_str());
  };
  const std::string or_set = Cat("; or set ", access.variable_prefix);
  add("bearer-token-file", "FILE", access.bearer_token_file,
      Cat("Holds a bearer token", or_set, "BEARER_TOKEN"));
  add("username", "NAME", access.username, Cat("The user for basic auth", or_set, "USERNAME"));
  add("password-file", "FILE", access.password_file,
      Cat("Holds the user's password", or_set, "PASSWORD"));
  add("tls.ca-file", "FILE", access.ca_file,
      "The CAs that may have signed the server's certificate; by default the system's");
  add("tls.cert-file", "FILE", access.cert_file, "A client certificate");
  add("tls.key-file", "FILE", access.key_file, "The client certificate's key");
  add("tls.server-name", "NAME", access.server_name,
      "The name in the server's certificate, if it is not the URL's host");
  flags.AddSwitch(Cat("--", prefix, "tls.insecure-skip-verify").c_str(),
                  access.insecure_skip_verify, "Take any certificate from the server");
}

}  // namespace millrace::cli
