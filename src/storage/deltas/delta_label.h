#pragma once

#include <string_view>

namespace millrace::storage {

// Marks a stored series whose samples are changes, each from its start timestamp to its time. It
// sorts before __name__, which every series has, so removing it keeps such series in order.
inline constexpr std::string_view kDeltaLabel = "__delta__";

// Its values. They are part of the stored data.
inline constexpr std::string_view kDeltasOfCounter = "counter";
inline constexpr std::string_view kDeltasOfGauge = "gauge";

// Keeps apart the deltas of senders whose other labels are equal, which would replace each other.
// A total is that of all its streams.
inline constexpr std::string_view kDeltaStreamLabel = "__delta_stream__";

}  // namespace millrace::storage
