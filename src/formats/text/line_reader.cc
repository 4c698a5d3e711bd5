#include "formats/text/line_reader.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/text/text_decoding.h"

namespace millrace::formats {

absl::StatusOr<LineReader> LineReader::Decoding(ByteSource& in, const std::string& charset,
                                                MemoryBudget* memory) {
  LineReader lines(in, memory);
  if (!charset.empty() && !EqualsIgnoreCase(charset, "utf-8")) {
    MR_ASSIGN(lines.decoded_, DecodedToUtf8(in, charset));
    lines.in_ = lines.decoded_.get();
  }
  while (!lines.ended_ && lines.status_.ok() && lines.rest_.size() < kLookAheadBytes)
    lines.ReadMore();
  MR_TRY(lines.status_);
  // Excel starts UTF-8 with U+FEFF. It must not become part of a name, as itself or garbled.
  if (lines.rest_.starts_with("\ufeff")) lines.rest_.remove_prefix(3);
  if (lines.decoded_ != nullptr && lines.rest_.starts_with("ï»¿"))
    return absl::InvalidArgumentError("the file is marked as UTF-8; leave charset unset");
  lines.ends_lines_with_cr_ = lines.rest_.find('\n') == std::string_view::npos &&
                              lines.rest_.find('\r') != std::string_view::npos;
  if (lines.ends_lines_with_cr_) std::ranges::replace(lines.buffer_, '\r', '\n');
  return lines;
}

std::string_view LineReader::look_ahead() const {
  return ended_ ? rest_ : rest_.substr(0, rest_.rfind('\n') + 1);
}

bool LineReader::NextAfterReading(std::string_view& line) {
  while (!ended_ && status_.ok()) {
    const size_t searched = rest_.size();
    if (searched > kMaxLineBytes) {
      status_ = ErrorInLine(number_ + 1, Cat("it is longer than ", kMaxLineBytes, " bytes"));
      return false;
    }
    // The reservation also covers the cells or labels that the line is split into.
    constexpr size_t kLineExpansion = 16;
    status_ = Annotate(reservation_.GrowTo(kLineExpansion * searched), Cat("line ", number_ + 1));
    if (!status_.ok()) return false;
    ReadMore();
    if (rest_.find('\n', searched) != std::string_view::npos) return Next(line);
  }
  if (rest_.empty() || !status_.ok()) return false;
  line = std::exchange(rest_, {});
  is_unterminated_ = true;
  ++number_;
  return true;
}

bool LineReader::NextBytes(std::string_view& bytes) {
  if (rest_.empty() && !ended_ && status_.ok()) ReadMore();
  bytes = std::exchange(rest_, {});
  return !bytes.empty();
}

void LineReader::ReadMore() {
  constexpr size_t kReadBytes = 256 << 10;
  if (!rest_.empty() && rest_.data() != buffer_.data())
    std::memmove(buffer_.data(), rest_.data(), rest_.size());
  buffer_.resize(rest_.size());
  const absl::StatusOr<size_t> size = in_->Read({buffer_.Room(kReadBytes + 1), kReadBytes});
  status_ = size.status();
  ended_ = size.ok() && *size == 0;
  char* added = buffer_.Extend(size.value_or(0));
  if (ends_lines_with_cr_) std::replace(added, buffer_.end(), '\r', '\n');
  *buffer_.end() = '\0';
  rest_ = buffer_.view();
}

std::string_view TakeLine(std::string_view& rest) { return TakeUntil(rest, '\n'); }

std::string QuoteStart(std::string_view text) {
  constexpr size_t kMaxShown = 80;
  return Quote(text.substr(0, kMaxShown)) + (text.size() > kMaxShown ? "..." : "");
}

absl::Status ErrorInLine(uint64_t line, std::string_view cause) {
  return absl::InvalidArgumentError(Cat("line ", line, ": ", cause));
}

}  // namespace millrace::formats
