#pragma once

namespace millrace::cli {

// Runs the subcommand that the arguments name, and returns the process's exit code.
int RunCommandLine(int argc, const char* const* argv);

}  // namespace millrace::cli
