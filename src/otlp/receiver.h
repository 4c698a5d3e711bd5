#pragma once

// Takes OTLP export requests, whatever carried them:
//
//   body --Gunzip--> JSON --JsonToProtobuf--> protobuf --RequestDecoder--> WriteBatch --> Appender

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "otlp/settings.h"
#include "remote/write/write_decoder.h"
#include "storage/write.h"

namespace millrace::otlp {

struct ExportRequest {
  std::string_view body;
  bool is_json = false;
  bool is_gzip = false;
  std::string_view tenant;  // Only tells senders apart. The Appender gives the series their tenant.
  size_t thread = 0;        // No two threads may use one number.
};

struct ExportResult {
  // A malformed request is InvalidArgument, and one over a limit OutOfRange. After any other error
  // it should be sent again.
  storage::WriteResult written;
  size_t rejected_points = 0;
};

// Thread-safe. Must outlive the requests in flight.
class Receiver {
 public:
  // Called once, on any thread. It must not block.
  using Done = absl::AnyInvocable<void(const ExportResult&)>;

  // `settings` must outlive this.
  Receiver(const remote::WriteLimits& limits, int64_t lookback_ms, const CurrentSettings& settings,
           size_t threads);
  ~Receiver();

  // Never waits for the disk.
  void Export(const ExportRequest& request, storage::Appender& sink, Done done);

 private:
  struct Worker;
  class Outcome;

  absl::Status Reserve(size_t decoded_bytes, MemoryReservation& memory) const;
  absl::StatusOr<std::string_view> ToProtobuf(const ExportRequest& request, Worker& worker,
                                              MemoryReservation& memory) const;

  const remote::WriteLimits limits_;
  const int64_t lookback_ms_;
  const CurrentSettings& settings_;
  std::vector<std::unique_ptr<Worker>> workers_;  // By thread, created on first use.
  std::atomic<uint64_t> failures_ = 0;            // Requests of which nothing was stored.
};

}  // namespace millrace::otlp
