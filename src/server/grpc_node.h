#pragma once

#include <functional>
#include <memory>

#include "db/tools/resync.h"
#include "server/serve.h"
#include "thanos/grpc_server.h"

namespace millrace::server {

// For a server whose web config asks for credentials: an error if its gRPC port would be a way
// around them. Binds nothing.
absl::Status CheckGrpcIsProtected(const ServeOptions& options);

// Says whether a call may be served. A reload may add the first credentials to the web config, and
// a port that would be a way around them then answers Unavailable, so that clients keep their data.
using GrpcGate = std::function<absl::Status()>;
GrpcGate MakeGrpcGate(const ServeOptions& options, std::function<bool()> web_is_protected);

// Serves Thanos's services at --grpc.listen-address; null if that is not given. Reads go to
// `source`. The arguments must outlive the result.
absl::StatusOr<std::unique_ptr<thanos::GrpcServer>> StartGrpcNode(const ServeOptions& options,
                                                                  db::Db& db,
                                                                  const storage::Queryable& source,
                                                                  const db::Resync& resync,
                                                                  GrpcGate gate);

}  // namespace millrace::server
