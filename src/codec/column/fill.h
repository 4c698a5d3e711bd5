#pragma once

// Vector stores, without the setup that a loop of unknown length gets.

#include <cstddef>
#include <span>

namespace millrace::codec {

template <size_t kCount, typename T>
void FillFixed(T* out, T value) {
#pragma GCC unroll 8
  for (size_t i = 0; i < kCount; ++i) out[i] = value;
}

template <typename T>
void FillFast(std::span<T> out, T value) {
  for (; out.size() >= 8; out = out.subspan(8)) FillFixed<8>(out.data(), value);
  for (T& one : out) one = value;
}

}  // namespace millrace::codec
