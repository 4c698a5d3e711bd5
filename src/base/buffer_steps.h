#pragma once

// Helpers for using a Buffer as a queue: append at the end, and consume from the start.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "base/buffer.h"

namespace millrace::inline base {

// Both functions apply to the whole buffer if it has fewer than `count` values.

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
