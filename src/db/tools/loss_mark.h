#pragma once

// The empty file LOSS of a data directory says that a repair may have lost samples. What rules have
// recorded from those must then not be evaluated again. The next start removes the file.

#include <string_view>

#include "io/files.h"

namespace millrace::db {

inline constexpr std::string_view kLossMarkName = "LOSS";
// Only a directory with this file needs the mark.
inline constexpr std::string_view kRuleStateName = "RULES";

inline absl::Status MarkLoss(io::FileSystem& fs, std::string_view dir) {
  const absl::Status found = fs.OpenForReading(io::JoinPath(dir, kRuleStateName)).status();
  return absl::IsNotFound(found) ? absl::OkStatus() : io::ReplaceFile(fs, dir, kLossMarkName, "");
}

}  // namespace millrace::db
