#include "rules/history/backfill.h"

#include <algorithm>
#include <future>
#include <map>
#include <thread>

#include "base/text.h"
#include "tenancy/scoped_source.h"

namespace millrace::rules {
namespace {

// Waits while live writes need the room.
absl::StatusOr<storage::WriteResult> WriteHistory(const Outputs& series, storage::Appender& sink,
                                                  const storage::ReadContext& context) {
  while (true) {
    storage::BatchBuilder builder;
    for (const Output& one : series) AddToBatch(one, builder);
    builder.batch().is_backfill = true;
    std::promise<storage::WriteResult> written;
    std::future<storage::WriteResult> outcome = written.get_future();
    sink.Write(builder.batch(), [done = std::move(written)](storage::WriteResult result) mutable {
      done.set_value(std::move(result));
    });
    storage::WriteResult result = outcome.get();
    if (result.status.ok()) return result;
    if (!absl::IsUnavailable(result.status) || !context.Check().ok()) return result.status;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

struct BackfillTiming {
  Timestamp first;
  int64_t lag_ms = 0;  // A rule with a negative offset stays this far behind those that it reads.
};

std::map<const Rule*, BackfillTiming> TimingsOf(const Plan& plan, Timestamp start) {
  const std::vector<const Rule*>& rules = plan.recording();
  std::map<const Rule*, BackfillTiming> timings;
  for (size_t i = rules.size(); i-- > 0;) {
    Timestamp first = start;
    for (const auto& [reader, input] : rules[i]->readers) {
      if (!input->is_fixed)
        first = std::min(first, SaturatingAdd(timings.at(reader).first, input->reach.min));
    }
    timings[rules[i]] = {std::max(first, std::min<Timestamp>(start, 0))};
  }
  constexpr int64_t kLongestLagMs = 100 * 365 * kDayMs;
  for (const Rule* rule : rules) {
    for (const auto& [reader, input] : rule->readers) {
      const int64_t ahead_ms = input->is_fixed ? 0 : input->reach.max;
      int64_t& lag_ms = timings.at(reader).lag_ms;
      lag_ms = std::clamp(SaturatingAdd(timings.at(rule).lag_ms, ahead_ms), lag_ms, kLongestLagMs);
    }
  }
  return timings;
}

}  // namespace

absl::Status FindMissingSamples(const Evaluator& evaluator, const Rule& rule, TimeRange steps,
                                absl::FunctionRef<std::shared_ptr<const storage::Queryable>()> pin,
                                absl::FunctionRef<absl::Status(Corrections)> take,
                                const storage::ReadContext& context) {
  const Grid& grid = rule.group.grid;
  for (Pace pace; !steps.empty();) {
    MR_TRY(context.Check());
    const int64_t count = std::min(pace.steps(), grid.Count(steps));
    const TimeRange part = {steps.min, steps.min + (count - 1) * grid.interval_ms};
    const auto began = std::chrono::steady_clock::now();
    absl::StatusOr<Corrections> found = FindCorrections(
        evaluator, rule, tenancy::ScopedSource(pin(), rule.group.scope), part, nullptr, context);
    if (absl::IsOutOfRange(found.status()) && count > 1) {
      pace.Reset(count / 2);
      continue;
    }
    MR_TRY(found.status());
    pace.Note(count, std::chrono::steady_clock::now() - began, found->compared_series);
    MR_TRY(take(*std::move(found)));
    steps.min = part.max + grid.interval_ms;
  }
  return absl::OkStatus();
}

absl::StatusOr<BackfillReport> Backfill(const Evaluator& evaluator, const Plan& plan,
                                        const storage::Queryable& source, storage::Appender& sink,
                                        TimeRange times, Timestamp now,
                                        const storage::ReadContext& context, TimeRange part) {
  for (const Rule* rule : plan.recording()) {
    if (!rule->is_circular) continue;
    return absl::InvalidArgumentError(
        Cat("the rule ", Quote(rule->spec.name),
            " may read its own results, so it cannot be "
            "backfilled; leave it out, or name the metrics in its selectors"));
  }
  BackfillReport report = {.whole_work = times};
  const std::map<const Rule*, BackfillTiming> timings = TimingsOf(plan, times.min);
  for (const Rule* rule : plan.recording()) {
    const auto store = [&](const Corrections& found) {
      report.failed_steps += found.failed_steps;
      report.first_problem.Update(Annotate(found.first_failure, rule->spec.name));
      if (found.series.empty()) return absl::OkStatus();
      MR_ASSIGN(const storage::WriteResult result, WriteHistory(found.series, sink, context));
      report.samples += result.floats + result.histograms - result.dropped;
      report.refused_samples += result.rejections.total();
      if (result.rejections.total() > 0)
        report.first_problem.Update(
            absl::OutOfRangeError(result.rejections.first_few()[0].message));
      return absl::OkStatus();
    };
    const auto [first, lag_ms] = timings.at(rule);
    report.whole_work.Extend({first, SaturatingAdd(times.max, lag_ms)});
    const TimeRange all = {first, std::min(times.max, now - rule->group.spec.offset_ms)};
    const TimeRange steps = rule->group.grid.StepsIn(
        all.Intersect({SaturatingAdd(part.min, -lag_ms), SaturatingAdd(part.max, -lag_ms)}));
    MR_TRY(FindMissingSamples(
        evaluator, *rule, steps, [&] { return source.Pin(); }, store, context));
  }
  return report;
}

}  // namespace millrace::rules
