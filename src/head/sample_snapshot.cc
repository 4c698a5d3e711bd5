#include "head/sample_snapshot.h"

#include <algorithm>

namespace millrace::head {

SampleSnapshots::Handle SampleSnapshots::Take(SeriesId series_count) {
  return entries_.insert(entries_.end(), {.series_count = series_count});
}

SampleSnapshots::Entry SampleSnapshots::Release(Handle snapshot) {
  Entry left = std::move(*snapshot);
  size_t freed = 0;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    if (left.pages[lane].empty()) continue;
    if (snapshot != entries_.begin()) std::prev(snapshot)->pages[lane].merge(left.pages[lane]);
    freed += left.pages[lane].size();
  }
  entries_.erase(snapshot);
  pages_ -= freed;
  return left;
}

void SampleSnapshots::SaveStates(std::span<const SeriesId> series,
                                 std::span<const SeriesState> live) {
  static_assert(kNeighboursInALane % kPageSeries == 0);
  Entry& newest = entries_.back();
  size_t saved = 0;
  uint32_t last_number = UINT32_MAX;
  for (const SeriesId id : series) {
    const uint32_t number = id / kPageSeries;
    if (id >= newest.series_count || std::exchange(last_number, number) == number) continue;
    std::unique_ptr<Page>& page = newest.pages[LaneOf(id)][number];
    if (page != nullptr) continue;
    page = std::make_unique<Page>();
    const std::span rest = live.subspan(size_t{number} * kPageSeries);
    std::copy_n(rest.begin(), std::min(rest.size(), page->size()), page->begin());
    ++saved;
  }
  pages_ += saved;
}

SeriesState SampleSnapshots::StateAt(Handle snapshot, SeriesId series,
                                     const SeriesState& live) const {
  if (series >= snapshot->series_count) return {};
  for (; snapshot != entries_.end(); ++snapshot) {
    const Pages& pages = snapshot->pages[LaneOf(series)];
    if (pages.empty()) continue;
    if (const auto page = pages.find(series / kPageSeries); page != pages.end())
      return (*page->second)[series % kPageSeries];
  }
  return live;
}

}  // namespace millrace::head
