#pragma once

#include <cstddef>

#include "arrow/ipc/array.h"

namespace millrace::arrow {

// The number of consecutive rows from `row` on, at most `limit`, that equal the rows from `earlier`
// on. It compares raw buffers and decodes nothing, so it may stop early at equal values that are
// stored differently. `stored_type` is the label's type, or a dictionary's index type.
size_t MatchingRows(const ArrowType& stored_type, const ArrayView& array, size_t earlier,
                    size_t row, size_t limit);

}  // namespace millrace::arrow
