#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/read.h"

namespace millrace::storage {

struct DroppedLabel {
  std::string name;
  std::string value;  // If not empty, a series with another value keeps the label.

  // From NAME or NAME=VALUE.
  static absl::StatusOr<DroppedLabel> Parse(std::string_view text);
};

// The set without those labels, in the order of what is left. It never merges: if two series with
// samples would become equal, it returns InvalidArgument that names them.
absl::StatusOr<std::unique_ptr<SeriesSet>> DropLabels(std::unique_ptr<SeriesSet> list,
                                                      std::vector<DroppedLabel> dropped,
                                                      const ReadContext& context);

}  // namespace millrace::storage
