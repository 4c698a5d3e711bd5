#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace millrace::http {

// Reads a small file or a pipe. An error omits the path, because a user may have put the secret
// itself where the path belongs.
absl::StatusOr<std::string> ReadSecretFile(const std::string& path);

// The same for a password or a token. Drops a UTF-8 byte-order mark, and refuses UTF-16.
absl::StatusOr<std::string> ReadPasswordFile(const std::string& path);

// Removes the whitespace that editors put around a one-line secret.
std::string_view TrimSecret(std::string_view text);

}  // namespace millrace::http
