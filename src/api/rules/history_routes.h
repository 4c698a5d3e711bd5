#pragma once

// The routes of `millrace rules backfill` and `backtest`. Both take the rule files as parameters.

#include "api/admin/admin_routes.h"

namespace millrace::rules {
class Manager;
}

namespace millrace::api {

// `source` is what queries read. It and `manager`, which may be null, must outlive the action.
absl::StatusOr<AdminAction> PlanBackfill(const rules::Manager* manager,
                                         const storage::Queryable& source,
                                         const http::RequestView& request);

}  // namespace millrace::api
