#pragma once

#include <cstdint>

#include "model/labels.h"

namespace millrace::inline model {

// The XXH3 of the packed labels. It is stored and sent to peers, so it must never change.
uint64_t HashLabels(LabelsView labels);

}  // namespace millrace::inline model
