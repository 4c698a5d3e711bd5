#pragma once

#include <cstdint>

#include "rules/mending/comparison.h"

namespace millrace::rules {

// Gives `take` the samples that a recording rule lacks at `steps`, a stretch at a time and in time
// order. Each stretch is compared with what `pin` then returns.
absl::Status FindMissingSamples(const Evaluator& evaluator, const Rule& rule, TimeRange steps,
                                absl::FunctionRef<std::shared_ptr<const storage::Queryable>()> pin,
                                absl::FunctionRef<absl::Status(Corrections)> take,
                                const storage::ReadContext& context);

struct BackfillReport {
  uint64_t samples = 0;  // That were stored, stale markers included.
  uint64_t refused_samples = 0;
  int64_t failed_steps = 0;
  absl::Status first_problem;  // Of those two kinds.
  TimeRange whole_work;        // The parts that cover this complete the backfill.
};

// Records the plan's recording rules at their steps in `times`, each after those that it reads.
// One that another reads starts as much earlier as that one needs. It never replaces a sample, so
// it is safe to repeat. `source` shows what `sink` stores.
// It does only `part` of the work. Parts must be done in time order.
absl::StatusOr<BackfillReport> Backfill(const Evaluator& evaluator, const Plan& plan,
                                        const storage::Queryable& source, storage::Appender& sink,
                                        TimeRange times, Timestamp now,
                                        const storage::ReadContext& context, TimeRange part = {});

}  // namespace millrace::rules
