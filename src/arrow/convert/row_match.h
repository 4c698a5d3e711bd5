#pragma once

#include <cstddef>

#include "arrow/ipc/array.h"

namespace millrace::arrow {

// How many rows in a row, from `row` on and `limit` at most, equal those from `earlier` on. It
// compares whole stretches of the buffers and decodes nothing, so it may stop early at equal
// values that are stored differently. `stored_type` is a label's, or a dictionary's index type.
size_t MatchingRows(const ArrowType& stored_type, const ArrayView& array, size_t earlier,
                    size_t row, size_t limit);

}  // namespace millrace::arrow
