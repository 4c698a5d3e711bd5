#pragma once

#include <memory>
#include <span>
#include <string>

#include "storage/read.h"

namespace millrace {

// Shows the series of `source` without `replica_labels`, and those that are then equal as one; see
// JoinReplicas(). Selectors still see those labels. The source's reset hints must be derived ones.
// Costs next to nothing to make. Both arguments must outlive it and its lists.
std::unique_ptr<Source> WithoutReplicas(const Source& source,
                                        std::span<const std::string> replica_labels);

}  // namespace millrace
