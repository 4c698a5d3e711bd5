#pragma once

#include <cstddef>

namespace millrace {

// The calls of malloc() and realloc() so far, operator new's among them, in a program that links
// allocation_count.cc.
size_t AllocationCount();

}  // namespace millrace
