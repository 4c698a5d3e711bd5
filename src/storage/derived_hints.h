#pragma once

#include <memory>

#include "storage/read.h"

namespace millrace {

// `list` with its histograms' hints derived, as ResetHints::kDerived describes.
std::unique_ptr<SeriesList> DeriveHints(std::unique_ptr<SeriesList> list);

}  // namespace millrace
