#pragma once

#include <atomic>
#include <cstddef>
#include <type_traits>

#include "base/mutex.h"
#include "base/status.h"

namespace millrace::inline base {

// A reserved range of addresses. MakeUsable() backs a prefix of it with zeroed memory, which goes
// back to the system on destruction.
class ReservedMemory {
 public:
  // The size of every range: half of the machine's memory, but from 4 to 32 GiB. So 32 bits can
  // count its 8-byte units. It is less under `ulimit -v`.
  static size_t capacity();

  ReservedMemory();
  ReservedMemory(const ReservedMemory&) = delete;
  ReservedMemory& operator=(const ReservedMemory&) = delete;
  ~ReservedMemory();

  char* data() const { return data_; }
  // Thread-safe.
  void MakeUsable(size_t bytes) {
    if (bytes > usable_bytes_.load(std::memory_order_acquire)) [[unlikely]]
      Grow(bytes);
  }
  // Frees the memory; what is made usable afterwards is zero again.
  void Reset();

 private:
  void Grow(size_t bytes);

  char* data_;
  Mutex growing_;
  std::atomic<size_t> usable_bytes_ = 0;
};

// A flat array that grows in place: elements never move, so growth neither copies nor disturbs a
// reader. New elements are all zero bits. One thread at a time grows it; any may call size(),
// which says nothing about whether the elements have been filled in.
template <typename T>
class ReservedArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  T* data() { return reinterpret_cast<T*>(memory_.data()); }
  const T* data() const { return reinterpret_cast<const T*>(memory_.data()); }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }
  size_t size() const { return size_.load(std::memory_order_relaxed); }
  size_t bytes() const { return size() * sizeof(T); }

  // Adds `count` elements, and returns the index of the first.
  size_t Extend(size_t count = 1) {
    const size_t first = size();
    MakeUsable(first + count);
    size_.store(first + count, std::memory_order_relaxed);
    return first;
  }
  // As Extend(), for several threads at once. Until it returns, size() may count elements that
  // cannot be read.
  size_t ExtendAtomically(size_t count) {
    const size_t first = size_.fetch_add(count, std::memory_order_relaxed);
    MakeUsable(first + count);
    return first;
  }
  void GrowTo(size_t count) {
    if (count > size()) Extend(count - size());
  }
  void Reset() {
    memory_.Reset();
    size_ = 0;
  }

 private:
  // The slack lets a reader load a whole word at the last byte.
  void MakeUsable(size_t count) { memory_.MakeUsable(count * sizeof(T) + sizeof(uint64_t)); }

  ReservedMemory memory_;
  std::atomic<size_t> size_ = 0;
};

}  // namespace millrace::inline base
