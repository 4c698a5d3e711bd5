#include "rules/mending/mender.h"

#include <algorithm>
#include <future>

#include "base/text.h"
#include "model/selector_text.h"
#include "tenancy/scoped_source.h"

namespace millrace::rules {
namespace {

constexpr size_t kRowsPerMendingWrite = 200'000;
constexpr int64_t kMendingRetryMs = 5 * kSecondMs;
constexpr std::chrono::milliseconds kVerifyingSlice(250);

db::ReadMark CurrentMark(const db::Db& db) { return db::MarkOf(*db.Pin()).value(); }

// This runs twice a second over every rule, and nearly always finds nothing. So its cost is that of
// its cache misses, which it overlaps.
bool HasAnyBacklog(std::span<const Rule* const> rules) {
  constexpr size_t kAhead = 16;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (i + 2 * kAhead < rules.size()) __builtin_prefetch(&rules[i + 2 * kAhead]->state);
    if (i + kAhead < rules.size()) {
      const RuleState& later = *rules[i + kAhead]->state;
      __builtin_prefetch(&later.mutex);
      __builtin_prefetch(&later.backlog.changed);
      __builtin_prefetch(&later.backlog.provisional.max);
      __builtin_prefetch(&later.backlog.disputes);
    }
    RuleState& state = *rules[i]->state;
    const MutexLock lock(state.mutex);
    if (!state.backlog.empty() || !state.backlog.provisional.empty()) return true;
  }
  return false;
}

}  // namespace

Timestamp LastTimeRead(const Group& group, Timestamp step) {
  Timestamp last = kMinTime;
  for (const Rule& rule : group.rules) {
    if (!rule.mends) continue;
    for (const Input& input : rule.inputs.all)
      last = std::max(last, input.reach.max + (input.is_fixed ? 0 : step));
  }
  return last;
}

void Mender::Restore(const Plan& plan, Timestamp alive_at) {
  const Timestamp now = services_.clock.NowMs();
  for (const Group& group : plan.groups()) {
    const int64_t offset_ms = group.spec.offset_ms;
    const Timestamp before_live = group.grid.FirstFrom(now - offset_ms) - group.grid.interval_ms;
    Timestamp last_of_all = before_live;
    for (const Rule& rule : group.rules) {
      if (!rule.mends) continue;
      RuleState& state = *rule.state;
      const MutexLock lock(state.mutex);
      state.ledger = Ledger::Decode(services_.state_file.Get(rule.key));
      if (state.ledger.steps.empty()) continue;
      const Timestamp last = std::max(before_live, group.grid.LastUpTo(state.floor));
      last_of_all = std::max(last_of_all, last);
      state.begun = state.backlog.settled = last;
      // The first live step does not know which series to end, so it is verified too.
      const TimeRange window = {now - services_.options.mend_window_ms,
                                last + group.grid.interval_ms};
      state.backlog.unverified.Add(window);
      state.backlog.Add(window.Intersect({.min = alive_at - offset_ms - kMinuteMs}), group.grid,
                        now);
    }
    services_.late_writes.BeforeStep(last_of_all, LastTimeRead(group, last_of_all));
  }
}

void Mender::NoteChanges(const Plan& plan) {
  LateWrites::ByMetric changes = services_.late_writes.Take();
  if (plan.recording().empty()) return;
  expiry_.Observe(CurrentMark(services_.db));
  if (const auto any = changes.find(std::string()); any != changes.end()) {
    TimeSet& times = any->second.times;
    Allowance allowance(services_.options, services_.stopping);
    for (const TimeRange range : std::vector(times.ranges())) {
      if (FindDeltas(services_.db, {}, range, allowance.NewContext()) != Deltas::kOfGauges)
        continue;
      times.Add({.min = range.min});
      break;
    }
  }
  const Timestamp now = services_.clock.NowMs();
  for (const auto& entry : changes) {
    const LateWrites::Change& change = entry.second;
    plan.ForEachReader(entry.first, [&](Reader reader) {
      if (!reader.rule->mends) return;
      RuleState& state = *reader.rule->state;
      const TimeRange evaluated = {now - services_.options.mend_window_ms,
                                   std::min(change.last_step, state.begun.load())};
      const MutexLock lock(state.mutex);
      for (const TimeRange times : change.times.ranges()) {
        state.backlog.Add(reader.input->StepsReading(times).Intersect(evaluated),
                          reader.rule->group.grid, now);
      }
    });
  }
}

