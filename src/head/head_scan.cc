#include "head/head_scan.h"

#include <algorithm>
#include <numeric>

#include "index/search.h"

namespace millrace::head {
namespace {

constexpr size_t kSeriesPerVisit = 1024;

// Widens the series' coarse time range to one that contains all its timestamps.
TimeRange RangeOfState(const SeriesState& state) {
  const uint32_t first = ~state.inverted_min_time;
  return {first == CoarseTime(kMinTime) ? kMinTime : Timestamp{first} << 10,
          state.max_time == CoarseTime(kMaxTime) ? kMaxTime
                                                 : ((Timestamp{state.max_time} + 1) << 10) - 1};
}

absl::StatusOr<Buffer<SeriesId>> SeriesToScan(const Head& head, const storage::IndexScan& scan,
                                              MemoryReservation& reservation) {
  const auto keep_near = [&](Buffer<SeriesId>& found) { head.store().KeepNear(scan.range, found); };
  Buffer<SeriesId> series;
  if (scan.any_of.empty()) {
    const SeriesId count = head.index().size();
    MR_TRY(reservation.GrowTo(count * sizeof(SeriesId)));
    series.resize(count);
    std::iota(series.begin(), series.end(), 0);
    keep_near(series);
  }
  for (const Selector& selector : scan.any_of) {
    MR_ASSIGN(
        const Buffer<SeriesId> found,
        index::FindSeries(head.index(), selector, keep_near, [&] { return scan.context.Check(); }));
    MR_TRY(reservation.GrowTo((series.size() + 2 * found.size()) * sizeof(SeriesId)));
    series.append(found);
    if (series.size() == found.size()) continue;
    std::sort(series.begin(), series.end());
    series.SetEnd(std::unique(series.begin(), series.end()));
  }
  return series;
}

}  // namespace

absl::Status ScanHeadIndex(const Head& head, const storage::IndexScan& scan,
                           storage::IndexVisitor& visitor) {
  MemoryReservation reservation(scan.context.memory);
  MR_ASSIGN(const Buffer<SeriesId> series, SeriesToScan(head, scan, reservation));
  const index::LabelPool& pool = head.index().labels();
  const size_t label_count = pool.size();
  MR_TRY(reservation.Grow(label_count * sizeof(uint32_t)));
  // Maps the pool's label ids to the visitor's numbers.
  std::vector<uint32_t> numbers(label_count, index::kNoSymbol);

  std::vector<SeriesState> states(kSeriesPerVisit);
  std::vector<uint32_t> labels;
  std::vector<size_t> label_ends;
  std::vector<storage::IndexedSeries> batch;
  for (size_t from = 0; from < series.size(); from += kSeriesPerVisit) {
    MR_TRY(scan.context.Check());
    const std::span ids(series.data() + from, std::min(kSeriesPerVisit, series.size() - from));
    head.store().CopyStates(ids, states.data());
    labels.clear();
    label_ends.clear();
    for (const SeriesId id : ids) {
      head.index().ForEachLabel(id, [&](index::LabelId label) { labels.push_back(label); });
      label_ends.push_back(labels.size());
    }
    for (uint32_t& label : labels) {
      if (numbers[label] == index::kNoSymbol) {
        MR_ASSIGN(numbers[label], visitor.NumberLabel(pool.view(label)));
      }
      label = numbers[label];
    }
    const TimeRange held = head.store().range();
    batch.clear();
    for (size_t i = 0, start = 0; i < ids.size(); start = label_ends[i++]) {
      batch.push_back({{labels.data() + start, labels.data() + label_ends[i]},
                       RangeOfState(states[i]).Intersect(held)});
    }
    MR_TRY(visitor.Visit(batch));
  }
  return absl::OkStatus();
}

}  // namespace millrace::head
