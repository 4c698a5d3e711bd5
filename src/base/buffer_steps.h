#pragma once

// For a Buffer that is filled at its end and used up from its start.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/buffer.h"

namespace millrace::inline base {

// Both take all values if there are fewer than `count`.

template <typename T>
std::span<const T> FirstOf(const Buffer<T>& buffer, size_t count) {
  return {buffer.data(), std::min(count, buffer.size())};
}

template <typename T>
void DropFirst(Buffer<T>& buffer, size_t count) {
  if (count == 0) return;
  if (count >= buffer.size()) return buffer.clear();
  std::memmove(buffer.data(), buffer.data() + count, (buffer.size() - count) * sizeof(T));
  buffer.resize(buffer.size() - count);
}

}  // namespace millrace::inline base
