#pragma once

#include <cstdint>
#include <string>

#include "model/time.h"

namespace millrace::block {

// The version that BlockWriter writes. Every earlier one can be read.
inline constexpr uint32_t kFormatVersion = 2;

struct BlockStats {
  TimeRange range = TimeRange::Empty();  // Of its samples and exemplars.
  uint64_t series = 0;
  uint64_t samples = 0;
  uint64_t bytes = 0;
};

// What a block says about itself. One of version 1 has no origin, and no count of samples.
struct BlockDescription {
  uint32_t version = kFormatVersion;
  BlockStats stats;
  std::string origin;  // As given to BlockWriter::Finish().
};

}  // namespace millrace::block
