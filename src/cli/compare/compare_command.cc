#include "cli/compare/compare_command.h"

#include "base/clock.h"
#include "cli/compare/query_comparison.h"
#include "cli/compare/sample_comparison.h"
#include "cli/query/query_command.h"

namespace millrace::cli {
namespace {

absl::StatusOr<std::array<SourceStore, 2>> OpenComparedStores(const CompareCommand& command) {
  std::array<SourceStore, 2> stores;
  for (const size_t store : {0, 1}) {
    http::ClientOptions options = command.stores[store];
    options.timeout_ms = command.timeout_ms;
    MR_ASSIGN(stores[store], SourceStore::Create(options));
  }
  return stores;
}

// Samples are compared over all time. Queries are asked for an hour that both stores should have.
absl::StatusOr<TimeRange> ComparedRange(const CompareCommand& command) {
  const Timestamp now = SystemClock().NowMs();
  const bool asks_queries = !command.files.empty();
  TimeRange range;
  if (asks_queries) range.max = now - kWritesInFlightMs;
  if (!command.end.empty()) {
    MR_ASSIGN(range.max, ReadTimeFlag("--end", command.end, now));
  }
  if (asks_queries) range.min = SaturatingAdd(range.max, -kHourMs);
  if (!command.start.empty()) {
    MR_ASSIGN(range.min, ReadTimeFlag("--start", command.start, now));
  }
  if (range.empty()) return absl::InvalidArgumentError("--end is before --start");
  return range;
}

// Rejects flags that would have no effect, because they are probably a mistake.
absl::Status CheckCompareFlags(const CompareCommand& command) {
  const CompareCommand usual;
  if (command.files.empty()) {
    if (command.variables.empty() && command.step_ms == 0 && command.tolerance == usual.tolerance)
      return absl::OkStatus();
    return absl::InvalidArgumentError("--var, --step and --tolerance need a FILE of queries");
  }
  if (command.selectors.empty() && command.relabeling == usual.relabeling) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--match, --add-label and --drop-label do not apply to queries");
}

}  // namespace

ExitCode RunCompare(const CompareCommand& command) {
  absl::StatusOr<std::array<SourceStore, 2>> stores = OpenComparedStores(command);
  const absl::StatusOr<TimeRange> range = ComparedRange(command);
  const absl::StatusOr<std::vector<Selector>> selectors = ParseMatchFlags(command.selectors);
  for (const absl::Status& valid :
       {CheckCompareFlags(command), stores.status(), range.status(), selectors.status()}) {
    if (!valid.ok()) return FailCommand("compare", kExitUsage, valid);
  }
  if (!command.files.empty()) return CompareQueries(command, *stores, *range);
  return CompareSamples(command, *stores, *selectors, *range);
}

}  // namespace millrace::cli
