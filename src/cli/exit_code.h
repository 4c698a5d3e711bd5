#pragma once

#include <string_view>

#include "base/status.h"

namespace millrace::cli {

enum ExitCode {
  kExitOk = 0,
  kExitFailed = 1,
  kExitUsage = 2,
  kExitDamageFound = 3,
  kExitSomeRefused = 4,
};

// Prints why `command` failed to the standard error, and returns `code`.
ExitCode FailCommand(std::string_view command, ExitCode code, const absl::Status& why);

}  // namespace millrace::cli
