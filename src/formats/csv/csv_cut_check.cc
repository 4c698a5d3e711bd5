#include "formats/csv/csv_cut_check.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "formats/text/number_text.h"

namespace millrace::formats {
namespace {

size_t CountDecimals(std::string_view cell) {
  size_t digits = 0;
  while (digits < cell.size() && absl::ascii_isdigit(cell[cell.size() - 1 - digits])) ++digits;
  const char before = digits < cell.size() ? cell[cell.size() - 1 - digits] : '\0';
  return before == '.' || before == ',' ? digits : 0;
}

}  // namespace

void CsvCutCheck::Note(CsvCells cells) {
  ++rows_;
  min_cells_ = std::min(min_cells_, cells.size());
  const std::string_view last = cells.back();
  min_size_ = std::min(min_size_, last.size());
  max_size_ = std::max(max_size_, last.size());
  if (min_decimals_ == 0) return;
  const size_t decimals = CountDecimals(last);
  min_decimals_ = std::min(min_decimals_, decimals);
  max_decimals_ = std::max(max_decimals_, decimals);
}

CsvCutCheck::Verdict CsvCutCheck::Judge(CsvCells cells, std::string_view line,
                                        const CsvHeader& header) const {
  // Fewer rows than this may be alike by chance.
  constexpr size_t kTellingRows = 8;
  if (cells.size() < std::min(min_cells_, header.cells.size())) return Verdict::kCut;
  if (line.ends_with('"') || line.ends_with('\r')) return Verdict::kWhole;
  const std::string_view last = cells.back();
  if (rows_ > 0 && cells.size() == header.time_column + 1) {
    if (last.size() >= max_size_) return Verdict::kWhole;
    if (min_size_ == max_size_) return Verdict::kCut;
  }
  const bool is_unfinished_number = ParseValue(last) ? last.ends_with('.') : last == "-";
  if (is_unfinished_number || (last.empty() && rows_ > 0 && min_size_ > 0)) return Verdict::kCut;
  if (rows_ < kTellingRows) return Verdict::kUnknown;
  const bool has_fixed_decimals = min_decimals_ > 0 && min_decimals_ == max_decimals_;
  const bool is_cut = has_fixed_decimals ? CountDecimals(last) < min_decimals_
                                         : min_size_ == max_size_ && last.size() < min_size_;
  return is_cut ? Verdict::kCut : Verdict::kUnknown;
}

}  // namespace millrace::formats
