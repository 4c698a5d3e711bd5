#pragma once

#include <cstdint>
#include <string_view>

#include "base/buffer.h"

namespace millrace::remote {

struct PlainHistogramTimes {
  uint64_t time = 0;
  uint64_t start = 0;
};

// The fast path for the Histogram message that clients nearly always send: a valid one with integer
// counts, whose fields come in the order of their numbers. Appends it to `out` as PackHistogram()
// would. Returns false, and appends nothing, for any other message.
bool PackPlainHistogram(std::string_view message, PlainHistogramTimes& times, ByteBuffer& out);

}  // namespace millrace::remote
