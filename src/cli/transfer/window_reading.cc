#include "cli/transfer/window_reading.h"

#include "base/clock.h"
#include "base/text.h"
#include "cli/transfer/frame_uploader.h"

namespace millrace::cli {

std::string DescribeWindow(TimeRange window) {
  if (window.min == kMinTime) return Cat("Up to ", FormatTime(window.max));
  if (window.max == kMaxTime) return Cat("From ", FormatTime(window.min));
  return Cat(FormatTime(window.min), " to ", FormatTime(window.max));
}

void WindowProgress::Show(TimeRange window, uint64_t samples) {
  const Timestamp at = std::clamp<Timestamp>(window.min, 0, last_);
  if (first_ == 0) first_ = at;
  if (!bar_.has_value()) bar_.emplace();
  bar_->Show(at - first_, last_ - first_ + 1, Cat(", ", samples, " samples"));
}

absl::Status ReadCurrentWindow(CopyWindows& windows, int64_t timeout_ms,
                               absl::FunctionRef<absl::Status(TimeRange, bool is_probe)> read) {
  for (RetryBackoff backoff(timeout_ms);;) {
    const TimeRange window = windows.current();
    const bool is_probe = windows.is_probe();
    absl::Status status = read(window, is_probe);
    if (status.ok() || absl::IsFailedPrecondition(status)) return status;
    // A source that timed out or cut off its reply looks the same as one that is down, so this
    // both narrows the window and backs off.
    const bool is_narrower = windows.Narrow();
    if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
      if (!backoff.Wait(status)) return status;
    } else if (!is_narrower) {
      if (window.min >= 0 && window.min <= SystemClock().NowMs()) return status;
      return Annotate(
          status, "the source may not accept this time range; narrow it with --start and --end");
    } else if (!is_probe) {
      PrintOverBar(Cat("Trying a shorter window: ", status.message()));
    }
  }
}

}  // namespace millrace::cli
