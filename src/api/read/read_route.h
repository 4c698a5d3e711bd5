#pragma once

#include <cstddef>
#include <string_view>

#include "api/query_limits.h"
#include "api/tenants/store_view.h"
#include "base/log_limiter.h"
#include "base/work_queue.h"
#include "http/server/route.h"
#include "remote/read/read_handler.h"

namespace millrace::api {

struct ReadOptions {
  remote::ReadLimits limits;
  size_t concurrency = 10;   // --storage.remote.read-concurrent-limit
  size_t max_waiting = 100;  // --storage.remote.read-queue-limit
};

// Remote read, on its own threads. The destructor waits for the reads that were accepted.
class ReadRoute {
 public:
  ReadRoute(const ReadOptions& options, const QueryLimits& query_limits);

  void Read(const StoreView& source, const http::RequestView& request,
            http::ResponseWriter& writer);

 private:
  void Run(const StoreView& source, std::string_view body, bool as_stored,
           storage::ReadContext context, std::string_view client, http::ResponseWriter& writer);
  void LogFailure(const absl::Status& status, std::string_view client);

  const ReadOptions options_;
  const QueryLimits query_limits_;
  LogLimiter failure_log_;
  WorkQueue helpers_;
  tenancy::FairQueue readers_;
};

}  // namespace millrace::api
