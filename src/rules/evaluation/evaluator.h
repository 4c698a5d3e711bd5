#pragma once

// Evaluates one rule's expression, and gives the result the rule's labels.

#include <atomic>
#include <vector>

#include <absl/functional/function_ref.h>

#include "promql/engine/engine.h"
#include "rules/evaluation/output.h"
#include "rules/plan/plan.h"
#include "storage/dedup/replicas.h"

namespace millrace::rules {

// The memory and the time that evaluations on one thread may take.
class Allowance {
 public:
  Allowance(const Options& options, const std::atomic<bool>& cancelled)
      : memory_(options.max_memory_bytes, "--query.max-memory", options.shared_memory),
        timeout_(options.timeout_ms),
        cancelled_(cancelled) {}

  // With a fresh deadline.
  storage::ReadContext NewContext() {
    return {std::chrono::steady_clock::now() + timeout_, &cancelled_, &memory_};
  }

 private:
  MemoryBudget memory_;
  const std::chrono::milliseconds timeout_;
  const std::atomic<bool>& cancelled_;
};

struct Answer {
  promql::QueryResult result;
  uint64_t samples = 0;  // That were read.
  // Instant queries at the same steps may give other last bits, or break a tie otherwise.
  bool depends_on_range = false;
  // It read joined replicas or totals of deltas, which samples after the step can still change.
  bool is_provisional = false;
};

// Thread-safe. `stored` is always one state of the store as the rule's tenant sees it, with its
// replicas not yet joined.
class Evaluator {
 public:
  // `options` must outlive it.
  explicit Evaluator(const Options& options)
      : options_(options),
        replicas_(options.replica_labels),
        kept_windows_(options.max_memory_bytes / 4, "--query.max-memory", options.shared_memory) {}

  const Options& options() const { return options_; }

  // A single step is an instant query. A live evaluation passes the `mark` of `stored`, if it has
  // one, and then uses the rule's WindowMemory.
  absl::StatusOr<Answer> Ask(const Rule& rule, const storage::Queryable& stored, TimeRange steps,
                             const storage::ReadContext& context,
                             const db::ReadMark* mark = nullptr) const;

  // Takes the samples out of a recording rule's answer. Fails if two series get the same labels,
  // or a step has more than the group's limit.
  static absl::StatusOr<Outputs> Record(const Rule& rule, Answer& answer);

  // The alerts that `answer` has at one of its steps, with their templates expanded.
  absl::StatusOr<std::vector<Alert>> FindAlerts(const Rule& rule, const Globals& globals,
                                                const Answer& answer, Timestamp step,
                                                const storage::Queryable& stored,
                                                const storage::ReadContext& context) const;

 private:
  absl::StatusOr<Answer> Query(std::string_view text, const promql::Expr& expr,
                               const storage::Queryable& stored, promql::QuerySteps steps,
                               const storage::ReadContext& context,
                               const Rule* remembering = nullptr,
                               const db::ReadMark* mark = nullptr) const;
  absl::StatusOr<std::vector<gotemplate::Sample>> QueryForTemplate(
      std::string_view text, const storage::Queryable& stored, Timestamp time,
      const storage::ReadContext& context) const;

  const Options& options_;
  const storage::ReplicaJoiner replicas_;
  mutable MemoryBudget kept_windows_;
};

// Whether the error follows from the rule and its data, so that trying again does not help.
bool IsRulesFault(const absl::Status& status);

// Covers `steps` with calls of `attempt`, in time order. A range query fails whole if one step
// does, so a range that fails by IsRulesFault() is tried in halves. `fail` gets each single step
// that still fails. Any other error ends it.
absl::Status InPieces(const Rule& rule, TimeRange steps,
                      absl::FunctionRef<absl::Status(TimeRange)> attempt,
                      absl::FunctionRef<void(Timestamp, const absl::Status&)> fail);

}  // namespace millrace::rules
