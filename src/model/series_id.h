#pragma once

#include <cstdint>

namespace millrace::inline model {

// Dense, from zero, and meaningful only inside one head and the log records of that head.
using SeriesId = uint32_t;

inline constexpr SeriesId kNoSeries = UINT32_MAX;

}  // namespace millrace::inline model
