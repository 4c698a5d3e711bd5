#pragma once

#include <optional>
#include <vector>

#include "rules/evaluation/evaluator.h"

namespace millrace::rules {

// The times are those of the steps.
struct Firing {
  Labels labels;
  Timestamp active_at = 0;
  Timestamp fired_at = 0;
  std::optional<Timestamp> resolved_at;  // Absent if it still fired at the end.
};

struct RuleHistory {
  const Rule* rule;
  std::vector<Firing> firings;  // By `fired_at`. None for a recording rule.
  int64_t failed_steps = 0;
  absl::Status first_failure;
};

struct BacktestReport {
  std::vector<RuleHistory> rules;  // Each alert, after the recording rules that have failed.
  MemoryReservation memory;
};

// Replays the plan's alerts at their steps in `times`. They see the recording rules that they read
// as a backfill would leave them, but nothing is written. `stored` is one state of the store.
absl::StatusOr<BacktestReport> Backtest(const Evaluator& evaluator, const Plan& plan,
                                        const storage::Queryable& stored, TimeRange times,
                                        const storage::ReadContext& context);

}  // namespace millrace::rules
