#pragma once

#include <algorithm>

#include "storage/read.h"

namespace millrace::storage {

inline SampleTypes TypesOf(const SampleBatchView& samples) {
  const auto is_start = [](Timestamp time) { return time != kNoStartTime; };
  return {.any = !samples.empty(),
          .histograms = !samples.histograms.empty(),
          .start_times = std::ranges::any_of(samples.start_times, is_start)};
}

}  // namespace millrace::storage
