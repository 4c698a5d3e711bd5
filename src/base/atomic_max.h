#pragma once

#include <atomic>
#include <type_traits>

namespace millrace::inline base {

// Makes `bound` at least `value`.
template <typename T>
void RaiseTo(std::atomic<T>& bound, std::type_identity_t<T> value) {
  for (T seen = bound; seen < value && !bound.compare_exchange_weak(seen, value);) continue;
}

}  // namespace millrace::inline base
