#pragma once

#include <memory>

#include "storage/read.h"

namespace millrace {

// `list` with its histograms' hints derived, as ResetHints::kDerived describes.
std::unique_ptr<SeriesList> DeriveHints(std::unique_ptr<SeriesList> list);

// `list`, whose hints are derived, with "reset" wherever only that hint can have made one unknown.
// For samples that will have their hints derived again, which would otherwise lose that reset.
std::unique_ptr<SeriesList> RestoreResets(std::unique_ptr<SeriesList> list);

}  // namespace millrace
