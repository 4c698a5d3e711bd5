#include "db/retention/grace_watch.h"

#include <absl/strings/str_join.h>

#include "base/log.h"
#include "base/text.h"
#include "db/retention/retention_grace.h"
#include "model/selector_text.h"

namespace millrace::db {
namespace {

constexpr int64_t kEstimateIntervalMs = 6 * kHourMs;

// In the words of the flags and the config file, so that an operator can put it back.
std::string DescribePolicy(const RetentionPolicy& policy) {
  std::string text = Cat("retention.time=", FormatDuration(policy.keep_ms),
                         " retention.size=", policy.max_bytes, "B");
  for (const RetentionRule& rule : policy.rules)
    text += Cat(", selector: '", FormatSelector(rule.selector),
                "' keep: ", FormatDuration(rule.keep_ms),
                rule.priority == 0 ? "" : Cat(" priority: ", rule.priority));
  return text;
}

void WarnOfExpiry(const PendingExpiry& pending) {
  Log(LogLevel::kWarn,
      "the retention has changed, and this data will be deleted; to keep it, go back to the "
      "earlier retention before then",
      {{"deletion_at", FormatTime(pending.deletion_ms)},
       {"from", FormatTime(pending.range.min)},
       {"to", FormatTime(pending.range.max)},
       {"about_samples", pending.samples},
       {"about_bytes", pending.bytes},
       {"metrics_such_as", absl::StrJoin(pending.metric_names, ", ")},
       {"earlier_retention", absl::StrJoin(pending.earlier_policies, "; ")}});
}

}  // namespace

absl::Status GraceWatch::RunDueWork(StoreRoom room, absl::FunctionRef<absl::Status()> pause) {
  const int64_t now_ms = clock_.NowMs();
  if (IsGraceCountDue(catalog_.current()->manifest.retention, now_ms)) {
    bool has_ended = false;
    MR_TRY(catalog_.Commit([&](Manifest& manifest) {
      const size_t before = manifest.retention.previous.size();
      CountDownGrace(now_ms, manifest.retention);
      has_ended = manifest.retention.previous.size() < before;
    }));
    if (has_ended) {
      Log(LogLevel::kInfo, "a grace period of the retention is over");
      Invalidate();
    }
  }
  if (catalog_.current()->manifest.retention.previous.empty()) return absl::OkStatus();
  {
    const MutexLock lock(mutex_);
    if (estimated_at_ms_ && std::abs(now_ms - *estimated_at_ms_) < kEstimateIntervalMs)
      return absl::OkStatus();
    estimated_at_ms_ = now_ms;  // First, so that a change during the estimate asks for another.
  }
  MR_ASSIGN(PendingExpiry estimate,
            EstimatePendingExpiry(options_, *catalog_.current(), now_ms, room, pause));
  {
    const MutexLock lock(mutex_);
    estimate_ = std::move(estimate);
  }
  if (const std::optional<PendingExpiry> expiry = pending()) WarnOfExpiry(*expiry);
  return absl::OkStatus();
}

void GraceWatch::Invalidate() {
  const MutexLock lock(mutex_);
  estimated_at_ms_.reset();
}

std::optional<PendingExpiry> GraceWatch::pending() const {
  const std::shared_ptr<const Version> version = catalog_.current();
  const RetentionState& state = version->manifest.retention;
  const MutexLock lock(mutex_);
  if (state.previous.empty() || estimate_.range.empty()) return std::nullopt;
  PendingExpiry expiry = estimate_;
  expiry.deletion_ms = FirstGraceEnd(state);
  for (const PreviousPolicy& previous : state.previous)
    expiry.earlier_policies.push_back(DescribePolicy(previous.policy));
  return expiry;
}

}  // namespace millrace::db
