#pragma once

namespace millrace {

enum ExitCode {
  kExitOk = 0,
  kExitFailed = 1,
  kExitUsage = 2,
  kExitDamageFound = 3,
  kExitSomeRefused = 4,
};

}  // namespace millrace
