#pragma once

// Finds the samples to write so that a recorded series equals its expression:
//
//   stored       1  2  2  2  .  .        . is no sample, x a stale marker
//   expression   1  3  .  .  5  .
//   written         3  x  x  5  x

#include <cstdint>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "rules/evaluation/evaluator.h"

namespace millrace::rules {

// What mending may change.
struct Ownership {
  Ledger ledger;
  // Another rule writes these at the same steps, so a sample that this rule lacks may be right.
  absl::flat_hash_set<uint64_t> shared;
};

struct Corrections {
  Outputs series;
  size_t compared_series = 0;
  // The steps at which the expression failed are left as they are.
  int64_t failed_steps = 0;
  absl::Status first_failure;
};

// With `owned`, it mends: it changes only the rule's own samples, and gives the bits of instant
// queries. Without, it backfills: it writes only where a series has no sample in the interval up to
// a step.
absl::StatusOr<Corrections> FindCorrections(const Evaluator& evaluator, const Rule& rule,
                                            const storage::Queryable& stored, TimeRange steps,
                                            const Ownership* owned,
                                            const storage::ReadContext& context);

}  // namespace millrace::rules
