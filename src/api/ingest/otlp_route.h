#pragma once

#include <cstddef>

#include "api/ingest/wait_log.h"
#include "base/log_limiter.h"
#include "http/server/route.h"
#include "otlp/receiver.h"
#include "storage/write_stats.h"
#include "tenancy/tenant_appender.h"

namespace millrace::api {

// A rejection in plain text, as a google.rpc.Status in the request's encoding.
http::Response AsOtlpFailure(const http::RequestView& request, const http::Response& rejection);

// OTLP over HTTP. As for remote write, the thread that read a request decodes it, and the commit
// thread replies. Must outlive the requests in flight.
class OtlpRoute {
 public:
  // The references must outlive it.
  OtlpRoute(const remote::WriteLimits& limits, int64_t lookback_ms,
            const otlp::CurrentSettings& settings, size_t threads, storage::WriteStats& stats)
      : receiver_(limits, lookback_ms, settings, threads), stats_(stats) {}

  void Export(tenancy::TenantAppender& sink, const http::RequestView& request,
              http::ResponseWriter& writer);

 private:
  void Record(const storage::WriteClient& sender, const storage::WriteResult& result);

  otlp::Receiver receiver_;
  storage::WriteStats& stats_;
  LogLimiter rejection_log_;
  LogLimiter failure_log_;
  WaitLog wait_log_;
};

}  // namespace millrace::api
