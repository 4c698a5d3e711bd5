#include "rules/mending/reach.h"

#include <algorithm>

#include "storage/dedup/replica_choice.h"
#include "storage/deltas/delta_label.h"
#include "storage/deltas/delta_totals.h"

namespace millrace::rules {
namespace {

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> SelectGaugeDeltas(
    const storage::Queryable& stored, std::span<const Matcher> selector, TimeRange range,
    const storage::ReadContext& context) {
  // The matcher that nearly always finds nothing goes first.
  Selector marked = {
      *Matcher::Create(MatchType::kEqual, storage::kDeltaLabel, storage::kDeltasOfGauge)};
  marked.insert(marked.end(), selector.begin(), selector.end());
  return stored.Select(marked, range, context);
}

}  // namespace

Deltas FindDeltas(const storage::Queryable& stored, std::span<const Matcher> selector,
                  TimeRange range, const storage::ReadContext& context) {
  if (!storage::MayHaveDeltas(stored, selector, range, context).value_or(true))
    return Deltas::kNone;
  const auto gauges = SelectGaugeDeltas(stored, selector, range, context);
  return gauges.ok() && (*gauges)->size() == 0 ? Deltas::kOfCounters : Deltas::kOfGauges;
}

TimeRange TimesChangedBy(TimeRange range, Deltas deltas, bool has_replicas) {
  if (range.empty()) return range;
  if (has_replicas) {
    // A replica's sample also decides which replica supplies the samples around it.
    constexpr TimeRange kMargin = storage::RangeForChoice({0, 0});
    range = {SaturatingAdd(range.min, -kMargin.max), SaturatingAdd(range.max, -kMargin.min)};
  }
  if (deltas != Deltas::kNone) range = storage::TotalsChangedBy(range);
  if (deltas == Deltas::kOfGauges) range.max = kMaxTime;
  return range;
}

absl::StatusOr<Timestamp> OldestSummedDelta(const storage::Queryable& stored,
                                            std::span<const Matcher> selector, TimeRange range,
                                            const storage::ReadContext& context) {
  const TimeRange near = storage::DeltasNear(range, {.fills_idle_time = true});
  MR_ASSIGN(const auto shown, SelectGaugeDeltas(stored, selector, near, context));
  Timestamp oldest = kMaxTime;
  if (shown->size() == 0) return oldest;
  MR_ASSIGN(const auto all, SelectGaugeDeltas(stored, selector, {.max = near.max}, context));
  const std::unique_ptr<storage::SeriesIterator> iter = all->NewIterator();
  for (size_t i = 0; i < all->size(); ++i) {
    MR_TRY(context.Check());
    MR_TRY(iter->Seek(i));
    MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
    if (!batch.empty()) oldest = std::min(oldest, batch.times[0]);
  }
  return oldest;
}

Selector WithoutReplicaMatchers(std::span<const Matcher> selector,
                                std::span<const std::string> replica_labels) {
  Selector others;
  for (const Matcher& matcher : selector) {
    if (std::ranges::find(replica_labels, matcher.name()) == replica_labels.end())
      others.push_back(matcher);
  }
  return others;
}

}  // namespace millrace::rules
