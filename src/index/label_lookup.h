#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "index/search.h"

namespace millrace::index {

// The values of the label `values_of`, or the label names if that is empty, among the series that
// FindSeries() would give. Distinct and in no order; they live as long as the index. With an empty
// selector the cost follows the labels, not the series.
absl::StatusOr<std::vector<std::string_view>> FindLabelTexts(
    const SeriesIndex& index, std::string_view values_of, std::span<const Matcher> selector,
    absl::FunctionRef<void(Buffer<SeriesId>&)> narrow, KeepGoing keep_going);

}  // namespace millrace::index
