#pragma once

#include <cstdint>

namespace millrace {

// Dense, from zero, and meaningful only inside one head and the log records of that head.
using SeriesId = uint32_t;

inline constexpr SeriesId kNoSeries = UINT32_MAX;

}  // namespace millrace
