#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace millrace::peers {

// The way to one peer. Thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;

  // Returns what that node's Node::Answer() gave. Fails with PermissionDenied if the node refuses
  // the caller, and with any other code if it cannot be reached within `timeout_ms`.
  virtual absl::StatusOr<std::string> Exchange(std::string_view request, int64_t timeout_ms) = 0;
};

}  // namespace millrace::peers
