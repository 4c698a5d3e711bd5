#pragma once

#include <string>
#include <string_view>

#include "model/time.h"

namespace millrace::cli {

// Keeps the chunk that starts first, of all the frames that it is shown. A server counts age from
// its newest sample, so it accepts old history that the rest of the same copy then makes expire.
// Sending this chunk again at the end shows whether that happened.
class OldestChunk {
 public:
  void Consider(std::string_view frames);
  // Empty if there was no chunk.
  const std::string& frame() const { return frame_; }
  Timestamp time() const { return time_; }

 private:
  std::string frame_;
  Timestamp time_ = kMaxTime;
};

}  // namespace millrace::cli