void Mender::NoteRepair(const Plan& plan, LabelsView series, TimeRange times, bool is_recorded) {
  const Timestamp now = services_.clock.NowMs();
  const Timestamp oldest = now - services_.options.mend_window_ms;
  times = times.Intersect({oldest, now});
  if (times.empty()) return;
  for (const Rule* rule : plan.RecordersOf(LabelValue(series, kMetricNameLabel))) {
    if (!rule->mends || !Matches(rule->output, series)) continue;
    const Grid& grid = rule->group.grid;
    const uint64_t hash = HashLabels(series);
    RuleState& state = *rule->state;
    const MutexLock lock(state.mutex);
    // What a peer's rule has recorded counts as ours, or a series that only the peer gave could
    // never be ended. But among siblings, it may be another's.
    if (!state.ledger.claims.contains(hash) && !(is_recorded && rule->siblings.empty())) continue;
    state.backlog.disputes.Forget(oldest);
    for (const TimeRange allowed : state.ledger.steps.ranges()) {
      const TimeRange steps = grid.StepsIn(times.Intersect(allowed));
      if (steps.empty()) continue;
      if (is_recorded && state.ledger.Claim(hash, steps)) state.has_unsaved_claims = true;
      state.backlog.disputes.Add(steps, grid, now);
    }
  }
}

void Mender::NoteDelete(const Plan& plan, std::span<const Selector> selectors, TimeRange range) {
  if (plan.recording().empty()) return;
  const MutexLock lock(delete_mutex_);
  const std::shared_ptr<const storage::Queryable> stored = services_.db.PinWithExpired();
  Allowance allowance(services_.options, services_.stopping);
  const storage::ReadContext context = allowance.NewContext();
  std::vector<Removal> removals;
  for (const Selector& selector : selectors) {
    const auto metrics = stored->LookUpLabels({kMetricNameLabel, selector, range}, context);
    const Deltas any_deltas = FindDeltas(*stored, selector, range, context);
    // A named metric counts even if it is not here: a peer may have recorded from it.
    if (!metrics.ok() || !ExactName(selector).empty()) {
      removals.push_back({selector, range, any_deltas});
      continue;
    }
    for (const std::string& metric : *metrics) {
      Selector named = {*Matcher::Create(MatchType::kEqual, kMetricNameLabel, metric)};
      named.insert(named.end(), selector.begin(), selector.end());
      const Deltas deltas =
          any_deltas == Deltas::kNone ? any_deltas : FindDeltas(*stored, named, range, context);
      removals.push_back({std::move(named), range, deltas});
    }
  }
  Spare(plan, removals);
  // If this call repeats the last, steps may have begun between the two.
  std::string request = Cat(range.min, " ", range.max);
  for (const Selector& selector : selectors) request += FormatSelector(selector);
  if (std::exchange(last_delete_, StableHash(request)) == StableHash(request))
    Spare(plan, last_removals_);
  last_removals_ = std::move(removals);
}

void Mender::NotePastDelete(const Plan& plan, std::span<const Selector> selectors,
                            TimeRange range) {
  std::vector<Removal> removals;
  for (const Selector& selector : selectors) removals.push_back({selector, range});
  Spare(plan, removals);
}

void Mender::Spare(const Plan& plan, std::span<const Removal> removals) {
  const Timestamp now = services_.clock.NowMs();
  const std::vector<std::string>& replica_labels = services_.options.replica_labels;
  std::vector<Selector> joined;
  joined.reserve(removals.size());
  for (const Removal& removal : removals)
    joined.push_back(WithoutReplicaMatchers(removal.series, replica_labels));
  bool has_changed = false;
  for (const Rule* rule : plan.recording()) {
    RuleState& state = *rule->state;
    // Later steps are evaluated without the deleted samples anyway.
    const TimeRange past = {.max = std::max(now - rule->group.spec.offset_ms, state.begun.load())};
    const MutexLock lock(state.mutex);
    const TimeSet before = state.ledger.steps;
    for (size_t i = 0; i < removals.size(); ++i) {
      const auto& [series, range, deltas] = removals[i];
      if (MayOverlap(series, rule->output)) state.ledger.steps.Remove(range.Intersect(past));
      const TimeRange changed = TimesChangedBy(range, deltas, !replica_labels.empty());
      for (const Input& input : rule->inputs.all) {
        if (MayOverlap(joined[i], input.selector))
          state.ledger.steps.Remove(input.StepsReading(changed).Intersect(past));
      }
    }
    if (state.ledger.steps == before) continue;
    services_.state_file.Put(rule->key, state.ledger.Encode());
    has_changed = true;
  }
  // A delete must work on a full disk. The file is written once there is room.
  if (has_changed) services_.state_file.Sync().IgnoreError();
}

