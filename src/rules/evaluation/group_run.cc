#include "rules/evaluation/group_run.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include "base/log.h"
#include "base/text.h"
#include "rules/mending/mender.h"
#include "tenancy/scoped_source.h"

namespace millrace::rules {
namespace {

constexpr char kForStateMark = '+';

double InSeconds(std::chrono::steady_clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Whether recording has come to `step` before. A `last` in the future says nothing, since the clock
// has gone back.
bool HasPassed(Timestamp last, Timestamp step, Timestamp now) {
  return step <= last && last <= now;
}

// The web UI's page for the query.
std::string GeneratorUrl(std::string_view external_url, std::string_view query) {
  if (external_url.ends_with('/')) external_url.remove_suffix(1);
  std::string url = Cat(external_url, "/#/query?expr=");
  for (const char c : query) {
    const bool is_plain = absl::ascii_isalnum(c) || c == '_' || c == '-' || c == '.';
    url += is_plain ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<uint8_t>(c));
  }
  return url;
}

// Drops the markers of the series that have a sample after `last_step`, from whomever.
absl::Status SpareContinued(const storage::Queryable& stored, Timestamp last_step,
                            const storage::ReadContext& context, Outputs& markers) {
  if (markers.empty()) return absl::OkStatus();
  const std::string_view name = LabelValue(markers[0].labels.view(), kMetricNameLabel);
  MR_ASSIGN(const Matcher metric, Matcher::Create(MatchType::kEqual, kMetricNameLabel, name));
  MR_ASSIGN(const auto set, stored.Select({&metric, 1}, {.min = last_step + 1}, context));
  absl::flat_hash_set<uint64_t> continued;
  const std::unique_ptr<storage::SeriesIterator> iter = set->NewIterator();
  for (size_t i = 0; i < set->size(); ++i) {
    MR_TRY(iter->Seek(i));
    MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
    if (!batch.empty()) continued.insert(HashLabels(iter->labels()));
  }
  std::erase_if(markers, [&](const Output& one) { return continued.contains(one.hash); });
  return absl::OkStatus();
}

}  // namespace

void GroupRun::Evaluate(storage::BatchBuilder& batch) {
  const auto began = std::chrono::steady_clock::now();
  began_at_ = services_.clock.NowMs();
  if (!turn_.is_last) {
    outcomes_.resize(group_.rules.size());
    for (const Rule& rule : group_.rules) {
      const bool is_held = HasPassed(rule.state->floor, turn_.step, began_at_);
      outcomes_[rule.position].is_held = is_held;
      if (!is_held) rule.state->begun = turn_.step;
    }
    services_.late_writes.BeforeStep(turn_.step, LastTimeRead(group_, turn_.step));
  }
  {
    Allowance allowance(services_.options, services_.stopping);
    const std::shared_ptr<const storage::Queryable> pinned = services_.source.Pin();
    mark_ = db::MarkOf(*pinned);
    const tenancy::ScopedSource stored(pinned, group_.scope);
    Overlay overlay(stored);
    EndRemovedRules(overlay, allowance.NewContext());
    auto lap = std::chrono::steady_clock::now();
    for (size_t i = 0; i < outcomes_.size(); ++i) {
      LastEvaluation& evaluation = outcomes_[i].evaluation;
      evaluation.at = services_.clock.NowMs();
      evaluation.status =
          EvaluateRule(group_.rules[i], overlay, allowance.NewContext(), outcomes_[i]);
      const auto end = std::chrono::steady_clock::now();
      evaluation.seconds = InSeconds(end - std::exchange(lap, end));
    }
  }
  FillBatch(batch);
  // A full disk must not silence alerts. The file is written once there is room.
  if (must_sync_) services_.state_file.Sync().IgnoreError();
  if (!news_.empty()) services_.send(std::exchange(news_, {}));
  duration_ = std::chrono::steady_clock::now() - began;
}

void GroupRun::EndRemovedRules(Overlay& overlay, const storage::ReadContext& context) {
  LiveSeriesByRule& live = *turn_.live;
  for (auto entry = live.begin(); entry != live.end();) {
    const std::string& key = entry->first;
    const Rule* const rule =
        turn_.plan->Find(key.back() == kForStateMark ? key.substr(0, key.size() - 1) : key);
    const Timestamp last_step = entry->second.last_step();
    const bool stays = rule != nullptr && &rule->group == &group_;
    if (!turn_.is_last && (stays || HasPassed(last_step, turn_.step, began_at_))) {
      ++entry;
      continue;
    }
    Outputs markers = entry->second.Replace({}, turn_.step);
    live.erase(entry++);
    // The rule may have moved to another group. Without a marker, a series ends a little later.
    if (SpareContinued(overlay, std::min(last_step, turn_.step - 1), context, markers).ok())
      overlay.AddBeneath(markers_.emplace_back(std::move(markers)));
  }
}

absl::Status GroupRun::EvaluateRule(const Rule& rule, Overlay& overlay,
                                    const storage::ReadContext& context, Outcome& outcome) {
  const Timestamp step = turn_.step;
  RuleState& state = *rule.state;
  if (outcome.is_held && !rule.spec.is_alert) return absl::OkStatus();
  {
    const MutexLock lock(state.mutex);
    for (const auto& deletion : std::exchange(state.deletes, {})) {
      for (const std::string& key : {rule.key, rule.key + kForStateMark}) {
        if (const auto live = turn_.live->find(key); live != turn_.live->end())
          live->second.Forget(*deletion, services_.options.lookback_ms);
      }
    }
    if (rule.mends && state.ledger.steps.empty()) {
      state.ledger.steps.Add({.min = step});
      services_.state_file.Put(rule.key, state.ledger.Encode());
    }
  }
  MR_ASSIGN(Answer answer, services_.evaluator.Ask(rule, overlay, {step, step}, context,
                                                   mark_ ? &*mark_ : nullptr));
  outcome.evaluation.samples = answer.samples;
  outcome.evaluation.series = answer.result.series.size();
  outcome.is_provisional = answer.is_provisional;
  if (rule.spec.is_alert) {
    MR_ASSIGN(std::vector<Alert> found,
              services_.evaluator.FindAlerts(rule, turn_.plan->globals(), answer, step, overlay,
                                             context));
    return UpdateAlerts(rule, std::move(found), overlay, outcome);
  }
  MR_ASSIGN(Outputs values, Evaluator::Record(rule, answer));
  if (rule.mends) {
    const MutexLock lock(state.mutex);
    if (state.ledger.Claim(values, began_at_ - services_.options.mend_window_ms)) {
      services_.state_file.Put(rule.key, state.ledger.Encode());
      must_sync_ = true;
    }
  }
  Publish(rule.key, std::move(values), overlay, outcome);
  return absl::OkStatus();
}

absl::Status GroupRun::UpdateAlerts(const Rule& rule, std::vector<Alert> found, Overlay& overlay,
                                    Outcome& outcome) {
  const Options& options = services_.options;
  const Timestamp now = turn_.step + group_.spec.offset_ms;
  const MutexLock lock(rule.state->mutex);
  AlertSet& alerts = rule.state->alerts;
  const absl::Status updated =
      alerts.Update(std::move(found), rule.spec, group_.spec.limit, now, services_.uptime);
  if (alerts.TakeChanged()) {
    services_.state_file.Put(rule.key, alerts.Encode());
    must_sync_ = true;
  }
  MR_TRY(updated);
  Publish(rule.key, alerts.SeriesAt(turn_.step, kAlertsMetric), overlay, outcome);
  Publish(rule.key + kForStateMark, alerts.SeriesAt(turn_.step, kAlertsForStateMetric), overlay,
          outcome);
  // The news holds through a few lost evaluations or deliveries.
  const Timestamp valid_until =
      now + 4 * std::max(group_.grid.interval_ms, options.resend_delay_ms);
  for (Alert& alert : alerts.TakeUnsent(now, options.resend_delay_ms)) {
    news_.push_back({std::move(alert.labels), std::move(alert.annotations), alert.fired_at,
                     alert.state == AlertState::kInactive ? alert.resolved_at : valid_until,
                     GeneratorUrl(options.external_url, rule.spec.query)});
  }
  return absl::OkStatus();
}

void GroupRun::Publish(const std::string& key, Outputs values, Overlay& overlay, Outcome& outcome) {
  if (outcome.is_held) return;
  if (Outputs markers = (*turn_.live)[key].Replace(values, turn_.step); !markers.empty()) {
    overlay.AddBeneath(markers_.emplace_back(std::move(markers)));
    outcome.has_written = true;
  }
  if (values.empty()) return;
  overlay.Add(values_.emplace_back(std::move(values)));
  outcome.values.push_back(&values_.back());
  outcome.has_written = true;
}

// A series may pass from one rule to another, and then gets no marker.
void GroupRun::FillBatch(storage::BatchBuilder& batch) {
  absl::flat_hash_set<uint64_t> goes_on;
  for (Outcome& outcome : outcomes_) {
    for (const Outputs* values : std::exchange(outcome.values, {})) {
      for (const Output& series : *values) {
        AddToBatch(series, batch);
        if (!markers_.empty()) goes_on.insert(series.hash);
      }
    }
    outcome.series_end = batch.batch().keys.size();
  }
  for (const Outputs& markers : markers_) {
    for (const Output& series : markers) {
      if (goes_on.insert(series.hash).second) AddToBatch(series, batch);
    }
  }
  values_.clear();
  markers_.clear();
}

void GroupRun::Finish(const storage::WriteResult& written, LogLimiter& failure_log) {
  if (turn_.is_last || services_.stopping) return;
  for (const storage::Rejection& rejection : written.rejections.first_few()) {
    const auto owner = std::ranges::upper_bound(outcomes_, size_t{rejection.subject.series}, {},
                                                &Outcome::series_end);
    if (owner != outcomes_.end())
      owner->evaluation.status.Update(
          absl::OutOfRangeError(Cat("not stored: ", rejection.message)));
  }
  RuleMetrics& metrics = services_.metrics;
  for (const Rule& rule : group_.rules) {
    Outcome& outcome = outcomes_[rule.position];
    absl::Status& status = outcome.evaluation.status;
    if (outcome.has_written) status.Update(Annotate(written.status, "not stored"));
    NoteForMending(rule, outcome);
    bool is_news = false;
    {
      const MutexLock lock(rule.state->mutex);
      is_news = std::exchange(rule.state->last, outcome.evaluation).status != status;
    }
    if (status.ok()) continue;
    metrics.failures.Add();
    if (const auto suppressed = is_news ? failure_log.Admit() : std::nullopt) {
      Log(LogLevel::kWarn, "a rule failed",
          {{"file", group_.spec.file},
           {"group", group_.spec.name},
           {"rule", rule.spec.name},
           {"err", status},
           {"suppressed", *suppressed}});
    }
  }
  metrics.evaluations.Add(outcomes_.size());
  metrics.missed_intervals.Add(turn_.missed_steps);
  metrics.group_duration.Observe(duration_);
  group_.state->missed_intervals += turn_.missed_steps;
  const MutexLock lock(group_.state->mutex);
  group_.state->last = {.at = began_at_, .seconds = InSeconds(duration_)};
}

void GroupRun::NoteForMending(const Rule& rule, const Outcome& outcome) {
  const Timestamp step = turn_.step;
  const Timestamp now = services_.clock.NowMs();
  for (const auto& [reader, input] : rule.readers) {
    const bool has_seen_it = &reader->group == &group_ && reader->position > rule.position &&
                             !outcomes_[reader->position].is_held;
    if (!outcome.has_written || !reader->mends || has_seen_it) continue;
    const TimeRange missed =
        input->StepsReading({step, step}).Intersect({.max = reader->state->begun});
    if (missed.empty()) continue;
    const MutexLock lock(reader->state->mutex);
    reader->state->backlog.Add(missed, reader->group.grid, now);
  }
  if (!rule.mends || outcome.is_held) return;
  const MutexLock lock(rule.state->mutex);
  Backlog& backlog = rule.state->backlog;
  const absl::Status& status = outcome.evaluation.status;
  const bool is_recorded = status.ok() || IsRulesFault(status);
  const Timestamp last = std::exchange(backlog.settled, step);
  // After a gap, this step's markers are for the wrong step, so it is mended with the gap.
  if (last != kMinTime && step - last > group_.grid.interval_ms) {
    backlog.Add({last + 1, step}, group_.grid, now);
  } else if (!is_recorded) {
    backlog.Add({step, step}, group_.grid, now);
  }
  if (outcome.is_provisional) backlog.NoteProvisional(step, now);
}

}  // namespace millrace::rules
