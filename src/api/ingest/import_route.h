#pragma once

#include <atomic>

#include "api/ingest/import_groups.h"
#include "api/ingest/import_handling.h"
#include "api/ingest/import_reply.h"
#include "api/ingest/wait_log.h"
#include "base/memory_budget.h"
#include "http/server/route.h"
#include "storage/write_stats.h"
#include "tenancy/fair_queue.h"
#include "tenancy/tenant_appender.h"

namespace millrace::api {

// POST /api/v1/import, on its own threads. Its route must stream the body. The destructor waits for
// the imports that were accepted.
class ImportRoute {
 public:
  // See ImportOptions for the first two.
  ImportRoute(std::string spool_dir, MemoryBudget* memory, storage::WriteStats& stats);

  void Import(const tenancy::TenantAppender& sink, ImportTarget target,
              const http::RequestView& request, http::ResponseWriter& writer);
  bool has_waiting() const { return importers_.has_waiting(); }

 private:
  const std::string spool_dir_;
  MemoryBudget* const memory_;
  storage::WriteStats& stats_;
  std::atomic<int> throttled_ = 0;  // Imports that were accepted with a rate, and have not ended.
  WaitLog wait_log_;
  ImportGroups groups_;
  tenancy::FairQueue importers_;
};

}  // namespace millrace::api
