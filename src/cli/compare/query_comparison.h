#pragma once

#include <array>

#include "cli/compare/compare_command.h"
#include "cli/transfer/source_store.h"

namespace millrace::cli {

// Asks both stores each query of the command's files as a range query, one after the other, and
// prints a verdict and the two times.
ExitCode CompareQueries(const CompareCommand& command, std::array<SourceStore, 2>& stores,
                        TimeRange range);

}  // namespace millrace::cli
