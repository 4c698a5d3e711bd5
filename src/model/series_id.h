#pragma once

#include <cstdint>

namespace millrace::inline model {

// Numbers the series of one head, from zero with no gaps. Valid only in that head and its WAL
// records.
using SeriesId = uint32_t;

inline constexpr SeriesId kNoSeries = UINT32_MAX;

}  // namespace millrace::inline model
