#pragma once

#include <string>
#include <vector>

#include "db/retention/retention.h"
#include "db/catalog/version.h"

namespace millrace {

// Queryable::LookUpLabels() over every block and head. Each answers from its index, unless a
// tombstone or a retention rule hides a part of it.
absl::StatusOr<std::vector<std::string>> LookUpInVersion(const Version& version,
                                                         const AgeLimits& ages, LabelLookup lookup,
                                                         const ReadContext& context);

}  // namespace millrace
