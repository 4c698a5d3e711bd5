#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "http/auth/web_config.h"

namespace millrace::config {

// Parses the YAML of --web.config.file: Prometheus's format, plus permissions and bearer tokens.
// Reads the files that it names, relative to `dir`. An error gives the line number but never the
// line's text, which may be a secret.
absl::StatusOr<http::WebConfig> ParseWebConfig(std::string_view yaml, const std::string& dir);

}  // namespace millrace::config
