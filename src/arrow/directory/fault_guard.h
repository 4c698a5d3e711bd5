#pragma once

#include <string_view>

namespace millrace::arrow {

// Keeps a mapped file from crashing the process. Reading a page that was truncated away, or that
// has an I/O error, raises SIGBUS. While the guard lives, the handler replaces the whole mapping
// with zeros, and the reader checks has_faulted() afterwards. Thread-safe.
class FaultGuard {
 public:
  // Destroy the guard before unmapping.
  explicit FaultGuard(std::string_view mapping);
  FaultGuard(const FaultGuard&) = delete;
  ~FaultGuard();

  bool has_faulted() const;

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace millrace::arrow
