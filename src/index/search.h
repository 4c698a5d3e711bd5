#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/buffer.h"
#include "index/series_index.h"
#include "model/matcher.h"

namespace millrace::index {

// Called periodically during long work. An error cancels the work, and is returned.
using KeepGoing = absl::FunctionRef<absl::Status()>;

using SeriesTest = absl::FunctionRef<absl::StatusOr<bool>(SeriesId)>;

// Returns the series that match, in no particular order. `narrow` lets the caller drop candidates,
// for example by time range. It runs before their labels are read.
absl::StatusOr<Buffer<SeriesId>> FindSeries(const SeriesIndex& index,
                                            std::span<const Matcher> selector,
                                            absl::FunctionRef<void(Buffer<SeriesId>&)> narrow,
                                            KeepGoing keep_going);

// Returns the values of the label `values_of`, or the label names if that is empty, among the
// series that FindSeries() would return. They are distinct, unordered, and valid as long as the
// index. With an empty selector, the cost depends on the number of labels, not of series.
// `counts` lets the caller drop a series by a costly test. It runs only for one that would add a
// text.
absl::StatusOr<std::vector<std::string_view>> FindLabelTexts(
    const SeriesIndex& index, std::string_view values_of, std::span<const Matcher> selector,
    absl::FunctionRef<void(Buffer<SeriesId>&)> narrow, SeriesTest counts, KeepGoing keep_going);

// What SortByLabels() allocates, at most.
size_t BytesToSort(const SeriesIndex& index, std::span<const SeriesId> series);

// Puts distinct series in the order of CompareLabels().
absl::Status SortByLabels(const SeriesIndex& index, std::span<SeriesId> series,
                          KeepGoing keep_going);

}  // namespace millrace::index
