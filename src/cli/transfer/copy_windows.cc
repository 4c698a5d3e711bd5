#include "cli/transfer/copy_windows.h"

namespace millrace::cli {
namespace {

// A server that cannot stream builds a probe's whole reply, so the width of a probe is limited.
constexpr int64_t kWidestProbeMs = 32 * kDayMs;
constexpr int64_t kNarrowestWindowMs = kSecondMs;
constexpr int kWindowsBeforeWidening = 8;

}  // namespace

TimeRange CopyWindows::current() const {
  if (is_unbounded()) return rest_.Intersect({kMinTime, rest_.min < 0 ? -1 : kMaxTime});
  const Timestamp start = rest_.min - rest_.min % usual_ms_;
  const Timestamp end = SaturatingAdd(start, std::max(width_ms_, usual_ms_) - 1);
  return rest_.Intersect({kMinTime, std::min(end, SaturatingAdd(rest_.min, width_ms_ - 1))});
}

void CopyWindows::Advance(bool had_samples) {
  const Timestamp end = current().max;
  rest_ = end == rest_.max ? TimeRange::Empty() : TimeRange{end + 1, rest_.max};
  if (width_ms_ < usual_ms_) {
    if (!had_samples || ++passed_ % kWindowsBeforeWidening == 0)
      width_ms_ += std::min(width_ms_, usual_ms_ - width_ms_);
  } else if (had_samples) {
    sample_by_ = kMinTime;
    width_ms_ = usual_ms_;
  } else if (end < sample_by_) {
    width_ms_ = std::max(width_ms_ / 2, usual_ms_);
  } else if (width_ms_ <= kWidestProbeMs / 2) {
    width_ms_ *= 2;
  }
}

bool CopyWindows::Narrow() {
  if (is_unbounded()) return false;
  const TimeRange window = current();
  if (is_probe()) {
    sample_by_ = window.max;
    width_ms_ /= 2;
    return true;
  }
  if (window.max - window.min < kNarrowestWindowMs) return false;
  width_ms_ = (window.max - window.min) / 2 + 1;
  passed_ = 0;
  return true;
}

}  // namespace millrace::cli
