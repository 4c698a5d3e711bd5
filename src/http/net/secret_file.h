#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace millrace::http {

// The contents of a small file or a pipe. An error leaves out the path, which is the secret itself
// when someone has mistaken one setting for the other.
absl::StatusOr<std::string> ReadSecretFile(const std::string& path);

// The same for a password or a token. Drops a UTF-8 byte-order mark, and refuses UTF-16.
absl::StatusOr<std::string> ReadPasswordFile(const std::string& path);

// A one-line secret without the blanks that editors put around it.
std::string_view TrimSecret(std::string_view text);

}  // namespace millrace::http
