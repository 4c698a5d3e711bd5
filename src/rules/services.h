#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "base/clock.h"
#include "base/metrics.h"
#include "db/db.h"
#include "notifier/notifier.h"
#include "rules/evaluation/evaluator.h"
#include "rules/mending/late_writes.h"
#include "rules/state_file.h"

namespace millrace::rules {

// It must not block.
using AlertSender = std::function<void(std::span<const notifier::Alert>)>;

struct RuleMetrics {
  explicit RuleMetrics(MetricRegistry* registry)
      : evaluations(registry, {"millrace_rule_evaluations_total", "Evaluations of rules."}),
        failures(registry, {"millrace_rule_evaluation_failures_total",
                            "Evaluations of rules that failed, or whose result was not stored."}),
        missed_intervals(registry, {"millrace_rule_group_missed_intervals_total",
                                    "Evaluations of groups that were skipped for lack of time."}),
        group_duration(registry, {"millrace_rule_group_duration_seconds",
                                  "The time that an evaluation of a group takes."}),
        mended_samples(registry, {"millrace_rule_mended_samples_total",
                                  "Samples and stale markers that mending has written."}),
        mend_failures(registry, {"millrace_rule_mend_failures_total",
                                 "Attempts to mend recorded steps that failed."}) {}

  CounterMetric evaluations;
  CounterMetric failures;
  CounterMetric missed_intervals;
  LatencyMetric group_duration;
  CounterMetric mended_samples;
  CounterMetric mend_failures;
};

// What the parts of a running Manager share.
struct Services {
  const Options& options;
  const Clock& clock;
  const Evaluator& evaluator;
  db::Db& db;
  const storage::Queryable& source;  // `db`, with whatever else queries see.
  StateFile& state_file;
  LateWrites& late_writes;
  RuleMetrics& metrics;
  const AlertSender& send;
  const std::atomic<bool>& stopping;
  Uptime uptime;
};

}  // namespace millrace::rules
