#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>

#include "base/buffer.h"
#include "storage/transfer/import.h"

namespace millrace::formats {

// Splits a stream into lines. Its memory grows only with the longest line.
class LineReader {
 public:
  static constexpr size_t kLookAheadBytes = 1 << 20;
  static constexpr size_t kMaxLineBytes = 32 << 20;

  // Takes the bytes as they are. `in` must outlive the reader.
  explicit LineReader(ByteSource& in, MemoryBudget* memory = nullptr)
      : in_(&in), reservation_(memory) {}
  // Reads text in `charset`, which is UTF-8 if empty. A carriage return ends a line only in a text
  // without any line feed.
  static absl::StatusOr<LineReader> Decoding(ByteSource& in, const std::string& charset,
                                             MemoryBudget* memory = nullptr);

  // After Decoding() and before Next(): the start of the text, up to the end of a line.
  std::string_view look_ahead() const;
  // The same, but it may end inside a line.
  std::string_view first_bytes() const { return rest_; }
  // Whether that is the whole text.
  bool has_seen_all() const { return ended_; }

  // Gives the next line without its line feed, valid until the next call. Returns false at the end
  // and on an error.
  bool Next(std::string_view& line) {
    const size_t end = rest_.find('\n');
    if (end == std::string_view::npos) return NextAfterReading(line);
    line = {rest_.data(), end};
    rest_.remove_prefix(end + 1);
    ++number_;
    return true;
  }
  // In place of Next(), for a format without lines: gives some more bytes, which a NUL follows.
  bool NextBytes(std::string_view& bytes);
  const absl::Status& status() const { return status_; }
  // The number of the line that Next() last gave, counted from 1.
  uint64_t number() const { return number_; }
  bool is_unterminated() const { return is_unterminated_; }

 private:
  bool NextAfterReading(std::string_view& line);
  void ReadMore();

  ByteSource* in_;
  std::unique_ptr<ByteSource> decoded_;
  bool ends_lines_with_cr_ = false;
  ByteBuffer buffer_;
  std::string_view rest_;
  bool ended_ = false;
  bool is_unterminated_ = false;
  absl::Status status_;
  uint64_t number_ = 0;
  MemoryReservation reservation_;
};

// Removes the first line from `rest` and returns it, without its line feed.
std::string_view TakeLine(std::string_view& rest);

// `text` without the spaces, tabs and carriage returns around it.
inline std::string_view TrimBlanks(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// The start of `text`, in quotes, for a message.
std::string QuoteStart(std::string_view text);

// The cause to give for input that cannot be parsed and has NUL bytes.
inline constexpr std::string_view kNotText =
    "this is not text in the expected charset; for UTF-16 set charset to utf-16, and save a "
    "workbook or an archive's file as CSV";

// InvalidArgument: "line 3: cause".
absl::Status ErrorInLine(uint64_t line, std::string_view cause);

}  // namespace millrace::formats
