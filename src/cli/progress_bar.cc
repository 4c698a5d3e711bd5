#include "cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include <absl/strings/str_format.h>

namespace millrace {

std::string FormatSize(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KB", "MB", "GB", "TB", "PB", "EB"};
  auto number = static_cast<double>(bytes);
  size_t unit = 0;
  for (; number >= 1024; number /= 1024) ++unit;
  return absl::StrFormat("%.4g%s", number, kUnits[unit]);
}

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (shown_percent_ >= 0) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::Show(uint64_t done_bytes, uint64_t total_bytes) {
  constexpr int kWidth = 40;
  if (!is_terminal_ || total_bytes == 0) return;
  const auto percent = static_cast<int>(std::min(done_bytes, total_bytes) * 100 / total_bytes);
  if (percent == shown_percent_) return;
  shown_percent_ = percent;
  absl::FPrintF(stderr, "\r[%-*s] %3d%% of %s", kWidth, std::string(percent * kWidth / 100, '#'),
                percent, FormatSize(total_bytes));
}

}  // namespace millrace
