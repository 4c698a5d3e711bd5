#pragma once

#include <memory>
#include <string>

#include "base/byte_stream.h"

namespace millrace::formats {

// Converts `in` from `charset`, a name that iconv knows, to UTF-8. An unknown name, or bytes that
// are not text in that charset, are InvalidArgument. `in` must outlive the result.
absl::StatusOr<std::unique_ptr<ByteSource>> DecodedToUtf8(ByteSource& in,
                                                          const std::string& charset);

}  // namespace millrace::formats
