#pragma once

#include <array>
#include <span>

#include "cli/compare/compare_command.h"
#include "cli/transfer/source_store.h"

namespace millrace::cli {

// A sample this recent may have reached one store and not yet the other.
inline constexpr int64_t kWritesInFlightMs = 5 * kMinuteMs;

// Reads both stores at once, a window at a time, and prints what differs. The stores may send their
// series in any order: each window is sorted by labels, on disk if it is large.
ExitCode CompareSamples(const CompareCommand& command, std::array<SourceStore, 2>& stores,
                        std::span<const Selector> selectors, TimeRange range);

}  // namespace millrace::cli
