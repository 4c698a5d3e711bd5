#pragma once

#include <span>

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

}  // namespace millrace::index
