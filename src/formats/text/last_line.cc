#include "formats/text/last_line.h"

#include "base/text.h"

namespace millrace::formats {

absl::Status LastLineCheck::CheckLast(const LineReader& lines, std::optional<std::string_view> time,
                                      storage::Importer& importer) const {
  // An epoch time of this century has at least ten digits.
  constexpr size_t kMinTimeSize = 10;
  if (!time || time->size() < time_size_ ||
      (time_size_ == 0 && !time->empty() && time->size() < kMinTimeSize)) {
    return ErrorInLine(lines.number(), kNoLineEnd);
  }
  if (time_size_ == 0) importer.Warn(Cat("line ", lines.number(), ": ", kNoLineEnd));
  return absl::OkStatus();
}

}  // namespace millrace::formats
