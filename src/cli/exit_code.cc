#include "cli/exit_code.h"

#include <iostream>

namespace millrace::cli {

ExitCode FailCommand(std::string_view command, ExitCode code, const absl::Status& why) {
  std::cerr << "millrace " << command << ": " << why.message() << '\n';
  return code;
}

}  // namespace millrace::cli
