#include "cli/transfer/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include <absl/strings/str_format.h>

#include "base/text.h"

namespace millrace::cli {

std::string FormatSize(uint64_t bytes) {
  constexpr std::array kUnits = {"B", "KB", "MB", "GB", "TB", "PB", "EB"};
  auto number = static_cast<double>(bytes);
  size_t unit = 0;
  for (; number >= 1024; number /= 1024) ++unit;
  return absl::StrFormat("%.4g%s", number, kUnits[unit]);
}

void PrintOverBar(std::string_view notice) {
  absl::FPrintF(stderr, "%s%s\n", isatty(STDERR_FILENO) == 1 ? "\r\x1b[K" : "", ToAbsl(notice));
}

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (!shown_.empty()) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::Show(uint64_t done_bytes, uint64_t total_bytes) {
  if (is_terminal_) Show(done_bytes, total_bytes, Cat(" of ", FormatSize(total_bytes)));
}

void ProgressBar::Show(uint64_t done, uint64_t total, std::string_view caption) {
  constexpr int kWidth = 40;
  if (!is_terminal_ || total == 0) return;
  const auto percent = static_cast<int>(std::min(done, total) * 100 / total);
  std::string line =
      absl::StrFormat("\r[%-*s] %3d%%%s", kWidth, std::string(percent * kWidth / 100, '#'), percent,
                      ToAbsl(caption));
  if (line == shown_) return;
  shown_ = std::move(line);
  std::fputs(shown_.c_str(), stderr);
}

}  // namespace millrace::cli
