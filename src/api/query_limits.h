#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/memory_budget.h"
#include "http/server/route.h"
#include "storage/read.h"

namespace millrace::api {

// What one query, remote read or export may cost.
struct QueryLimits {
  int64_t timeout_ms = 120'000;               // --query.timeout, including time in the queue.
  size_t max_memory_bytes = size_t{2} << 30;  // --query.max-memory
  MemoryBudget* shared_memory = nullptr;      // Shared by all reads. Null has no limit.

  storage::ReadContext NewContext(const http::ResponseWriter& writer) const {
    return {.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(timeout_ms),
            .cancelled = &writer.cancelled()};
  }
  MemoryBudget NewBudget() const { return {max_memory_bytes, "--query.max-memory", shared_memory}; }
};

}  // namespace millrace::api
