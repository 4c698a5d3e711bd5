#pragma once

#include <span>

#include "index/series_index.h"

namespace millrace {

// What SortByLabels() allocates for each series, at most, apart from its distinct labels.
inline constexpr size_t kSortBytesPerSeries = 12;

// Puts distinct series in the order of CompareLabels().
void SortByLabels(const SeriesIndex& index, std::span<SeriesId> series);

}  // namespace millrace
