#pragma once

#include <span>

#include "index/search.h"
#include "index/series_index.h"

namespace millrace {

// What SortByLabels() allocates for each series, if each has one label that no other has.
inline constexpr size_t kSortBytesPerSeries = 32;

// Puts distinct series in the order of CompareLabels().
absl::Status SortByLabels(const SeriesIndex& index, std::span<SeriesId> series,
                          KeepGoing keep_going);

}  // namespace millrace
