#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backup/generation.h"

namespace millrace::backup {

// All that a backup's bucket holds, but the contents of its files and blocks.
struct Inventory {
  struct Entry {
    GenerationName name;
    std::optional<Generation> generation;  // Absent if its object is damaged.
  };

  static absl::StatusOr<Inventory> Take(objstore::Bucket& bucket,
                                        const objstore::CallContext& context);

  BlockSizes blocks;
  // Each oldest first.
  std::vector<Entry> started;
  std::vector<Entry> finished;
};

}  // namespace millrace::backup
