#pragma once

#include <cstdint>

#include "model/time.h"

namespace millrace::cli {

// Cuts a range of time into the windows in which another server is read, from the oldest on.
// Windows end at multiples of their usual width. Across time without samples they grow into probes,
// which ask only whether there is any. All time before 1970 is one window, and so is all after now.
class CopyWindows {
 public:
  CopyWindows(TimeRange range, int64_t usual_ms, Timestamp now)
      : rest_(range), usual_ms_(usual_ms), now_(now), width_ms_(usual_ms) {}

  bool done() const { return rest_.empty(); }
  TimeRange current() const;
  // Whether the current window is too wide to be copied. If it has a sample, call Narrow().
  bool is_probe() const { return width_ms_ > usual_ms_ && !is_unbounded(); }

  // Moves past the current window.
  void Advance(bool had_samples);
  // Halves the current window. Returns false if it cannot be made any narrower.
  bool Narrow();

 private:
  bool is_unbounded() const { return rest_.min < 0 || rest_.min > now_; }

  TimeRange rest_;
  const int64_t usual_ms_;
  const Timestamp now_;
  int64_t width_ms_;
  Timestamp sample_by_ = kMinTime;  // The end of the last probe that found one.
  int passed_ = 0;                  // Windows since the width was last changed for a failure.
};

}  // namespace millrace::cli
