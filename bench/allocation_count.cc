#include "allocation_count.h"

#include <atomic>

namespace {
std::atomic<size_t> allocation_count = 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
extern "C" {
void* __libc_malloc(size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);

// A load and a store, since an atomic addition would slow down the side that allocates.
void* malloc(size_t bytes) noexcept {
  allocation_count.store(allocation_count.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  return __libc_malloc(bytes);
}
void* realloc(void* memory, size_t bytes) noexcept {
  allocation_count.store(allocation_count.load(std::memory_order_relaxed) + 1,
                         std::memory_order_relaxed);
  return __libc_realloc(memory, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)

size_t millrace::AllocationCount() { return allocation_count; }
