#pragma once

#include "base/work_queue.h"
#include "api/query_limits.h"
#include "http/server/route.h"
#include "storage/read.h"
#include "storage/dedup/replicas.h"

namespace millrace {

// GET /api/v1/export, on threads of its own. An export has a query's memory limit, but no deadline
// as long as the client reads. Destroying it finishes the exports that it has taken.
class ExportRoute {
 public:
  ExportRoute(const QueryLimits& limits, const ReplicaJoiner& replicas);

  void Export(const Queryable& source, const RequestView& request, ResponseWriter& writer);

 private:
  const QueryLimits limits_;
  const ReplicaJoiner& replicas_;
  WorkQueue exporters_;
};

}  // namespace millrace
