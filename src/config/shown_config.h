#pragma once

#include <string>

#include "config/config_file.h"

namespace millrace::config {

// The YAML for /api/v1/status/config. It is made from the rules, so it has none of the file's
// comments. Drop selectors are hidden: they may name what must not be stored.
std::string FormatShownConfig(const Config& config);

}  // namespace millrace::config
