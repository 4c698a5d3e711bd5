#pragma once

#include <string_view>

namespace millrace::arrow {

// Keeps a mapped file from ending the process. To touch a page that its file has lost, or that the
// disk cannot give, raises SIGBUS. While the guard lives, the whole mapping then turns into zeros,
// and the reader finds out afterwards. Thread-safe.
class FaultGuard {
 public:
  // The guard must end before the mapping does.
  explicit FaultGuard(std::string_view mapping);
  FaultGuard(const FaultGuard&) = delete;
  ~FaultGuard();

  bool has_faulted() const;

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace millrace::arrow