void Mender::SpareTotals(const Rule& rule, const ExpiryWatch::Findings& expiry) {
  // Deltas may have expired between a rule's first step and the first look at them.
  constexpr int64_t kUnseenMs = 10 * kMinuteMs;
  if (expiry.oldest_delta == kMaxTime) return;
  RuleState& state = *rule.state;
  const MutexLock lock(state.mutex);
  Ledger& ledger = state.ledger;
  const Timestamp summed = ledger.oldest_delta != kMaxTime
                               ? ledger.oldest_delta
                               : SaturatingAdd(expiry.oldest_delta, -kUnseenMs);
  if (summed < expiry.delta_cutoff) {
    ledger.steps.Remove({.max = state.begun});
  } else if (ledger.oldest_delta <= expiry.oldest_delta) {
    return;
  }
  ledger.oldest_delta = expiry.oldest_delta;
  services_.state_file.Put(rule.key, ledger.Encode());
}

bool Mender::Mend(const Plan& plan) {
  if (!HasAnyBacklog(plan.recording())) return false;
  bool has_worked = false;
  for (const Rule* rule : plan.recording()) {
    has_worked |= TakeTurn(*rule, Cause::kChanged);
    has_worked |= TakeTurn(*rule, Cause::kDisputed);
  }
  WriteQueued();
  const auto until = std::chrono::steady_clock::now() + kVerifyingSlice;
  for (const Rule* rule : plan.recording()) {
    if (!TakeTurn(*rule, Cause::kUnverified)) continue;
    has_worked = true;
    if (std::chrono::steady_clock::now() > until) break;
  }
  WriteQueued();
  return has_worked;
}

bool Mender::TakeTurn(const Rule& rule, Cause cause) {
  RuleState& state = *rule.state;
  const Grid& grid = rule.group.grid;
  if (!rule.mends || services_.stopping) return false;
  // A rule must see the corrections of those that it reads.
  if (!queued_.empty() && (queued_.back().rule->level != rule.level ||
                           batch_.batch().rows.size() > kRowsPerMendingWrite)) {
    WriteQueued();
  }
  const Timestamp now = services_.clock.NowMs();
  TimeRange steps;
  {
    const MutexLock lock(state.mutex);
    state.backlog.Recheck(now - rule.group.spec.offset_ms, grid, now);
    state.backlog.disputes.Release(now, state.backlog.disputed);
    if (std::exchange(state.has_unsaved_claims, false)) {
      state.ledger.Forget(now - services_.options.mend_window_ms);
      services_.state_file.Put(rule.key, state.ledger.Encode());
    }
    if (state.backlog.StepsOf(cause).empty()) return false;
    TimeSet allowed = state.ledger.steps;
    allowed.Remove({.max = now - services_.options.mend_window_ms});
    steps = state.backlog.Take(cause, allowed, grid, now);
  }
  if (steps.empty()) return false;

  // The steps are taken before the state of the store, so no write is missed. The retention and
  // the ledger are read after it, so they cover all that it has lost.
  const auto began = std::chrono::steady_clock::now();
  const tenancy::ScopedSource stored(services_.source.Pin(), rule.group.scope);
  const db::ReadMark mark = CurrentMark(services_.db);
  expiry_.Observe(mark);
  Allowance allowance(services_.options, services_.stopping);
  const absl::StatusOr<ExpiryWatch::Findings> expiry =
      expiry_.Examine(rule.inputs.all, steps, mark, stored, allowance.NewContext());
  if (!expiry.ok()) {
    PutOff(rule, steps, cause, expiry.status());
    return true;
  }
  SpareTotals(rule, *expiry);
  TimeSet intact;
  intact.Add(expiry->intact);
  Ownership owned;
  {
    const MutexLock lock(state.mutex);
    owned.ledger = state.ledger;
  }
  intact.KeepOnly(owned.ledger.steps);
  for (const Rule* sibling : rule.siblings) {
    const MutexLock lock(sibling->state->mutex);
    for (const auto& [hash, times] : sibling->state->ledger.claims) owned.shared.insert(hash);
  }

  for (const TimeRange times : intact.ranges()) {
    const TimeRange part = grid.StepsIn(times);
    if (part.empty()) continue;
    storage::ReadContext context = allowance.NewContext();
    context.cache_samples = false;
    const absl::StatusOr<Corrections> found =
        FindCorrections(services_.evaluator, rule, stored, part, &owned, context);
    if (!found.ok()) {
      PutOff(rule, part, cause, found.status());
      continue;
    }
    Queue(rule, part, cause, *found);
    const MutexLock lock(state.mutex);
    state.backlog.pace.Note(grid.Count(part), std::chrono::steady_clock::now() - began,
                            found->compared_series);
  }
  return true;
}

