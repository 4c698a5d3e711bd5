#pragma once

#include <memory>

#include "storage/read.h"

namespace millrace::storage {

// `list` with its histograms' hints derived, as ResetHints::kDerived describes.
std::unique_ptr<SeriesSet> DeriveHints(std::unique_ptr<SeriesSet> list);

// `list`, whose hints are derived, with "reset" wherever only that hint can have made one unknown.
// For samples that will have their hints derived again, which would otherwise lose that reset.
std::unique_ptr<SeriesSet> RestoreResets(std::unique_ptr<SeriesSet> list);

}  // namespace millrace::storage
