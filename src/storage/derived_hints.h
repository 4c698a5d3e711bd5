#pragma once

#include <memory>

#include "storage/read.h"

namespace millrace::storage {

// `list` with its histograms' hints derived, as ResetHints::kDerived describes.
std::unique_ptr<SeriesSet> DeriveHints(std::unique_ptr<SeriesSet> list);

// Takes a set with derived hints, and restores the explicit resets, which derivation turned into
// "unknown". Use it before deriving hints a second time, which would otherwise lose those resets.
std::unique_ptr<SeriesSet> RestoreResets(std::unique_ptr<SeriesSet> list);

}  // namespace millrace::storage
