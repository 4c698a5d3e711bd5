#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "db/db.h"
#include "http/net/message.h"

namespace millrace {

// The slow half of an admin request. It owns what it needs of the request, and may block.
using AdminAction = absl::AnyInvocable<absl::StatusOr<Response>(Db&, const ReadContext&)>;

// Each checks a request, on its I/O thread, and returns what is left to do.
absl::StatusOr<AdminAction> PlanDeleteSeries(const RequestView& request);
absl::StatusOr<AdminAction> PlanCleanTombstones(const RequestView& request);
absl::StatusOr<AdminAction> PlanSnapshot(const RequestView& request);
absl::StatusOr<AdminAction> PlanListSnapshots(const RequestView& request);
absl::StatusOr<AdminAction> PlanDeleteSnapshot(const RequestView& request);
absl::StatusOr<AdminAction> PlanRetentionDryRun(const RequestView& request);

}  // namespace millrace
