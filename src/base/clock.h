#pragma once

#include <atomic>
#include <cstdint>

namespace millrace::inline base {

// The wall clock. Thread-safe.
class Clock {
 public:
  virtual ~Clock() = default;
  // Milliseconds since the Unix epoch. May step backwards.
  virtual int64_t NowMs() const = 0;
};

const Clock& SystemClock();

// A clock that moves only when Advance() is called, for tests and simulations.
class ManualClock final : public Clock {
 public:
  explicit ManualClock(int64_t now_ms) : now_ms_(now_ms) {}
  int64_t NowMs() const override { return now_ms_; }
  void Advance(int64_t ms) { now_ms_ += ms; }

 private:
  std::atomic<int64_t> now_ms_;
};

}  // namespace millrace::inline base
