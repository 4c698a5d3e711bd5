#pragma once

// To and from the Arrow C data interface.

#include <millrace/arrow_c.h>

#include "arrow/ipc/array.h"
#include "base/status.h"

namespace millrace::arrow {

// `schema` must be a struct.
absl::StatusOr<ArrowField> SchemaFromC(const ArrowSchema& schema);

// Borrows the buffers. The interface does not give their sizes, so offsets are taken on trust.
// `schema` has passed TableLayout::Of().
absl::StatusOr<ArrayView> BatchFromC(const ArrowField& schema, const ArrowArray& batch);

// Copies a batch that Millrace built into one allocation, which the last release frees.
void CopyToC(const ArrowField& schema, const ArrayView& batch, ArrowSchema& schema_out,
             ArrowArray& batch_out);

}  // namespace millrace::arrow
