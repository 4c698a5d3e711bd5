#pragma once

#include <memory>

#include "server/serve.h"
#include "db/tools/resync.h"
#include "thanos/grpc_server.h"

namespace millrace {

// Serves Thanos's services at --grpc.listen-address; null if that is not given. Reads go to
// `source`. The arguments must outlive the result.
absl::StatusOr<std::unique_ptr<GrpcServer>> StartGrpcNode(const ServeOptions& options, Db& db,
                                                          const Queryable& source,
                                                          const Resync& resync);

}  // namespace millrace
