#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "api/ingest/wait_log.h"
#include "base/log_limiter.h"
#include "http/server/route.h"
#include "remote/write/write_decoder.h"
#include "storage/write_stats.h"
#include "tenancy/tenant_appender.h"

namespace millrace::api {

// Calls WriteStats::RecordFailure() with the cause that a plain-text rejection's HTTP status
// implies.
void RecordRefusedRequest(storage::WriteStats& stats, const storage::WriteClient& sender,
                          const http::Response& rejection);

// Empty unless the request has exactly one.
std::string_view TenantOfWrite(const http::RequestView& request);

// Remote write. The I/O thread that read a request decodes it and hands it to the Appender. The
// commit thread replies once the samples are durable. Must outlive the requests in flight.
class WriteRoute {
 public:
  WriteRoute(const remote::WriteLimits& limits, size_t io_threads, storage::WriteStats& stats)
      : limits_(limits), stats_(stats), decoders_(io_threads) {}

  void Write(tenancy::TenantAppender& sink, const http::RequestView& request,
             http::ResponseWriter& writer);

  // Rejects a GET, which is usually a write that a redirect turned into one. The exception is
  // vmagent asking whether it may send zstd.
  void AnswerGet(const http::RequestView& request, http::ResponseWriter& writer);
  // These headers survive a redirect, so they identify a remote-write client whatever the method.
  static bool HasRemoteWriteHeaders(const http::RequestView& request);

 private:
  struct Client;

  void Answer(const Client& client, const storage::WriteResult& result, http::Response response,
              http::ResponseWriter& writer);

  const remote::WriteLimits limits_;
  storage::WriteStats& stats_;
  // One for each I/O thread, created on first use.
  std::vector<std::unique_ptr<remote::WriteDecoder>> decoders_;
  LogLimiter rejection_log_;
  LogLimiter failure_log_;
  WaitLog wait_log_;
};

}  // namespace millrace::api
