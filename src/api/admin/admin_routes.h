#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "db/db.h"
#include "http/net/message.h"
#include "storage/dedup/replicas.h"

namespace millrace::api {

using AdminResult = absl::StatusOr<http::Response>;
// The slow half of an admin request. It owns what it needs of the request, and may block.
using AdminAction = absl::AnyInvocable<AdminResult(db::Db&, const storage::ReadContext&)>;

// Each checks a request, on its I/O thread, and returns what is left to do.
absl::StatusOr<AdminAction> PlanDeleteSeries(const storage::ReplicaJoiner& replicas,
                                             const http::RequestView& request);
absl::StatusOr<AdminAction> PlanCleanTombstones(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanSnapshot(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanListSnapshots(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanDeleteSnapshot(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanRetentionDryRun(const http::RequestView& request);

}  // namespace millrace::api
