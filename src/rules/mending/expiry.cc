#include "rules/mending/expiry.h"

#include <algorithm>

#include "base/text.h"
#include "db/retention/retention.h"
#include "db/retention/retention_grace.h"
#include "rules/mending/reach.h"
#include "rules/plan/steps.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::rules {
namespace {

// No series that matches `selector` has an expired sample from this time on.
Timestamp CutoffOf(const Selector& selector, const db::ReadMark& mark) {
  const auto oldest = [&](int64_t keep_ms) {
    return keep_ms == 0 ? kMinTime : SaturatingAdd(mark.retention_reference, -keep_ms);
  };
  // The strongest rule that all of the series match. Only a higher priority can shorten it.
  const db::RetentionRule* certain = nullptr;
  for (const db::RetentionRule& rule : mark.retention.rules) {
    if (!Implies(selector, rule.selector)) continue;
    if (certain == nullptr || rule.priority > certain->priority ||
        (rule.priority == certain->priority && oldest(rule.keep_ms) < oldest(certain->keep_ms))) {
      certain = &rule;
    }
  }
  Timestamp cutoff = oldest(certain != nullptr ? certain->keep_ms : mark.retention.keep_ms);
  for (const db::RetentionRule& rule : mark.retention.rules) {
    if ((certain == nullptr || rule.priority > certain->priority) &&
        MayOverlap(selector, rule.selector)) {
      cutoff = std::max(cutoff, oldest(rule.keep_ms));
    }
  }
  return cutoff;
}

}  // namespace

ExpiryWatch::ExpiryWatch(StateFile& file, std::span<const std::string> replica_labels)
    : file_(file), replica_labels_(replica_labels) {
  const std::string saved = file.Get(kKey);
  if (saved.empty()) return;
  ByteReader in(saved);
  policy_hash_ = in.Fixed<uint64_t>();
  cutoff_ = in.Signed();
  earlier_cutoff_ = in.Signed();
}

void ExpiryWatch::Observe(const db::ReadMark& mark) {
  const uint64_t hash = db::HashOfAges(mark.retention);
  const Timestamp reference = mark.retention_reference;
  const Timestamp cutoff =
      db::RetentionCutoffs(mark.retention, reference, reference).ShortestCutoff();
  const MutexLock lock(mutex_);
  if (std::exchange(policy_hash_, hash) != hash)
    earlier_cutoff_ = std::max(earlier_cutoff_, std::exchange(cutoff_, kMinTime));
  // The margin covers what expires between the last save and a crash.
  if (cutoff != kMinTime && SaturatingAdd(cutoff, kMinuteMs) > cutoff_)
    cutoff_ = SaturatingAdd(cutoff, 2 * kMinuteMs);
  ByteBuffer out;
  PutFixed(out, policy_hash_);
  PutSigned(out, cutoff_);
  PutSigned(out, earlier_cutoff_);
  file_.Put(kKey, std::string(out.view()));
}

absl::StatusOr<ExpiryWatch::Findings> ExpiryWatch::Examine(
    std::span<const Input> inputs, TimeRange steps, const db::ReadMark& mark,
    const storage::Queryable& stored, const storage::ReadContext& context) const {
  Timestamp cutoff_of_all = mark.size_cutoff;
  {
    const MutexLock lock(mutex_);
    cutoff_of_all = std::max(cutoff_of_all, earlier_cutoff_);
  }
  const bool has_replicas = !replica_labels_.empty();
  Findings found = {steps};
  for (const Input& input : inputs) {
    const Selector series = WithoutReplicaMatchers(input.selector, replica_labels_);
    const Timestamp cutoff = std::max(CutoffOf(series, mark), cutoff_of_all);
    // Also without a retention, since one may be set later.
    MR_ASSIGN(const Timestamp oldest,
              OldestSummedDelta(stored, series, input.TimesReadBy(steps), context));
    found.oldest_delta = std::min(found.oldest_delta, oldest);
    if (oldest != kMaxTime) found.delta_cutoff = std::max(found.delta_cutoff, cutoff);
    if (cutoff == kMinTime) continue;

    const TimeRange expired = {.max = cutoff - 1};
    const TimeRange totals = TimesChangedBy(expired, Deltas::kOfCounters, has_replicas);
    const bool has_totals =
        input.StepsReading(totals).Overlaps(steps) &&
        storage::MayHaveDeltas(stored, series, {cutoff, totals.max}, context).value_or(true);
    const TimeRange spoiled = input.StepsReading(
        has_totals ? totals : TimesChangedBy(expired, Deltas::kNone, has_replicas));
    if (!spoiled.empty())
      found.intact.min = std::max(found.intact.min, SaturatingAdd(spoiled.max, 1));
  }
  return found;
}

}  // namespace millrace::rules
