#pragma once

#include <optional>
#include <string>

#include <absl/functional/function_ref.h>

#include "base/status.h"
#include "cli/transfer/copy_windows.h"
#include "cli/transfer/progress_bar.h"

namespace millrace::cli {

// As in "2026-01-01T00:00:00.000Z to 2026-01-01T01:59:59.999Z".
std::string DescribeWindow(TimeRange window);

// A progress bar that measures time, from the first window that it is shown to now.
class WindowProgress {
 public:
  WindowProgress(TimeRange range, Timestamp now)
      : last_(std::clamp<Timestamp>(range.max, 0, now)) {}

  void Show(TimeRange window, uint64_t samples);
  // Makes room for a line of output.
  void Wipe() { bar_.reset(); }

 private:
  const Timestamp last_;
  Timestamp first_ = 0;
  std::optional<ProgressBar> bar_;
};

// What a probe returns at its first sample.
inline absl::Status ProbeFoundSamples() { return absl::CancelledError("the window has samples"); }

// Calls `read` with the current window until that succeeds. The caller then advances. After an
// error of SourceStore::Read() it halves the window, and waits too if that may help, for up to
// `timeout_ms`. FailedPrecondition ends it at once.
absl::Status ReadCurrentWindow(CopyWindows& windows, int64_t timeout_ms,
                               absl::FunctionRef<absl::Status(TimeRange, bool is_probe)> read);

}  // namespace millrace::cli
