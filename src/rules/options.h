#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/memory_budget.h"
#include "model/time.h"
#include "promql/parser/parser.h"

namespace millrace::rules {

struct Options {
  size_t threads = 4;                   // --rules.max-concurrency. With 0, see Manager::RunDue().
  int64_t mend_window_ms = kDayMs;      // --rules.mend-window. 0 turns mending off.
  int64_t resend_delay_ms = kMinuteMs;  // --rules.alert.resend-delay

  // These are as for queries.
  promql::ParseOptions parse;
  int64_t lookback_ms = 5 * kMinuteMs;
  int64_t subquery_step_ms = kMinuteMs;
  uint64_t max_samples = 50'000'000;
  int64_t timeout_ms = 2 * kMinuteMs;
  size_t max_memory_bytes = size_t{2} << 30;
  std::vector<std::string> replica_labels;
  std::string external_url;

  MemoryBudget* shared_memory = nullptr;  // For all rules together. Null has no limit.
};

}  // namespace millrace::rules
