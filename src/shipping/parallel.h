#pragma once

#include <cstddef>

#include <absl/functional/function_ref.h>

#include "base/status.h"

namespace millrace::shipping {

// Calls work(0) to work(count - 1), up to `width` at a time, on threads that last for this call.
// Starts no more after an error.
absl::Status ForEachAtOnce(size_t count, size_t width,
                           absl::FunctionRef<absl::Status(size_t)> work);

}  // namespace millrace::shipping
