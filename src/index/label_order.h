#pragma once

#include <span>

#include "index/search.h"
#include "index/series_index.h"

namespace millrace::index {

// What SortByLabels() allocates, at most.
size_t BytesToSort(const SeriesIndex& index, std::span<const SeriesId> series);

// Puts distinct series in the order of CompareLabels().
absl::Status SortByLabels(const SeriesIndex& index, std::span<SeriesId> series,
                          KeepGoing keep_going);

}  // namespace millrace::index