void Mender::Queue(const Rule& rule, TimeRange steps, Cause cause, const Corrections& corrections) {
  Unwritten unwritten = {&rule, steps, cause};
  for (const Output& series : corrections.series) {
    AddToBatch(series, batch_);
    unwritten.written.Extend({series.times.front(), series.times.back()});
    unwritten.samples += series.times.size();
    unwritten.may_outlast |=
        series.times.back() == steps.max && !series.is_stale(series.times.size() - 1);
  }
  if (unwritten.samples > 0) queued_.push_back(unwritten);
  if (corrections.failed_steps > 0) services_.metrics.mend_failures.Add();
  RuleState& state = *rule.state;
  const MutexLock lock(state.mutex);
  state.backlog.last_error = corrections.first_failure;
  const Timestamp oldest = services_.clock.NowMs() - services_.options.mend_window_ms;
  if (state.ledger.Claim(corrections.series, oldest))
    services_.state_file.Put(rule.key, state.ledger.Encode());
}

void Mender::PutOff(const Rule& rule, TimeRange steps, Cause cause, const absl::Status& why) {
  if (services_.stopping) return;
  const Grid& grid = rule.group.grid;
  const int64_t count = grid.Count(steps);
  const bool is_too_large = absl::IsDeadlineExceeded(why) || absl::IsOutOfRange(why);
  const MutexLock lock(rule.state->mutex);
  Backlog& backlog = rule.state->backlog;
  if (is_too_large || absl::IsUnavailable(why)) backlog.pace.Reset(std::max<int64_t>(count / 8, 1));
  // One step that is too large stays so, and a damaged block stays damaged.
  if (!(is_too_large && count == 1) && !absl::IsDataLoss(why)) {
    cause == Cause::kDisputed ? backlog.disputed.Add(steps) : backlog.AddNow(steps, grid);
  }
  backlog.last_error = why;
  // A rule that times out must leave the thread to the others.
  const int64_t rest_ms = absl::IsDeadlineExceeded(why) ? 5 * services_.options.timeout_ms : 0;
  backlog.retry_at = services_.clock.NowMs() + std::clamp(rest_ms, kMendingRetryMs, kHourMs / 2);
  services_.metrics.mend_failures.Add();
}

void Mender::WriteQueued() {
  if (queued_.empty()) return;
  absl::Status status = services_.state_file.Sync();
  if (status.ok()) {
    std::promise<absl::Status> written;
    std::future<absl::Status> outcome = written.get_future();
    services_.db.WriteUnobserved(
        batch_.batch(), [done = std::move(written)](const storage::WriteResult& result) mutable {
          done.set_value(result.status);
        });
    status = outcome.get();
  }
  batch_.Clear();
  for (const Unwritten& one : std::exchange(queued_, {})) {
    const Rule& rule = *one.rule;
    if (!status.ok()) {
      PutOff(rule, one.steps, one.cause, status);
      continue;
    }
    services_.metrics.mended_samples.Add(one.samples);
    for (const auto& [reader, input] : rule.readers) {
      if (!reader->mends) continue;
      const TimeRange steps = input->StepsReading(one.written);
      const MutexLock lock(reader->state->mutex);
      reader->state->backlog.AddNow(steps.Intersect({.max = reader->state->begun}),
                                    reader->group.grid);
    }
    const MutexLock lock(rule.state->mutex);
    Backlog& backlog = rule.state->backlog;
    const Grid& grid = rule.group.grid;
    backlog.mended_samples += one.samples;
    const Timestamp next = one.steps.max + grid.interval_ms;
    if (one.cause == Cause::kDisputed) {
      backlog.disputes.NoteOverruled(one.written, grid);
      // As a change, the next step would escape the bound on disputes, and so would all after it.
      if (one.may_outlast) backlog.disputes.Add({next, next}, grid, services_.clock.NowMs());
    } else if (one.may_outlast) {
      backlog.AddNow({next, next}, grid);
    }
  }
}

}  // namespace millrace::rules
