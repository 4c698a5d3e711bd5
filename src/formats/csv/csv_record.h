#pragma once

// The cells of CSV, and how Millrace writes any text into one.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"

namespace millrace::formats {

// Splits records as RFC 4180 says, but drops the blanks around a cell that are outside its quotes.
class CsvRecord {
 public:
  explicit CsvRecord(char delimiter) : delimiter_(delimiter) {}

  // For VictoriaMetrics, which quotes a cell as JSON does, and does not quote one for its blanks.
  void set_backslash_escapes(bool is_on) { has_backslash_escapes_ = is_on; }
  void set_keeps_blanks(bool is_on) { keeps_blanks_ = is_on; }

  // Takes a line without its line feed. Returns false if the record goes on in the next line.
  bool AddLine(std::string_view line);

  // Of a complete record. They borrow from its last line and from this object.
  std::span<const std::string_view> cells() const { return {cells_.data(), cells_.size()}; }
  // Whether text followed a closing quote.
  bool is_malformed() const { return is_malformed_; }
  bool is_blank() const;
  // The bytes that an unfinished record holds.
  size_t pending_bytes() const { return text_.size(); }

 private:
  void SplitPlain(std::string_view line);
  // Returns false if the line ends before the closing quote.
  bool TakeQuoted(std::string_view& line);
  void AppendQuoted(std::string_view text);
  std::string_view Trimmed(std::string_view cell) const;

  const char delimiter_;
  bool has_backslash_escapes_ = false;
  bool keeps_blanks_ = false;
  Buffer<std::string_view> cells_;
  bool is_malformed_ = false;
  bool in_quotes_ = false;
  // The cells of a record that has quotes.
  ByteBuffer text_;
  std::vector<size_t> ends_;
};

// Appends `text` as a cell to a line. An apostrophe goes wherever a spreadsheet could start a
// formula: at the start, or after a semicolon, a tab or a line end.
void AppendCsvCell(std::string_view text, std::string& out);
// Removes those apostrophes.
std::string WithoutFormulaGuards(std::string_view cell);

// A spreadsheet would run +Inf and -Inf as formulas.
std::string_view CsvInfinity(bool is_negative);

}  // namespace millrace::formats
