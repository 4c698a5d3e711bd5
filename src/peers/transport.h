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
  // the caller, with DeadlineExceeded after `timeout_ms`, and with any other code if the node
  // cannot be reached. That includes a node that freezes meanwhile, which is noticed within
  // seconds.
  virtual absl::StatusOr<std::string> Exchange(std::string_view request, int64_t timeout_ms) = 0;
  // Whether a node that refuses the caller is known to serve reads to others.
  virtual bool IsReady() { return false; }
};

}  // namespace millrace::peers
