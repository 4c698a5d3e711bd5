#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/log_limiter.h"
#include "http/server/route.h"
#include "remote/write/write_decoder.h"
#include "storage/write_stats.h"

namespace millrace::api {

// As WriteStats::RecordFailure(), with the cause from the status of a plain-text refusal.
void RecordRefusedRequest(storage::WriteStats& stats, storage::IngestProtocol protocol,
                          std::string_view client, const http::Response& rejection);

// Remote write. The I/O thread that read a request decodes it and hands it to the sink; the thread
// that made it durable answers. Must outlive its exchanges.
class WriteRoute {
 public:
  WriteRoute(const remote::WriteLimits& limits, size_t io_threads, storage::WriteStats& stats)
      : limits_(limits), stats_(stats), decoders_(io_threads) {}

  void Write(storage::Appender& sink, const http::RequestView& request,
             http::ResponseWriter& writer);

  // Refuses a GET, which is what a redirect makes of a write, unless it is vmagent asking whether
  // it may send zstd.
  void AnswerGet(const http::RequestView& request, http::ResponseWriter& writer);
  // Whether the request has the headers of a remote write, which outlast a redirect.
  static bool HasRemoteWriteHeaders(const http::RequestView& request);

 private:
  struct Client;

  void Answer(const Client& client, const storage::WriteResult& result, http::Response response,
              http::ResponseWriter& writer);

  const remote::WriteLimits limits_;
  storage::WriteStats& stats_;
  std::vector<std::unique_ptr<remote::WriteDecoder>>
      decoders_;  // By I/O thread; made on first use.
  LogLimiter rejection_log_;
  LogLimiter failure_log_;
};

}  // namespace millrace::api
