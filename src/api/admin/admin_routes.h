#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "api/tenants/store_view.h"
#include "backup/backup_tracker.h"
#include "db/db.h"
#include "http/net/message.h"
#include "storage/dedup/replicas.h"

namespace millrace::api {

using AdminResult = absl::StatusOr<http::Response>;
// The slow half of an admin request, which runs on an admin thread and may block. It holds its own
// copy of whatever it needs from the request.
using AdminAction = absl::AnyInvocable<AdminResult(db::Db&, const storage::ReadContext&)>;
// The same, for a route that serves tenants.
using ScopedAction = absl::AnyInvocable<AdminResult(const StoreView&, const storage::ReadContext&)>;

// Each of these validates a request on the I/O thread, and returns the action that is left to run.
absl::StatusOr<ScopedAction> PlanDeleteSeries(const storage::ReplicaJoiner& replicas,
                                              const http::RequestView& request);
absl::StatusOr<AdminAction> PlanCleanTombstones(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanSnapshot(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanListSnapshots(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanDeleteSnapshot(const http::RequestView& request);
absl::StatusOr<AdminAction> PlanBeginBackup(backup::BackupTracker* backups,
                                            const http::RequestView& request);
absl::StatusOr<AdminAction> PlanEndBackup(backup::BackupTracker* backups,
                                          const http::RequestView& request);
absl::StatusOr<AdminAction> PlanRetentionDryRun(const http::RequestView& request);

}  // namespace millrace::api
