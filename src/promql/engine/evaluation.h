#pragma once

// The state of one running query: its steps, limits, counts and annotations.

#include <atomic>
#include <deque>
#include <vector>

#include "base/mutex.h"
#include "promql/engine/annotations.h"
#include "promql/engine/engine.h"

namespace millrace::promql {

// The times start, start + step and so on. The step is 0 where @ pins them all to one time.
struct StepGrid {
  Timestamp start = 0;
  int64_t step_ms = 0;
  size_t count = 0;

  Timestamp at(size_t step) const { return start + static_cast<int64_t>(step) * step_ms; }
  Timestamp last() const { return at(count - 1); }
  StepGrid Part(size_t first, size_t end) const { return {at(first), step_ms, end - first}; }
};

// The steps from `first` to before `end`.
struct StepRun {
  size_t first = 0;
  size_t end = 0;

  bool empty() const { return first == end; }
  size_t size() const { return end - first; }
};

// The number of samples at each step, for the query statistics.
struct StepCounts {
  std::vector<uint64_t> queryable;
  std::vector<uint64_t> read;
};

class Evaluation;

// Roughly how many floats a worker processes between checks of the deadline.
inline constexpr size_t kWorkBetweenChecks = 1 << 16;

// The steps at which a part of the query is evaluated.
struct EvaluationScope {
  enum class Role : uint8_t {
    kQuery,
    kOnce,             // One step, repeated at all of the parent's steps.
    kSubqueryWindows,  // Feeds the windows of a function.
    kSubqueryResult,   // Is the query's result.
  };

  Evaluation& evaluation;
  EvaluationScope* parent = nullptr;
  Role role = Role::kQuery;
  StepGrid grid;
  // The offset and range of a subquery.
  int64_t offset_ms = 0;
  int64_t range_ms = 0;
  StepCounts counts;  // Guarded by Evaluation::mutex_.
};

// Samples and bytes that count against the query's limits until this is destroyed.
class Reservation {
 public:
  explicit Reservation(Evaluation& evaluation);
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation();

  absl::Status Add(uint64_t samples, size_t bytes);

 private:
  Evaluation* evaluation_;
  uint64_t samples_ = 0;
  MemoryReservation reservation_;
};

// Thread-safe, except NewScope() and Finish(), which only the query's own thread may call.
class Evaluation {
 public:
  Evaluation(const storage::Queryable& source, const QueryOptions& options, QuerySteps steps);

  const storage::Queryable& source() const { return source_; }
  const QueryOptions& options() const { return options_; }
  const QueryFeatures& features() const { return options_.features; }
  // The steps of the whole query. An instant query has a step of 0.
  const QuerySteps& steps() const { return steps_; }
  int64_t lookback_ms() const { return lookback_ms_; }

  // The scope lives as long as the evaluation. Fails if it has too many steps.
  absl::StatusOr<EvaluationScope*> NewScope(EvaluationScope scope);

  MemoryReservation NewReservation() const { return MemoryReservation(options_.context.memory); }
  // Reports the query's current memory use to its QueryProgress.
  void NoteMemory() const;
  absl::Status CheckDeadline() const;
  // Call before a pass over a column, which in a subquery may have millions of steps.
  absl::Status CheckDeadlineIfLong(size_t steps) const {
    return steps < kWorkBetweenChecks ? absl::OkStatus() : CheckDeadline();
  }
  // Whether anyone asks for NoteRangeDependence(), which an operator calls if the order of its
  // rows, or their split into morsels, may show in a value.
  bool tracks_range_dependence() const { return options_.dependence != nullptr; }
  void NoteRangeDependence() const {
    if (tracks_range_dependence()) options_.dependence->in_values = true;
  }
  void Annotate(const Annotations& annotations);
  void Count(EvaluationScope& scope, const StepCounts& counts);

  // Puts the annotations and statistics into `result`.
  void Finish(std::string_view query, QueryResult& result);

 private:
  friend class Reservation;

  absl::Status TooManySamples() const;

  const storage::Queryable& source_;
  const QueryOptions& options_;
  const QuerySteps steps_;
  const int64_t lookback_ms_;
  std::atomic<uint64_t> held_samples_ = 0;
  std::atomic<uint64_t> peak_samples_ = 0;

  Mutex mutex_;  // Also guards the `counts` of each scope.
  Annotations annotations_ ABSL_GUARDED_BY(mutex_);
  std::deque<EvaluationScope> scopes_;
  MemoryReservation scope_memory_;
};

// One worker's state in an evaluation. Its annotations join the query's when it is destroyed.
class WorkerContext {
 public:
  explicit WorkerContext(Evaluation& evaluation)
      : evaluation_(evaluation), row_memory_(evaluation.NewReservation()) {}
  WorkerContext(const WorkerContext&) = delete;
  ~WorkerContext() { evaluation_.Annotate(annotations_); }

  Evaluation& evaluation() { return evaluation_; }
  Annotations& annotations() { return annotations_; }

  // Counts work, in units of one float read, and checks the deadline at intervals.
  absl::Status Progress(size_t work) {
    work_ += work + 1;
    if (work_ < kWorkBetweenChecks) return absl::OkStatus();
    work_ = 0;
    return evaluation_.CheckDeadline();
  }

  // Reserves memory for the largest row that this worker has processed.
  absl::Status ReserveRow(size_t bytes) { return row_memory_.GrowTo(bytes); }
  // Fails unless `bytes` are still available. Call it before work whose memory is reserved only
  // afterwards.
  absl::Status CheckMemoryLeft(size_t bytes) const {
    constexpr size_t kNegligibleBytes = 256 << 10;
    return bytes < kNegligibleBytes ? absl::OkStatus() : evaluation_.NewReservation().Grow(bytes);
  }

 private:
  Evaluation& evaluation_;
  MemoryReservation row_memory_;
  Annotations annotations_;
  size_t work_ = 0;
};

// The API's "execution" error: the query is valid, but cannot be evaluated on this data.
inline absl::Status ExecutionError(const std::string& message) {
  return absl::FailedPreconditionError(message);
}

// Times and lookbacks are limited to this, so that their sums and differences cannot overflow.
inline constexpr int64_t kMaxQueryTime = int64_t{1} << 60;

}  // namespace millrace::promql
