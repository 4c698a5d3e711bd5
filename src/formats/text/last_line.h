#pragma once

#include <optional>
#include <string_view>

#include "formats/text/line_reader.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

inline constexpr std::string_view kNoLineEnd = "it has no line end, so it may have been cut short";

// For formats whose lines end in a time, or else in a value. A last line without a line end is
// whole if its time is as long as the one before it. If neither has a time, nothing tells, and it
// gets a warning. Any other ends the import, except a single line, which was probably typed.
class LastLineCheck {
 public:
  // Call it for each line. `time` is absent if the line is no sample, and empty if it has no time.
  absl::Status Check(const LineReader& lines, std::optional<std::string_view> time,
                     storage::Importer& importer) {
    if (lines.is_unterminated() && lines.number() > 1) return CheckLast(lines, time, importer);
    if (time) time_size_ = time->size();
    return absl::OkStatus();
  }

 private:
  absl::Status CheckLast(const LineReader& lines, std::optional<std::string_view> time,
                         storage::Importer& importer) const;

  size_t time_size_ = 0;
};

}  // namespace millrace::formats
