#pragma once

#include "api/query_limits.h"
#include "api/tenants/store_view.h"
#include "http/server/route.h"
#include "storage/dedup/replicas.h"

namespace millrace::api {

// GET /api/v1/export, on its own threads. An export has a query's memory limit, but no deadline as
// long as the client keeps reading. The destructor waits for the exports that were accepted.
class ExportRoute {
 public:
  ExportRoute(const QueryLimits& limits, const storage::ReplicaJoiner& replicas);

  void Export(const StoreView& source, const http::RequestView& request,
              http::ResponseWriter& writer);

 private:
  const QueryLimits limits_;
  const storage::ReplicaJoiner& replicas_;
  tenancy::FairQueue exporters_;
};

}  // namespace millrace::api
