#pragma once

#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/buffer.h"
#include "index/series_index.h"
#include "model/matcher.h"

namespace millrace::index {

// Called now and then during long work. An error ends the work with that error.
using KeepGoing = absl::FunctionRef<absl::Status()>;

// Returns the series that match, in no order. `narrow` may drop candidates by a test of the
// caller's; it runs before their labels are read.
absl::StatusOr<Buffer<SeriesId>> FindSeries(const SeriesIndex& index,
                                            std::span<const Matcher> selector,
                                            absl::FunctionRef<void(Buffer<SeriesId>&)> narrow,
                                            KeepGoing keep_going);

// The values of the label `values_of`, or the label names if that is empty, among the series that
// FindSeries() would give. Distinct and in no order; they live as long as the index. With an empty
// selector the cost follows the labels, not the series.
absl::StatusOr<std::vector<std::string_view>> FindLabelTexts(
    const SeriesIndex& index, std::string_view values_of, std::span<const Matcher> selector,
    absl::FunctionRef<void(Buffer<SeriesId>&)> narrow, KeepGoing keep_going);

// What SortByLabels() allocates, at most.
size_t BytesToSort(const SeriesIndex& index, std::span<const SeriesId> series);

// Puts distinct series in the order of CompareLabels().
absl::Status SortByLabels(const SeriesIndex& index, std::span<SeriesId> series,
                          KeepGoing keep_going);

}  // namespace millrace::index
