#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

namespace millrace::inline base {

// A vector of trivially copyable values that does not initialize what it adds, so that hot paths
// can write through a pointer. Growth invalidates pointers; clear() keeps the capacity.
template <typename T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using const_iterator = const T*;

  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  std::string_view view() const requires std::is_same_v<T, char> { return {data_, size_}; }

  void clear() { size_ = 0; }
  void reserve(size_t capacity) {
    if (capacity > capacity_) [[unlikely]]
      Grow(capacity);
  }
  void resize(size_t size) {
    reserve(size);
    size_ = size;
  }
  void resize(size_t size, T fill) {
    reserve(size);
    if (size > size_) std::fill(data_ + size_, data_ + size, fill);
    size_ = size;
  }
  void assign(size_t size, T fill) {
    clear();
    resize(size, fill);
  }
  void push_back(T value) { *Extend(1) = value; }
  // `values` must not lie inside this buffer.
  void append(std::span<const T> values) {
    if (!values.empty()) std::memcpy(Extend(values.size()), values.data(), values.size_bytes());
  }
  void swap(Buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  // Adds `count` uninitialized values, and returns the first.
  T* Extend(size_t count) {
    resize(size_ + count);
    return end() - count;
  }
  // Returns end(), with capacity for `count` more values. Write them, then call SetEnd().
  T* Room(size_t count) {
    reserve(size_ + count);
    return end();
  }
  void SetEnd(const T* end) { size_ = end - data_; }

 private:
  [[gnu::noinline]] void Grow(size_t needed) {
    const size_t capacity = std::max({needed, capacity_ + capacity_ / 2, size_t{16}});
    void* grown = std::realloc(data_, capacity * sizeof(T));
    if (grown == nullptr) throw std::bad_alloc();
    data_ = static_cast<T*>(grown);
    capacity_ = capacity;
  }

  T* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

// Bytes are `char`: owned in a ByteBuffer, borrowed as a std::string_view.
using ByteBuffer = Buffer<char>;

}  // namespace millrace::inline base
