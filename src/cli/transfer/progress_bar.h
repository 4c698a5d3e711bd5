#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace millrace::cli {

// As in 64MB or 1.5GB, in the powers of 1,024 that flags use.
std::string FormatSize(uint64_t bytes);

// Prints a line on standard error, in the place of the progress bar.
void PrintOverBar(std::string_view notice);

// Shows progress on standard error if that is a terminal. Wipes its line when it is destroyed.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();

  void Show(uint64_t done_bytes, uint64_t total_bytes);
  // `caption` follows the percentage.
  void Show(uint64_t done, uint64_t total, std::string_view caption);

 private:
  const bool is_terminal_;
  std::string shown_;
};

}  // namespace millrace::cli
