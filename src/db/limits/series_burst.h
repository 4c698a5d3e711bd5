#pragma once

#include <span>
#include <string>

#include "db/catalog/version.h"
#include "storage/write.h"

namespace millrace::db {

// Returns the batch's tenant if the batch is part of a burst of series that crowds out others: most
// of its series are new to the open head, and its tenant has most of the series of `heads`, but not
// all. Otherwise returns an empty string. Looks at a few dozen series.
std::string FindBurstingTenant(const storage::WriteBatch& batch, std::span<const HeadEntry> heads);

}  // namespace millrace::db
