#pragma once

#include <string>
#include <vector>

#include "db/catalog/version.h"
#include "db/retention/retention.h"

namespace millrace::db {

// Queryable::LookUpLabels() over every block and head. Each answers from its index, unless a
// tombstone or a retention rule hides a part of it.
absl::StatusOr<std::vector<std::string>> LookUpInVersion(const Version& version,
                                                         const AgeLimits& ages,
                                                         storage::LabelLookup lookup,
                                                         const storage::ReadContext& context);

}  // namespace millrace::db
