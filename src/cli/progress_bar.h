#pragma once

#include <cstdint>
#include <string>

namespace millrace {

// As in 64MB or 1.5GB, in the powers of 1,024 that flags use.
std::string FormatSize(uint64_t bytes);

// Shows progress on standard error if that is a terminal. Wipes its line when it is destroyed.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();

  void Show(uint64_t done_bytes, uint64_t total_bytes);

 private:
  const bool is_terminal_;
  int shown_percent_ = -1;
};

}  // namespace millrace
