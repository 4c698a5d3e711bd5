#pragma once

#include <vector>

#include "remote/read/read_output.h"
#include "remote/read/read_snappy.h"

namespace millrace::remote {

// A reply of samples. Snappy's block starts with its decoded length, so the reply is held until it
// is complete, but only compressed.
class SamplesReply {
 public:
  SamplesReply(const ReadLimits& limits, const storage::ReadContext& context, Executor& helpers)
      : limits_(limits), context_(context), helpers_(helpers) {}

  // Adds the next query's result.
  absl::Status AddResult(const storage::SeriesSet& list);

  // Frees the reply as it goes.
  absl::Status WriteTo(ReplyOutput& output) &&;

  struct Part {
    SnappyPiece piece;
    MemoryReservation reservation;
  };

 private:
  const ReadLimits& limits_;
  const storage::ReadContext& context_;
  Executor& helpers_;
  std::vector<Part> parts_;
  size_t raw_size_ = 0;
};

}  // namespace millrace::remote
