#pragma once

#include <cstdint>

#include "model/time.h"

namespace millrace::cli {

// Splits a time range into the windows in which another server is read, oldest first. Windows end
// at multiples of `usual_ms`. After a window with no samples, the width doubles. Such a wide window
// is a probe: it only asks whether there is any sample, and is halved until the first is found.
//
//   2h empty, 4h empty, 8h empty, 16h has a sample, 8h has one, 4h has one, copy 2h, ...
//
// All time before 1970 is one window, and so is all time after now.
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
  Timestamp sample_by_ = kMinTime;  // The end of the last probe that found a sample.
  int passed_ = 0;                  // Windows copied since a failure last narrowed the width.
};

}  // namespace millrace::cli
