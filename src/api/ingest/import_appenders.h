#pragma once

// Appenders that stand between one import and the store. Each is for the import's own thread.

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "api/ingest/wait_log.h"
#include "storage/write.h"

namespace millrace::api {

// Stores nothing. It rejects the labels that no store would take, and counts the rest as stored.
class DryRunAppender final : public storage::Appender {
 public:
  void Write(storage::WriteBatch& batch, Done done) override;

  // The first few, to show how the file was understood.
  const std::vector<std::string>& series() const { return series_; }

 private:
  std::vector<std::string> series_;
};

// Logs the batches that must wait. The import sends them again by itself, and shows no sign of it.
class WaitLoggingAppender final : public storage::Appender {
 public:
  // The arguments must outlive the writes.
  WaitLoggingAppender(storage::Appender& sink, WaitLog& log, std::string_view client)
      : sink_(sink), log_(log), client_(client) {}

  void Write(storage::WriteBatch& batch, Done done) override;

 private:
  storage::Appender& sink_;
  WaitLog& log_;
  const std::string_view client_;
};

// Blocks until the samples of the earlier batches have had their time.
class ThrottledAppender final : public storage::Appender {
 public:
  // A rate of 0 has no limit. A wait ends with Cancelled once `is_cancelled` returns true.
  ThrottledAppender(storage::Appender& sink, uint64_t samples_per_second,
                    std::function<bool()> is_cancelled)
      : sink_(sink),
        samples_per_second_(samples_per_second),
        is_cancelled_(std::move(is_cancelled)) {}

  // Batches of this size make the flow even.
  size_t batch_rows(size_t usual) const;
  void Write(storage::WriteBatch& batch, Done done) override;

 private:
  storage::Appender& sink_;
  const uint64_t samples_per_second_;
  const std::function<bool()> is_cancelled_;
  std::chrono::steady_clock::time_point next_due_;
};

}  // namespace millrace::api
