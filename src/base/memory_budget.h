#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <utility>

#include "base/status.h"

namespace millrace {

// A bound on the bytes that its users hold together. Thread-safe.
class MemoryBudget {
 public:
  // `flag` is the flag that sets the limit, for the error.
  MemoryBudget(size_t limit_bytes, std::string flag)
      : limit_(limit_bytes), flag_(std::move(flag)) {}

  size_t used() const { return used_; }

 private:
  friend class MemoryLease;

  const size_t limit_;
  const std::string flag_;
  std::atomic<size_t> used_ = 0;
};

// One user's share of a budget, returned when the lease ends. The budget must outlive it.
class MemoryLease {
 public:
  // A null budget has no limit.
  explicit MemoryLease(MemoryBudget* budget = nullptr) : budget_(budget) {}
  MemoryLease(MemoryLease&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryLease& operator=(MemoryLease&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryLease() { Release(); }

  // Returns OutOfRange, and takes nothing, if the budget has too little left.
  absl::Status Grow(size_t bytes);
  void Release();

 private:
  MemoryBudget* budget_;
  size_t bytes_ = 0;
};

}  // namespace millrace
