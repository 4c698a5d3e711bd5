#pragma once

#include <algorithm>

#include "base/buffer.h"
#include "storage/read.h"

namespace millrace::formats {

// Samples of one series as VictoriaMetrics holds them: in order, but a time may repeat.
struct ExportedSamples {
  Buffer<Timestamp> times;
  Buffer<FloatBits> values;

  // Keeps the greatest value of each time, as its deduplication does. Returns how many other values
  // in `range` it left out.
  uint64_t KeepOneValueForEachTime(TimeRange range) {
    size_t last = std::ranges::adjacent_find(times) - times.begin();
    if (last == times.size()) return 0;
    uint64_t conflicts = 0;
    for (size_t i = last + 1; i < times.size(); ++i) {
      if (times[i] != times[last]) {
        times[++last] = times[i];
        values[last] = values[i];
      } else if (values[i] != values[last]) {
        conflicts += range.Contains(times[i]) ? 1 : 0;
        if (values[last] == kStaleMarker || FromBits(values[i]) > FromBits(values[last]))
          values[last] = values[i];
      }
    }
    times.resize(last + 1);
    values.resize(last + 1);
    return conflicts;
  }

  storage::SampleBatchView view() const { return {times, values}; }
};

}  // namespace millrace::formats
