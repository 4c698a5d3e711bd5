#include "rules/manager.h"

#include <algorithm>

#include "base/log.h"
#include "db/tools/loss_mark.h"
#include "io/files.h"
#include "rules/saved_time.h"

namespace millrace::rules {
namespace {

constexpr const char* kUptimeKey = "uptime";
// A sender needs less time to catch up than the server was down, and seldom more than this.
constexpr int64_t kLongestCatchUpMs = 2 * kMinuteMs;
constexpr std::chrono::seconds kSlowGroup(1);

std::string EncodeUptime(Timestamp alive_at, const Uptime& uptime) {
  ByteBuffer out;
  PutSigned(out, alive_at);
  PutSigned(out, uptime.downtime_ms);
  return std::string(out.view());
}

}  // namespace

Manager::Manager(Environment environment, Options options)
    : environment_(std::move(environment)),
      options_(std::move(options)),
      evaluator_(options_),
      state_file_(environment_.fs, environment_.dir, environment_.registry),
      late_writes_(options_.replica_labels),
      metrics_(environment_.registry),
      plan_(std::make_shared<Plan>(std::vector<GroupSpec>(), Globals(), options_, nullptr)),
      schedule_(std::max<size_t>(options_.threads, 2) - 1),
      rules_metric_(environment_.registry, {"millrace_rules", "Rules that are loaded."},
                    [this] { return plan()->rule_count(); }),
      pending_metric_(
          environment_.registry,
          {"millrace_rule_mend_pending_steps", "Recorded steps that wait to be evaluated again."},
          [this] { return CountPendingSteps(); }) {}

std::shared_ptr<const Plan> Manager::plan() const {
  const MutexLock lock(mutex_);
  return plan_;
}

void Manager::Apply(std::vector<GroupSpec> groups, Globals globals) {
  const MutexLock applying(apply_mutex_);
  const std::shared_ptr<const Plan> before = plan();
  const auto next =
      std::make_shared<const Plan>(std::move(groups), std::move(globals), options_, before.get());
  for (const Rule* rule : next->recording()) {
    // One that has become circular starts anew if it is ever mended again.
    if (rule->mends) continue;
    const MutexLock lock(rule->state->mutex);
    rule->state->ledger = {};
    rule->state->backlog = {};
  }
  {
    const MutexLock lock(mutex_);
    plan_ = next;
    if (is_started_) {
      const Timestamp now = environment_.clock.NowMs();
      roster_.Replace(*next, now);
      state_file_.Put(Roster::kKey, roster_.Encode());
      schedule_.Set(next, now);
    }
    work_.NotifyAll();
  }
  if (!is_started_) return;
  SaveFor(*next);
  if (next->rule_count() > 0) StartThreads();
}

void Manager::SaveFor(const Plan& plan) {
  if (plan.rule_count() > 0) {
    SaveDeleteCount(services_->db, state_file_);
    SaveServedFiles(files_, state_file_);
  }
  state_file_.KeepOnly([&](const std::string& key) {
    if (key == Roster::kKey) return true;
    for (const char* shared : {kUptimeKey, ExpiryWatch::kKey, kDeletesKey, kServedFilesKey}) {
      if (key == shared) return plan.rule_count() > 0;
    }
    const Rule* const rule = plan.Find(key);
    return rule != nullptr && (rule->spec.is_alert || rule->mends);
  });
  state_file_.Sync().IgnoreError();
}

std::shared_ptr<const Plan> Manager::ResumePlan(Timestamp now) {
  const MutexLock lock(mutex_);
  roster_ = Roster::Decode(state_file_.Get(Roster::kKey));
  std::vector<GroupSpec> groups;
  for (const Group& group : plan_->groups()) groups.push_back(group.spec);
  plan_ = std::make_shared<const Plan>(std::move(groups), plan_->globals(), options_, nullptr,
                                       roster_.identities());
  roster_.Replace(*plan_, now);
  state_file_.Put(Roster::kKey, roster_.Encode());
  return plan_;
}

absl::Status Manager::Start(db::Db& db, const storage::Queryable& source,
                            std::vector<ServedFile> files) {
  const MutexLock applying(apply_mutex_);
  MR_ASSIGN(const bool is_whole, state_file_.Load());
  const Timestamp now = environment_.clock.NowMs();
  const std::shared_ptr<const Plan> current = ResumePlan(now);
  const std::string loss_mark = io::JoinPath(environment_.dir, db::kLossMarkName);
  const bool has_loss = !absl::IsNotFound(environment_.fs.OpenForReading(loss_mark).status());
  // A lost record may have told of a delete.
  if (has_loss || !is_whole) {
    Log(LogLevel::kWarn,
        has_loss ? "a repair may have lost samples; what rules have recorded so far is not mended"
                 : "the state of rules is damaged; what was recorded so far is not mended",
        {{"path", io::JoinPath(environment_.dir, db::kRuleStateName)}});
    for (const Rule* rule : current->recording()) state_file_.Put(rule->key, "");
  }
  const std::string saved = state_file_.Get(kUptimeKey);
  ByteReader in(saved);
  const Timestamp alive_at = saved.empty() ? now : std::min(ReadSavedTime(in), now);
  const Uptime uptime = {ReadSavedTime(in) + now - alive_at,
                         {now, now + std::min(now - alive_at, kLongestCatchUpMs) - 1}};
  services_ = std::make_unique<Services>(Services{options_, environment_.clock, evaluator_, db,
                                                  source, state_file_, late_writes_, metrics_,
                                                  environment_.send, stopping_, uptime});
  mender_ = std::make_unique<Mender>(*services_);
  mender_->Restore(*current, alive_at);
  files_ = std::move(files);
  for (const auto& [selectors, range] : FindUnheardDeletes(state_file_, db, files_))
    mender_->NotePastDelete(*current, selectors, range);
  for (const Group& group : current->groups()) {
    for (const Rule& rule : group.rules) {
      if (!rule.spec.is_alert) continue;
      const MutexLock lock(rule.state->mutex);
      rule.state->alerts = AlertSet::Decode(state_file_.Get(rule.key));
    }
  }
  if (current->rule_count() > 0) state_file_.Put(kUptimeKey, EncodeUptime(now, uptime));
  SaveFor(*current);
  // If the mark stays, the next start only gives up a little more.
  if (has_loss && state_file_.Sync().ok() && environment_.fs.Remove(loss_mark).ok())
    environment_.fs.SyncDir(environment_.dir).IgnoreError();
  {
    const MutexLock lock(mutex_);
    for (const auto& [selectors, range] : early_deletes_) {
      mender_->NotePastDelete(*current, selectors, range);
      ForgetDeleted(*current, selectors, range);
    }
    if (!std::exchange(early_deletes_, {}).empty()) state_file_.Compact().IgnoreError();
    schedule_.Set(current, now);
    is_started_ = true;
  }
  if (current->rule_count() > 0) StartThreads();
  return absl::OkStatus();
}

// A server without rules has none of these threads.
void Manager::StartThreads() {
  if (options_.threads == 0 || workers_ != nullptr || stopping_) return;
  workers_ = NewThreadPool("rules", options_.threads);
  for (size_t i = 0; i < options_.threads; ++i) {
    workers_->Post([this] {
      while (Work(/*waits=*/true)) {
      }
    });
  }
  keepers_ = NewThreadPool("mending", 2);
  keepers_->Post([this] {
    while (Rest(std::chrono::milliseconds(500))) Tick();
  });
  // Mending rests as long as it works, so it takes about half a core.
  keepers_->Post([this] {
    using Duration = std::chrono::steady_clock::duration;
    for (Duration rest = {}; Rest(rest);) {
      const auto began = std::chrono::steady_clock::now();
      rest = Mend() ? std::min<Duration>(std::chrono::steady_clock::now() - began,
                                         std::chrono::seconds(5))
                    : std::chrono::milliseconds(500);
    }
  });
}

void Manager::Stop() {
  const MutexLock applying(apply_mutex_);
  if (stopping_) return;
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
    work_.NotifyAll();
    stop_.NotifyAll();
  }
  workers_.reset();
  keepers_.reset();
  if (is_started_) state_file_.Sync().IgnoreError();
}

