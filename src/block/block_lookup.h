#pragma once

#include <string>
#include <vector>

#include "block/block_reader.h"
#include "storage/read.h"

namespace millrace::block {

// Queryable::LookUpLabels() from the index alone.
absl::StatusOr<std::vector<std::string>> LookUpInBlock(const BlockReader& block,
                                                       const storage::LabelLookup& lookup,
                                                       const storage::ReadContext& context);

}  // namespace millrace::block
