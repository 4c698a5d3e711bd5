#include "rules/history/backtest.h"

#include <map>

#include "base/text.h"
#include "rules/evaluation/overlay.h"
#include "rules/history/backfill.h"
#include "tenancy/scoped_source.h"

namespace millrace::rules {
namespace {

using TimesByRule = std::map<const Rule*, TimeRange>;

// Extends the times of the recording rules that `reader` reads at `steps`.
void AddNeeds(const Plan& plan, const Rule& reader, TimeRange steps, TimesByRule& needed) {
  for (const Input& input : reader.inputs.all) {
    const TimeRange read = input.TimesReadBy(steps);
    for (const Rule* rule : plan.recording()) {
      if (!rule->is_circular && MayOverlap(rule->output, input.selector))
        needed.try_emplace(rule, read).first->second.Extend(read);
    }
  }
}

size_t BytesOfLabels(const Labels& labels) {
  size_t bytes = 256;
  for (const auto& [name, value] : labels.view())
    bytes += sizeof(LabelView) + name.size() + value.size();
  return bytes;
}

class AlertReplay {
 public:
  AlertReplay(const Evaluator& evaluator, const Plan& plan, const Rule& rule,
              const storage::Queryable& stored, const storage::ReadContext& context,
              MemoryReservation& memory)
      : evaluator_(evaluator),
        plan_(plan),
        rule_(rule),
        stored_(stored.Pin(), rule.group.scope),
        context_(context),
        memory_(memory),
        history_{&rule} {}

  absl::StatusOr<RuleHistory> Run(TimeRange steps) {
    const Grid& grid = rule_.group.grid;
    for (Pace pace; !steps.empty();) {
      const int64_t count = std::min(pace.steps(), grid.Count(steps));
      const TimeRange part = {steps.min, steps.min + (count - 1) * grid.interval_ms};
      const auto began = std::chrono::steady_clock::now();
      MR_TRY(InPieces(
          rule_, part, [this](TimeRange piece) { return Replay(piece); },
          [this](Timestamp step, const absl::Status& why) { Fail(step, why); }));
      MR_TRY(memory_.Grow(std::exchange(unreserved_bytes_, 0)));
      pace.Note(count, std::chrono::steady_clock::now() - began, series_);
      steps.min = part.max + grid.interval_ms;
    }
    return std::move(history_);
  }

 private:
  void Fail(Timestamp step, const absl::Status& why) {
    if (history_.failed_steps++ == 0)
      history_.first_failure = Annotate(why, Cat("at ", FormatTime(step)));
  }

  absl::Status Replay(TimeRange steps) {
    MR_ASSIGN(const Answer answer, evaluator_.Ask(rule_, stored_, steps, context_));
    series_ = answer.result.series.size();
    for (Timestamp step = steps.min; step <= steps.max; step += rule_.group.grid.interval_ms) {
      MR_TRY(context_.Check());
      auto found = evaluator_.FindAlerts(rule_, plan_.globals(), answer, step, stored_, context_);
      if (found.ok()) {
        Advance(*std::move(found), step);
      } else if (IsRulesFault(found.status())) {
        Fail(step, found.status());
      } else {
        return found.status();
      }
    }
    return absl::OkStatus();
  }

  void Advance(std::vector<Alert> found, Timestamp step) {
    const absl::Status updated =
        alerts_.Update(std::move(found), rule_.spec, rule_.group.spec.limit, step, {});
    if (!updated.ok()) {
      for (const auto& [labels, index] : std::exchange(open_, {}))
        history_.firings[index].resolved_at = step;
      return Fail(step, updated);
    }
    // With no repeats, what would be sent is just the changes.
    for (const Alert& alert : alerts_.TakeUnsent(step, /*resend_delay_ms=*/kMaxTime / 2)) {
      if (alert.state == AlertState::kFiring) {
        open_[alert.labels] = history_.firings.size();
        history_.firings.push_back({alert.labels, alert.active_at, alert.fired_at});
        unreserved_bytes_ += BytesOfLabels(alert.labels);
      } else {
        history_.firings[open_.extract(alert.labels).mapped()].resolved_at = step;
      }
    }
  }

  const Evaluator& evaluator_;
  const Plan& plan_;
  const Rule& rule_;
  const tenancy::ScopedSource stored_;
  const storage::ReadContext& context_;
  MemoryReservation& memory_;
  RuleHistory history_;
  AlertSet alerts_;
  std::map<Labels, size_t> open_;  // Indexes of the firings.
  size_t series_ = 0;
  size_t unreserved_bytes_ = 0;
};

}  // namespace

absl::StatusOr<BacktestReport> Backtest(const Evaluator& evaluator, const Plan& plan,
                                        const storage::Queryable& stored, TimeRange times,
                                        const storage::ReadContext& context) {
  std::vector<const Rule*> alerts;
  TimesByRule needed;
  for (const Group& group : plan.groups()) {
    for (const Rule& rule : group.rules) {
      if (!rule.spec.is_alert) continue;
      MR_TRY(context.Check());
      alerts.push_back(&rule);
      AddNeeds(plan, rule, group.grid.StepsIn(times), needed);
    }
  }
  for (size_t i = plan.recording().size(); i-- > 0;) {
    MR_TRY(context.Check());
    const Rule* const rule = plan.recording()[i];
    if (needed.contains(rule)) AddNeeds(plan, *rule, needed.at(rule), needed);
  }

  BacktestReport report = {.memory = MemoryReservation(context.memory)};
  std::deque<Outputs> recorded;
  MemoryReservation recorded_memory(context.memory);
  Overlay overlay(stored);
  for (const Rule* rule : plan.recording()) {
    if (!needed.contains(rule)) continue;
    RuleHistory history = {rule};
    const auto keep = [&](Corrections found) {
      history.failed_steps += found.failed_steps;
      history.first_failure.Update(found.first_failure);
      for (const Output& one : found.series) {
        MR_TRY(recorded_memory.Grow(BytesOfLabels(one.labels) + 32 * one.times.size() +
                                    1024 * one.histograms.size()));
      }
      overlay.Add(recorded.emplace_back(std::move(found.series)));
      return absl::OkStatus();
    };
    MR_TRY(FindMissingSamples(
        evaluator, *rule, rule->group.grid.StepsIn(needed.at(rule)), [&] { return overlay.Pin(); },
        keep, context));
    if (history.failed_steps > 0) report.rules.push_back(std::move(history));
  }
  for (const Rule* rule : alerts) {
    AlertReplay replay(evaluator, plan, *rule, overlay, context, report.memory);
    MR_ASSIGN(RuleHistory history, replay.Run(rule->group.grid.StepsIn(times)));
    report.rules.push_back(std::move(history));
  }
  return report;
}

}  // namespace millrace::rules