bool Manager::Rest(std::chrono::steady_clock::duration duration) {
  const auto deadline = std::chrono::steady_clock::now() + duration;
  const MutexLock lock(mutex_);
  while (!stopping_ && stop_.WaitUntil(mutex_, deadline)) {
  }
  return !stopping_;
}

bool Manager::Work(bool waits) {
  Written written;
  std::optional<Turn> turn;
  {
    const MutexLock lock(mutex_);
    while (written_.empty()) {
      const Timestamp now = environment_.clock.NowMs();
      if (!stopping_) turn = schedule_.Take(now);
      if (turn) break;
      if (!waits || (stopping_ && schedule_.running() == 0)) return false;
      // It looks at least once a second, since the clock may jump.
      const std::chrono::milliseconds wait(std::min(schedule_.NextDue(now), now + kSecondMs) - now);
      work_.WaitUntil(mutex_, std::chrono::steady_clock::now() + wait);
    }
    if (!turn) {
      written = std::move(written_.front());
      written_.pop_front();
    }
  }
  if (turn) {
    auto run = std::make_unique<GroupRun>(*services_, *std::move(turn));
    storage::BatchBuilder batch;
    run->Evaluate(batch);
    if (batch.batch().rows.size() > 0) {
      services_->db.WriteUnobserved(
          batch.batch(), [this, evaluated = std::move(run)](storage::WriteResult result) mutable {
            const MutexLock lock(mutex_);
            written_.push_back({std::move(evaluated), std::move(result)});
            work_.NotifyOne();
          });
      return true;
    }
    written.run = std::move(run);
  }
  written.run->Finish(written.result, failure_log_);
  const MutexLock lock(mutex_);
  schedule_.End(written.run->turn(), written.run->duration() > kSlowGroup);
  // This thread looks at the schedule next, but may then be busy when the group is due again.
  stopping_ ? work_.NotifyAll() : work_.NotifyOne();
  return true;
}

