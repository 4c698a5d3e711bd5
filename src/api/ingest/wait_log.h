#pragma once

#include <string_view>

#include "base/log.h"
#include "base/log_limiter.h"
#include "storage/write_stats.h"

namespace millrace::api {

// Logs the writes of old samples that must wait. That is routine, and their senders retry. It has a
// limiter of its own, so that a backfill does not hide other clients' refusals. Thread-safe.
class WaitLog {
 public:
  // Returns whether `status` is such a wait, which then needs no other line.
  bool Note(std::string_view client, const absl::Status& status) {
    if (!storage::IsBackfillWait(status)) return false;
    if (const auto suppressed = limiter_.Admit()) {
      Log(LogLevel::kWarn, "a write must wait",
          {{"client", client}, {"err", status}, {"suppressed", *suppressed}});
    }
    return true;
  }

 private:
  LogLimiter limiter_;
};

}  // namespace millrace::api
