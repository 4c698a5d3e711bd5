#include "db/inspect/cardinality.h"

#include <algorithm>
#include <cmath>

#include "db/inspect/cardinality_tally.h"
#include "db/retention/retention.h"
#include "head/head_scan.h"

namespace millrace {
namespace {

TimeRange PeriodBefore(TimeRange period) {
  if (period.min == kMinTime) return TimeRange::Empty();
  const Timestamp end = period.min - 1;
  Timestamp start = 0;
  const auto length = static_cast<uint64_t>(WrappingSub(period.max, period.min));
  return {__builtin_sub_overflow(end, length, &start) ? kMinTime : start, end};
}

// Keeps the rows with the highest scores, and of equal ones those whose labels sort first.
class CensusRanking {
 public:
  struct Entry {
    double score;
    LabelView label;
    uint32_t number;
  };

  explicit CensusRanking(size_t limit) : limit_(limit) {}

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
  absl::StatusOr<CensusList> Finish(MemoryLease& lease,
                                    absl::FunctionRef<void(uint32_t, CensusRow&)> fill) {
    std::ranges::sort_heap(best_, IsAhead);
    CensusList list = {.size = added_};
    for (const auto& [score, label, number] : best_) {
      MR_TRY(lease.Grow(sizeof(CensusRow) + label.name.size() + label.value.size()));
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

double CensusScore(CensusOrder order, uint64_t count, uint64_t previous_count, double bytes) {
  if (order == CensusOrder::kBytes) return std::round(bytes);
  const uint64_t base = order == CensusOrder::kGrowth ? previous_count : 0;
  return static_cast<double>(count) - static_cast<double>(base);
}

absl::Status RankTally(const CensusTally& tally, const CensusRequest& request,
                       const ReadContext& context, Census& census) {
  constexpr LabelId kLabelsPerCheck = 1 << 16;
  struct NameSum {
    CensusCounts counts;
    uint64_t values = 0;
    uint64_t previous_values = 0;
  };
  const LabelPool& pool = tally.labels();
  MemoryLease lease(context.memory);
  MR_TRY(lease.Grow(pool.name_count() * sizeof(NameSum)));
  std::vector<NameSum> names(pool.name_count());
  const NameId metric_name = pool.FindName(kMetricNameLabel);
  const NameId focus = pool.FindName(request.focus);

  CensusRanking metrics(request.limit);
  CensusRanking values(request.limit);
  for (LabelId label = 0; label < pool.size(); ++label) {
    if (label % kLabelsPerCheck == 0) MR_TRY(context.Check());
    const CensusCounts& counts = tally.counts(label);
    const NameId name = pool.name_of(label);
    names[name].counts.Add(counts);
    names[name].previous_values += counts.previous_series > 0;
    if (counts.series == 0) continue;
    ++names[name].values;
    const CensusRanking::Entry entry = {
        CensusScore(request.order, counts.series, counts.previous_series, counts.bytes),
        pool.view(label), label};
    if (name == metric_name) metrics.Add(entry);
    if (request.focus.empty() ? name != metric_name : name == focus) values.Add(entry);
  }
  CensusRanking labels(request.limit);
  for (NameId name = 0; name < names.size(); ++name) {
    const NameSum& sum = names[name];
    if (name == metric_name || sum.values == 0) continue;
    labels.Add({CensusScore(request.order, sum.values, sum.previous_values, sum.counts.bytes),
                {pool.view(pool.newest_label(name)).name, ""},
                name});
  }

  const auto fill_value = [&](LabelId label, CensusRow& row) { row.counts = tally.counts(label); };
  MR_ASSIGN(census.metrics, metrics.Finish(lease, fill_value));
  MR_ASSIGN(census.values, values.Finish(lease, fill_value));
  MR_ASSIGN(census.labels, labels.Finish(lease, [&](NameId name, CensusRow& row) {
    row.counts = names[name].counts;
    row.values = names[name].values;
    row.previous_values = names[name].previous_values;
  }));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Census> TakeCensus(const Version& version, const AgeLimits& ages,
                                  const CensusRequest& request, const ReadContext& context) {
  const TimeRange kept = {.min = ages.OldestForSome()};
  const TimeRange previous = PeriodBefore(request.period);
  TimeRange both = request.period;
  both.Extend(previous);
  const IndexScan scan = {request.any_of, both.Intersect(kept), context};
  CensusTally tally(request.period.Intersect(kept), previous.Intersect(kept), context);

  const Deletions expired = ages.ShorterLived();
  const auto set_deletions = [&](Deletions deletions, TimeRange held) {
    deletions.insert(deletions.end(), expired.begin(), expired.end());
    std::erase_if(deletions, [&](const auto& deletion) {
      return !deletion->range.Overlaps(held.Intersect(scan.range));
    });
    tally.SetDeletions(std::move(deletions));
  };
  for (size_t block = 0; block < version.files.size(); ++block) {
    const TimeRange held = version.manifest.blocks[block].summary.range;
    if (!held.Overlaps(scan.range)) continue;
    set_deletions(version.TombstonesOf(block), held);
    MR_TRY(version.files[block]->source().ScanIndex(scan, tally));
  }
  const uint64_t flushed_series = tally.total().series;
  for (const HeadEntry& entry : version.heads) {
    const TimeRange held = entry.head->store().range();
    if (!held.Overlaps(scan.range)) continue;
    set_deletions(version.TombstonesOf(entry), held);
    MR_TRY(ScanHeadIndex(*entry.head, scan, tally));
  }

  Census census = {tally.total(), tally.total().series - flushed_series};
  MR_TRY(RankTally(tally, request, context, census));
  return census;
}

}  // namespace millrace