void Manager::RunDue() {
  while (Work(/*waits=*/false)) {
  }
}

void Manager::Tick() {
  const std::shared_ptr<const Plan> current = plan();
  mender_->NoteChanges(*current);
  if (current->rule_count() > 0) {
    state_file_.Put(kUptimeKey, EncodeUptime(environment_.clock.NowMs(), services_->uptime));
    // The retention by size makes tombstones too, and ExpiryWatch allows for those.
    SaveDeleteCount(services_->db, state_file_);
  }
  state_file_.Save().IgnoreError();
}

bool Manager::Mend() { return mender_->Mend(*plan()); }

bool Manager::HasRecorded(LabelsView series) const {
  const std::shared_ptr<const Plan> current = plan();
  const auto has_claim = [series](const Rule* rule) {
    const MutexLock lock(rule->state->mutex);
    return rule->state->ledger.claims.contains(HashLabels(series));
  };
  return std::ranges::any_of(current->RecordersOf(LabelValue(series, kMetricNameLabel)), has_claim);
}

void Manager::AfterRepair(LabelsView series, TimeRange times, bool is_recorded) {
  // A start checks every step anyway.
  if (is_started_) mender_->NoteRepair(*plan(), series, times, is_recorded);
}

void Manager::AroundDelete(std::span<const Selector> selectors, TimeRange range) {
  {
    const MutexLock lock(mutex_);
    if (!is_started_) {
      early_deletes_.push_back({{selectors.begin(), selectors.end()}, range});
      return;
    }
  }
  const std::shared_ptr<const Plan> current = plan();
  mender_->NoteDelete(*current, selectors, range);
  ForgetDeleted(*current, selectors, range);
  if (current->rule_count() > 0) SaveDeleteCount(services_->db, state_file_);
  state_file_.Compact().IgnoreError();
}

void Manager::ForgetDeleted(const Plan& plan, std::span<const Selector> selectors,
                            TimeRange range) {
  const auto deletion = std::make_shared<const storage::DeletePredicate>(
      storage::DeletePredicate{.any_of = {selectors.begin(), selectors.end()}, .range = range});
  const Timestamp now = environment_.clock.NowMs();
  for (const Group& group : plan.groups()) {
    for (const Rule& rule : group.rules) {
      const MutexLock lock(rule.state->mutex);
      rule.state->deletes.push_back(deletion);
      if (rule.state->alerts.NoteDelete(*deletion, group.spec.offset_ms, now))
        state_file_.Put(rule.key, rule.state->alerts.Encode());
    }
  }
}

int64_t Manager::CountPendingSteps() const {
  const std::shared_ptr<const Plan> current = plan();
  int64_t count = 0;
  for (const Rule* rule : current->recording()) {
    const MutexLock lock(rule->state->mutex);
    count += rule->state->backlog.CountPending(rule->group.grid);
  }
  return count;
}

}  // namespace millrace::rules
