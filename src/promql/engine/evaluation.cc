#include "promql/engine/evaluation.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace millrace::promql {
namespace {

uint64_t TotalOf(const std::vector<uint64_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), uint64_t{0});
}

// A subquery's reads belong to the first step of the parent whose window uses them.
void AttributeReads(const EvaluationScope& child, EvaluationScope& parent) {
  const StepGrid& grid = parent.grid;
  for (size_t i = 0; i < child.grid.count; ++i) {
    size_t step = 0;
    if (grid.count > 1) {
      const Timestamp time = child.grid.at(i) + child.offset_ms;
      if (time > grid.start) step = (time - grid.start + grid.step_ms - 1) / grid.step_ms;
      step = std::min(step, grid.count - 1);
      if (time <= grid.at(step) - child.range_ms) continue;
    }
    parent.counts.read[step] += child.counts.read[i];
  }
}

void PassCountsUp(const EvaluationScope& child, EvaluationScope& parent) {
  if (child.role == EvaluationScope::Role::kOnce) {
    parent.counts.read[0] += child.counts.read[0];
  } else {
    AttributeReads(child, parent);
  }
  // The range function has already counted the samples in its windows.
  if (child.role == EvaluationScope::Role::kSubqueryWindows) return;
  for (uint64_t& count : parent.counts.queryable) count += TotalOf(child.counts.queryable);
}

}  // namespace

Reservation::Reservation(Evaluation& evaluation)
    : evaluation_(&evaluation), reservation_(evaluation.NewReservation()) {}

Reservation::Reservation(Reservation&& other) noexcept : Reservation(*other.evaluation_) {
  *this = std::move(other);
}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  std::swap(samples_, other.samples_);
  reservation_ = std::move(other.reservation_);
  return *this;
}

Reservation::~Reservation() {
  if (samples_ != 0) evaluation_->held_samples_ -= samples_;
}

absl::Status Reservation::Add(uint64_t samples, size_t bytes) {
  MR_TRY(reservation_.Grow(bytes));
  if (samples == 0) return absl::OkStatus();
  samples_ += samples;
  const uint64_t held = evaluation_->held_samples_ += samples;
  if (held > evaluation_->options_.max_samples) return evaluation_->TooManySamples();
  RaiseTo(evaluation_->peak_samples_, held);
  return absl::OkStatus();
}

Evaluation::Evaluation(const storage::Queryable& source, const QueryOptions& options,
                       QuerySteps steps)
    : source_(source),
      options_(options),
      steps_(steps),
      lookback_ms_(std::clamp<int64_t>(options.lookback_ms, 1, kMaxQueryTime)),
      scope_memory_(NewReservation()) {}

absl::StatusOr<EvaluationScope*> Evaluation::NewScope(EvaluationScope scope) {
  if (scope.grid.count > std::min<uint64_t>(options_.max_samples, UINT32_MAX)) {
    return TooManySamples();
  }
  if (options_.count_samples) {
    MR_TRY(scope_memory_.Grow(2 * sizeof(uint64_t) * scope.grid.count));
    scope.counts.queryable.resize(scope.grid.count);
    scope.counts.read.resize(scope.grid.count);
  }
  return &scopes_.emplace_back(std::move(scope));
}

void Evaluation::NoteMemory() const {
  if (options_.progress != nullptr) options_.progress->NoteMemory(options_.context.memory);
}

absl::Status Evaluation::CheckDeadline() const {
  NoteMemory();
  absl::Status status = options_.context.Check();
  if (absl::IsCancelled(status)) {
    return absl::CancelledError("query was canceled in expression evaluation");
  }
  if (absl::IsDeadlineExceeded(status)) {
    return absl::DeadlineExceededError(
        "query timed out in expression evaluation (--query.timeout)");
  }
  return status;
}

absl::Status Evaluation::TooManySamples() const {
  return absl::OutOfRangeError(
      Cat("query processing would load too many samples into memory in query execution: the "
          "limit is ",
          options_.max_samples, " (--query.max-samples)"));
}

void Evaluation::Annotate(const Annotations& annotations) {
  const MutexLock lock(mutex_);
  annotations_.Merge(annotations);
}

void Evaluation::Count(EvaluationScope& scope, const StepCounts& counts) {
  const MutexLock lock(mutex_);
  for (size_t step = 0; step < counts.read.size(); ++step) {
    scope.counts.queryable[step] += counts.queryable[step];
    scope.counts.read[step] += counts.read[step];
  }
}

void Evaluation::Finish(std::string_view query, QueryResult& result) {
  NoteMemory();
  const MutexLock lock(mutex_);
  annotations_.Format(query, result.warnings, result.infos);
  if (tracks_range_dependence()) options_.dependence->in_annotations = annotations_.HasCounts();
  result.stats.peak_samples = peak_samples_;
  if (!options_.count_samples) return;
  for (size_t i = scopes_.size() - 1; i > 0; --i) PassCountsUp(scopes_[i], *scopes_[i].parent);
  StepCounts& counts = scopes_.front().counts;
  result.stats.total_queryable_samples = TotalOf(counts.queryable);
  result.stats.samples_read = TotalOf(counts.read);
  if (!features().per_step_stats) return;
  result.stats.total_queryable_samples_per_step = std::move(counts.queryable);
  result.stats.samples_read_per_step = std::move(counts.read);
}

}  // namespace millrace::promql
