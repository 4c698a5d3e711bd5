#pragma once

#include <span>

#include "api/parameters.h"
#include "rules/plan/plan.h"
#include "storage/read.h"

namespace millrace::api {

// A rule file does not say whose it is, and for the wrong owner it mixes the series of tenants, or
// reads none. So this fails if `tenant` names an unknown one. Without that parameter or
// `whole_store`, it fails unless the server has no tenants, or runs `sent` only for the whole
// store.
absl::Status CheckOwner(const Parameters& parameters, std::span<const rules::GroupSpec> sent,
                        const rules::Plan& live, const storage::Queryable& stored,
                        const storage::ReadContext& context);

}  // namespace millrace::api
