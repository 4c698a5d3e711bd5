#pragma once

#include <string>

#include "cli/flags/flags.h"
#include "http/client/client.h"

namespace millrace::cli {

// Adds the flags for a client's credentials and TLS, and lets it read its environment variables.
// A `prefix` of "from." gives --from.username and MILLRACE_FROM_USERNAME, and so on.
void AddAccessFlags(FlagGroup flags, const std::string& prefix, http::ClientOptions& client);

}  // namespace millrace::cli
