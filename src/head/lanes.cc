#include "head/lanes.h"

#include <algorithm>
#include <numeric>

namespace millrace::head {
namespace {

template <typename T>
void MoveToPlaces(Buffer<T>& column, const Buffer<uint32_t>& places) {
  Buffer<T> moved;
  moved.resize(places.size());
  for (size_t row = 0; row < places.size(); ++row) moved[places[row]] = column[row];
  column.swap(moved);
}

}  // namespace

void LanedRows::Sort(storage::SampleRows& unsorted) {
  rows = &unsorted;
  late = 0;
  starts = {};
  for (const SeriesId series : unsorted.series) ++starts[LaneOf(series) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  std::array<uint32_t, kLanes + 1> next = starts;
  Buffer<uint32_t> places;
  places.resize(unsorted.size());
  for (size_t row = 0; row < places.size(); ++row)
    places[row] = next[LaneOf(unsorted.series[row])]++;

  MoveToPlaces(unsorted.series, places);
  MoveToPlaces(unsorted.times, places);
  MoveToPlaces(unsorted.values, places);
  if (!unsorted.start_times.empty()) {
    unsorted.start_times.resize(places.size(), kNoStartTime);
    MoveToPlaces(unsorted.start_times, places);
  }
  for (storage::SampleRows::HistogramRow& histogram : unsorted.histograms)
    histogram.row = places[histogram.row];
  std::ranges::sort(unsorted.histograms, {}, &storage::SampleRows::HistogramRow::row);
}

}  // namespace millrace::head
