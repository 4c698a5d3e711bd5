#pragma once

#include <memory>

#include "storage/import.h"

namespace millrace {

// What `in` holds, as UTF-8 without a byte-order mark. UTF-16 is known by its first bytes; anything
// else is taken to be in `charset`. Half a surrogate pair becomes a byte that is not UTF-8, so that
// its line is refused. `in` must outlive the result.
absl::StatusOr<std::unique_ptr<ByteSource>> DecodedToUtf8(ByteSource& in, Charset charset);

}  // namespace millrace
