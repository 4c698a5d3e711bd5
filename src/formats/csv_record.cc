#include "formats/csv_record.h"

#include <algorithm>

#include "formats/line_reader.h"

namespace millrace {
namespace {

// Looks past apostrophes, so that a text which starts with a guard of its own gets another.
bool StartsAsFormula(std::string_view text) {
  const size_t first = text.find_first_not_of("' \n");
  return first != text.npos && std::string_view("=+-@\t\r").find(text[first]) != text.npos;
}

bool IsNegativeNumber(std::string_view text) {
  return text.size() > 1 && text.starts_with('-') && text.back() != '.' &&
         text.find_first_not_of("0123456789.", 1) == text.npos && std::ranges::count(text, '.') < 2;
}

}  // namespace

bool CsvRecord::AddLine(std::string_view line) {
  if (!in_quotes_) {
    cells_.clear();
    text_.clear();
    ends_.clear();
    is_malformed_ = false;
    if (line.find('"') == line.npos) {
      SplitPlain(line);
      return true;
    }
  }
  while (true) {
    const size_t first = line.find_first_not_of(' ');
    if (!in_quotes_ && first != line.npos && line[first] == '"') {
      line.remove_prefix(first + 1);
      in_quotes_ = true;
    }
    const bool is_quoted = in_quotes_;
    if (is_quoted && !TakeQuoted(line)) return false;
    const size_t end = line.find(delimiter_);
    const std::string_view plain = TrimBlanks(line.substr(0, end));
    is_malformed_ |= is_quoted && !plain.empty();
    text_.append(plain);
    ends_.push_back(text_.size());
    if (end == line.npos) break;
    line.remove_prefix(end + 1);
  }
  size_t start = 0;
  for (const size_t end : ends_) {
    cells_.push_back(text_.view().substr(start, end - start));
    start = end;
  }
  return true;
}

void CsvRecord::SplitPlain(std::string_view line) {
  while (true) {
    // A table of many metrics has mostly empty cells.
    size_t empty = 0;
    while (empty < line.size() && line[empty] == delimiter_) ++empty;
    if (empty > 0) cells_.resize(cells_.size() + empty, {});
    line.remove_prefix(empty);
    const size_t end = line.find(delimiter_);
    cells_.push_back(TrimBlanks(line.substr(0, end)));
    if (end == line.npos) return;
    line.remove_prefix(end + 1);
  }
}

bool CsvRecord::TakeQuoted(std::string_view& line) {
  while (true) {
    const size_t quote = line.find('"');
    text_.append(line.substr(0, quote));
    if (quote == line.npos) {
      text_.push_back('\n');
      return false;
    }
    line.remove_prefix(quote + 1);
    if (!line.starts_with('"')) break;
    text_.push_back('"');
    line.remove_prefix(1);
  }
  in_quotes_ = false;
  return true;
}

bool CsvRecord::is_blank() const { return std::ranges::all_of(cells_, &std::string_view::empty); }

void AppendCsvCell(std::string_view text, std::string& out) {
  const bool needs_quotes =
      text.find_first_of("\",;\t\r\n") != text.npos || text.starts_with(' ') || text.ends_with(' ');
  if (needs_quotes) out += '"';
  if (StartsAsFormula(text) && !IsNegativeNumber(text)) out += '\'';
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  if (needs_quotes) out += '"';
}

std::string_view WithoutFormulaGuard(std::string_view cell) {
  return cell.starts_with('\'') && StartsAsFormula(cell) ? cell.substr(1) : cell;
}

}  // namespace millrace
