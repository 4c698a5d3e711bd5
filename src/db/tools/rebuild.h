#pragma once

#include <string_view>

#include "db/catalog/manifest.h"
#include "db/tools/repair.h"

namespace millrace::db {

// Works out the manifest of a data directory from the origins of its blocks, and from its WAL.
// Changes no file. Returns NotFound if the directory has neither.
//
// The result has the DeleteRecord's tombstones, and a retention that keeps everything. It does not
// list blocks that were replaced or belong to another store, so a start sets those aside. It lists
// damaged blocks, which are also added to the report's `removed_blocks`.
absl::StatusOr<Manifest> RebuildManifest(io::FileSystem& fs, std::string_view dir,
                                         RepairReport& report);

}  // namespace millrace::db
