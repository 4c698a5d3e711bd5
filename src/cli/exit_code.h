#pragma once

#include <iostream>
#include <string_view>

#include "base/status.h"
#include "base/text.h"

namespace millrace::cli {

enum ExitCode {
  kExitOk = 0,
  kExitFailed = 1,
  kExitUsage = 2,
  kExitDamageFound = 3,
  kExitStoresDiffer = 3,
  kExitSomeRefused = 4,
};

// Prints why `command` failed to the standard error, and returns `code`.
inline ExitCode FailCommand(std::string_view command, ExitCode code, const absl::Status& why) {
  std::cerr << "millrace " << command << ": " << why.message() << '\n';
  return code;
}

inline ExitCode FailUsage(std::string_view command, std::string_view why) {
  return FailCommand(command, kExitUsage, absl::InvalidArgumentError(ToAbsl(why)));
}

}  // namespace millrace::cli
