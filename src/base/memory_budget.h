#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <utility>

#include "base/status.h"

namespace millrace::inline base {

// A limit on the total bytes that its reservations hold. Thread-safe.
class MemoryBudget {
 public:
  // `flag` is the flag that sets the limit, for the error. What is taken from this budget is also
  // taken from `shared`, which must outlive it.
  MemoryBudget(size_t limit_bytes, std::string flag, MemoryBudget* shared = nullptr)
      : limit_(limit_bytes), flag_(std::move(flag)), shared_(shared) {}

  size_t used() const { return used_; }
  size_t limit() const { return limit_; }
  // If the new limit is below used(), existing reservations stay, but none can grow.
  void set_limit(size_t bytes) { limit_ = bytes; }

 private:
  friend class MemoryReservation;

  absl::Status Take(size_t bytes);
  void GiveBack(size_t bytes);

  std::atomic<size_t> limit_;
  const std::string flag_;
  MemoryBudget* const shared_;
  std::atomic<size_t> used_ = 0;
};

// Bytes reserved from a budget, and returned to it on destruction. The budget must outlive it.
class MemoryReservation {
 public:
  // A null budget has no limit.
  explicit MemoryReservation(MemoryBudget* budget = nullptr) : budget_(budget) {}
  MemoryReservation(MemoryReservation&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  MemoryReservation& operator=(MemoryReservation&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryReservation() { Release(); }

  // Takes nothing if it fails: with OutOfRange if the budget has too little left, and with
  // Unavailable if its shared budget has, since that may pass when others are done.
  absl::Status Grow(size_t bytes);
  // Grows the reservation to a total of `bytes`, if it is smaller.
  absl::Status GrowTo(size_t bytes) {
    return bytes <= bytes_ ? absl::OkStatus() : Grow(bytes - bytes_);
  }
  void Release();

  size_t bytes() const { return bytes_; }

 private:
  MemoryBudget* budget_;
  size_t bytes_ = 0;
};

}  // namespace millrace::inline base
