#include "db/inspect/cardinality.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "db/inspect/cardinality_tally.h"
#include "db/inspect/sample_scan.h"
#include "db/read/block_selection.h"
#include "db/retention/retention.h"

namespace millrace::db {
namespace {

TimeRange PeriodBefore(TimeRange period) {
  if (period.min == kMinTime) return TimeRange::Empty();
  const Timestamp end = period.min - 1;
  Timestamp start = 0;
  const auto length = static_cast<uint64_t>(WrappingSub(period.max, period.min));
  return {__builtin_sub_overflow(end, length, &start) ? kMinTime : start, end};
}

// Keeps the rows with the highest scores, and of equal ones those whose labels sort first.
class CardinalityRanking {
 public:
  struct Entry {
    double score;
    LabelView label;
    uint32_t number;
  };

  explicit CardinalityRanking(size_t limit) : limit_(limit) {}

  void Add(const Entry& entry) {
    ++added_;
    if (best_.size() == limit_) {
      if (limit_ == 0 || !IsAhead(entry, best_.front())) return;
      std::ranges::pop_heap(best_, IsAhead);
      best_.pop_back();
    }
    best_.push_back(entry);
    std::ranges::push_heap(best_, IsAhead);
  }

  // `fill` sets a row's counts from its number.
  absl::StatusOr<CardinalityList> Finish(MemoryReservation& reservation,
                                         absl::FunctionRef<void(uint32_t, CardinalityRow&)> fill) {
    std::ranges::sort_heap(best_, IsAhead);
    CardinalityList list = {.size = added_};
    for (const auto& [score, label, number] : best_) {
      MR_TRY(reservation.Grow(sizeof(CardinalityRow) + label.name.size() + label.value.size()));
      list.rows.push_back({std::string(label.name), std::string(label.value)});
      fill(number, list.rows.back());
    }
    return list;
  }

 private:
  static bool IsAhead(const Entry& a, const Entry& b) {
    if (a.score != b.score) return a.score > b.score;
    return std::tie(a.label.name, a.label.value) < std::tie(b.label.name, b.label.value);
  }

  const size_t limit_;
  uint64_t added_ = 0;
  std::vector<Entry> best_;  // A heap, with the last on top.
};

double CardinalityScore(CardinalityOrder order, uint64_t count, uint64_t previous_count,
                        double bytes) {
  if (order == CardinalityOrder::kBytes) return std::round(bytes);
  const uint64_t base = order == CardinalityOrder::kGrowth ? previous_count : 0;
  return static_cast<double>(count) - static_cast<double>(base);
}

absl::Status RankTally(const CardinalityTally& tally, const CardinalityRequest& request,
                       const storage::ReadContext& context, CardinalityStats& cardinality) {
  constexpr index::LabelId kLabelsPerCheck = 1 << 16;
  struct NameSum {
    CardinalityCounts counts;
    uint64_t values = 0;
    uint64_t previous_values = 0;
  };
  const index::LabelPool& pool = tally.labels();
  MemoryReservation reservation(context.memory);
  MR_TRY(reservation.Grow(pool.name_count() * sizeof(NameSum)));
  std::vector<NameSum> names(pool.name_count());
  const index::NameId metric_name = pool.FindName(kMetricNameLabel);
  const index::NameId focus = pool.FindName(request.focus);

  CardinalityRanking metrics(request.limit);
  CardinalityRanking values(request.limit);
  for (index::LabelId label = 0; label < pool.size(); ++label) {
    if (label % kLabelsPerCheck == 0) MR_TRY(context.Check());
    const CardinalityCounts& counts = tally.counts(label);
    const index::NameId name = pool.name_of(label);
    names[name].counts.Add(counts);
    names[name].previous_values += counts.previous_series > 0;
    if (counts.series == 0) continue;
    ++names[name].values;
    const CardinalityRanking::Entry entry = {
        CardinalityScore(request.order, counts.series, counts.previous_series, counts.bytes),
        pool.view(label), label};
    if (name == metric_name) metrics.Add(entry);
    if (request.focus.empty() ? name != metric_name : name == focus) values.Add(entry);
  }
  CardinalityRanking labels(request.limit);
  for (index::NameId name = 0; name < names.size(); ++name) {
    const NameSum& sum = names[name];
    if (name == metric_name || sum.values == 0) continue;
    labels.Add({CardinalityScore(request.order, sum.values, sum.previous_values, sum.counts.bytes),
                {pool.view(pool.newest_label(name)).name, ""},
                name});
  }

  const auto fill_value = [&](index::LabelId label, CardinalityRow& row) {
    row.counts = tally.counts(label);
  };
  MR_ASSIGN(cardinality.metrics, metrics.Finish(reservation, fill_value));
  MR_ASSIGN(cardinality.values, values.Finish(reservation, fill_value));
  MR_ASSIGN(cardinality.labels,
            labels.Finish(reservation, [&](index::NameId name, CardinalityRow& row) {
              row.counts = names[name].counts;
              row.values = names[name].values;
              row.previous_values = names[name].previous_values;
            }));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CardinalityStats> CountCardinality(const Version& version,
                                                  const RetentionCutoffs& cutoffs,
                                                  const CardinalityRequest& request,
                                                  const storage::ReadContext& context) {
  const TimeRange kept = {.min = cutoffs.LongestCutoff()};
  const TimeRange previous = PeriodBefore(request.period);
  TimeRange both = request.period;
  both.Extend(previous);
  const storage::IndexScan scan = {request.any_of, both.Intersect(kept), context};
  const std::array periods = {request.period.Intersect(kept), previous.Intersect(kept)};
  CardinalityTally tally(periods[0], periods[1], context);

  MR_TRY(FetchIndexes(version, scan.range, context));
  const DeletePredicates expired = cutoffs.PerRuleDeletions();
  const auto set_deletions = [&](DeletePredicates deletions, TimeRange held) {
    deletions.insert(deletions.end(), expired.begin(), expired.end());
    std::erase_if(deletions, [&](const auto& deletion) {
      return !deletion->range.Overlaps(held.Intersect(scan.range));
    });
    tally.SetDeletions(std::move(deletions));
  };
  for (size_t block = 0; block < version.files.size(); ++block) {
    const TimeRange held = version.manifest.blocks[block].stats.range;
    if (!held.Overlaps(scan.range)) continue;
    set_deletions(version.TombstonesOf(block), held);
    const block::QueryableBlock& file = version.files[block]->queryable();
    // Only inside a block's range can a period lie between two samples of a series.
    for (const TimeRange period : periods) {
      if (period.empty() || period.min <= held.min || held.max <= period.max) continue;
      MR_TRY(ForEachPausedSeries(file, {request.any_of, period, context}, [&](LabelsView labels) {
        return tally.MarkPaused(labels, period);
      }));
    }
    MR_TRY(file.ScanIndex(scan, tally));
    tally.ClearPaused();
  }
  const uint64_t flushed_series = tally.total().series;
  for (const HeadEntry& entry : version.heads) {
    const TimeRange held = entry.head->store().range();
    if (!held.Overlaps(scan.range)) continue;
    set_deletions(version.TombstonesOf(entry), held);
    for (const TimeRange period : periods) {
      if (!held.Overlaps(period)) continue;
      MR_TRY(ScanUnflushed(*entry.head, entry.head->store().samples(),
                           {request.any_of, period, context}, tally));
    }
  }

  CardinalityStats cardinality = {tally.total(), tally.total().series - flushed_series};
  MR_TRY(RankTally(tally, request, context, cardinality));
  return cardinality;
}

}  // namespace millrace::db
