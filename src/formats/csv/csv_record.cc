#include "formats/csv/csv_record.h"

#include <algorithm>

#include "formats/text/line_reader.h"
#include "storage/transfer/series_name.h"

namespace millrace::formats {
namespace {

// Whether a spreadsheet could start a cell at `at` and run it as a formula. A spreadsheet that
// splits at semicolons or tabs ignores our quotes. Apostrophes are skipped, so that text that
// already has one gets another, and import can remove exactly ours. ui/src/query/csv.ts has the
// same rule.
bool FormulaMayStartAt(std::string_view text, size_t at) {
  if (at > 0 && std::string_view(";\t\r\n").find(text[at - 1]) == text.npos) return false;
  const size_t first = text.find_first_not_of(at == 0 ? "' \n" : "' \"", at);
  const std::string_view signs = at == 0 ? "=+-@\t\r" : "=+-@";
  return first != text.npos && signs.find(text[first]) != text.npos;
}

bool IsNegativeNumber(std::string_view text) {
  return text.size() > 1 && text.starts_with('-') && text.back() != '.' &&
         text.find_first_not_of("0123456789.", 1) == text.npos && std::ranges::count(text, '.') < 2;
}

}  // namespace

std::string_view CsvRecord::Trimmed(std::string_view cell) const {
  if (!keeps_blanks_) return TrimBlanks(cell);
  return cell.substr(0, cell.size() - static_cast<size_t>(cell.ends_with('\r')));
}

void CsvRecord::AppendQuoted(std::string_view text) {
  const std::optional<std::string> plain =
      has_backslash_escapes_ ? storage::UnescapeAsGo(text) : std::nullopt;
  text_.append(plain ? std::string_view(*plain) : text);
}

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
    const std::string_view plain = Trimmed(line.substr(0, end));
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
    cells_.push_back(Trimmed(line.substr(0, end)));
    if (end == line.npos) return;
    line.remove_prefix(end + 1);
  }
}

bool CsvRecord::TakeQuoted(std::string_view& line) {
  while (true) {
    size_t quote = has_backslash_escapes_ ? line.find_first_of("\"\\") : line.find('"');
    while (quote != line.npos && line[quote] == '\\') quote = line.find_first_of("\"\\", quote + 2);
    AppendQuoted(line.substr(0, quote));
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

bool CsvRecord::is_blank() const {
  return std::ranges::all_of(cells_,
                             [](std::string_view cell) { return TrimBlanks(cell).empty(); });
}

void AppendCsvCell(std::string_view text, std::string& out) {
  const bool needs_quotes =
      text.find_first_of("\",;\t\r\n") != text.npos || text.starts_with(' ') || text.ends_with(' ');
  // As a line's first cell, a number could begin a formula that the next cell completes.
  const bool is_number = !out.empty() && out.back() == ',' && IsNegativeNumber(text);
  if (needs_quotes) out += '"';
  for (size_t at = 0; at < text.size(); ++at) {
    if (!is_number && FormulaMayStartAt(text, at)) out += '\'';
    out.append(text[at] == '"' ? 2 : 1, text[at]);
  }
  if (needs_quotes) out += '"';
}

std::string WithoutFormulaGuards(std::string_view cell) {
  std::string text;
  for (size_t at = 0; at < cell.size(); ++at) {
    if (cell[at] != '\'' || !FormulaMayStartAt(cell, at)) text += cell[at];
  }
  return text;
}

std::string_view CsvInfinity(bool is_negative) { return is_negative ? "-1e999" : "inf"; }

}  // namespace millrace::formats
