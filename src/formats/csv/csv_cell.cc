#include "formats/csv/csv_cell.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <re2/re2.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/csv/csv_record.h"
#include "formats/csv/date_text.h"
#include "formats/text/line_reader.h"

namespace millrace::formats {
namespace {

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Also accepts the accounting forms (5) and 5-.
bool TakeMinus(std::string_view& text) {
  if (TakePrefix(text, "-") || TakePrefix(text, "−")) return true;
  const bool is_after = text.ends_with('-') || (text.ends_with(')') && TakePrefix(text, "("));
  if (is_after) text.remove_suffix(1);
  return is_after;
}

size_t MoveDigits(std::string_view& from, std::string& to) {
  const size_t count = std::ranges::find_if_not(from, absl::ascii_isdigit) - from.begin();
  to += from.substr(0, count);
  from.remove_prefix(count);
  return count;
}

// A thousands separator: whichever of . and , is not `mark`, any kind of space, or an apostrophe.
bool TakeGroupSeparator(std::string_view& text, char mark) {
  for (const char* separator :
       {mark == '.' ? "," : ".", " ", "\u00a0", "\u202f", "\u2009", "'", "’"}) {
    if (TakePrefix(text, separator)) return true;
  }
  return false;
}

// Groups have three digits, or in India two before the last.
bool MoveIntegerPart(std::string_view& from, char mark, std::string& to) {
  const bool starts_with_zero = from.starts_with('0');
  size_t digits = MoveDigits(from, to);
  if (!TakeGroupSeparator(from, mark)) return true;
  if (digits == 0 || digits > 3 || starts_with_zero) return false;
  do {
    digits = MoveDigits(from, to);
  } while ((digits == 2 || digits == 3) && TakeGroupSeparator(from, mark));
  return digits == 3;
}

// As in 1766650000,5 or 1,766,650,000.
std::optional<EpochNumber> ParseLocalEpoch(std::string_view cell) {
  if (cell.find_first_of(":/") != cell.npos) return std::nullopt;
  for (const char mark : {'.', ','}) {
    std::string_view rest = cell;
    std::string plain;
    if (!MoveIntegerPart(rest, mark, plain)) continue;
    if (TakePrefix(rest, {&mark, 1})) plain += '.';
    if (const std::optional<EpochNumber> number = EpochNumber::Parse(Cat(plain, rest)))
      return number;
  }
  return std::nullopt;
}

// As Grafana formats values: 12 ms, 1.5 GiB/s, 45%, 21°C or $5. Also 12.5ms, but 5xx and 10m
// are usual labels.
bool HasUnit(std::string_view cell) {
  static const RE2 pattern(
      R"(-?[$€£¥]-?\d[\d.,]* ?\pL*|-?\d[\d.,]*(?:(?:[ \x{a0}]|[%°$€])[\pL%°$€£/²³ ]{0,12}))");
  static const RE2 attached(R"(-?\d+[.,]\d+[A-Za-zµ][A-Za-z/]{0,5})");
  return RE2::FullMatch(cell, pattern) || RE2::FullMatch(cell, attached);
}

std::optional<bool> ParseBooleanCell(std::string_view cell) {
  if (EqualsIgnoreCase(cell, "true")) return true;
  return EqualsIgnoreCase(cell, "false") ? std::optional(false) : std::nullopt;
}

storage::ColumnKind KindOfCell(std::string_view cell) {
  using storage::ColumnKind;
  if (std::ranges::all_of(cell, absl::ascii_isdigit))
    return cell.size() > 1 && cell.front() == '0' ? ColumnKind::kText : ColumnKind::kWhole;
  if (ParseValue(cell)) return ColumnKind::kNumber;
  if (ParseBooleanCell(cell)) return ColumnKind::kUnclear;
  const bool may_be_address = std::ranges::count(cell, '.') == 3 && cell.find(',') == cell.npos;
  if (may_be_address || std::ranges::none_of(cell, absl::ascii_isdigit)) return ColumnKind::kText;
  FloatBits value = 0;
  if (ValueCellParser(std::nullopt, false).Parse(cell, value) != CellParseResult::kInvalid)
    return ColumnKind::kNumber;
  return HasUnit(cell) ? ColumnKind::kFormatted : ColumnKind::kText;
}

}  // namespace

bool IsDateCell(std::string_view cell) {
  return cell.size() >= 6 && cell.size() < 64 && !EpochNumber::Parse(cell) && ScanDate(cell).ok();
}

bool IsTimeOfDayCell(std::string_view cell) {
  static const RE2 pattern(
      R"(([01]?\d|2[0-4]):[0-5]\d(:\d\d([.,]\d+)?)?([ \x{202f}]?[AaPp][Mm])?)");
  return RE2::FullMatch(cell, pattern);
}

storage::ColumnKind KindOfCells(std::span<const std::string_view> cells) {
  using storage::ColumnKind;
  std::array<size_t, static_cast<size_t>(ColumnKind::kText) + 1> counts = {};
  const auto count = [&](ColumnKind kind) -> size_t& { return counts[static_cast<size_t>(kind)]; };
  size_t filled = 0;
  for (const std::string_view cell : cells) {
    if (IsMissingCell(cell)) continue;
    if (filled++ == 0 && IsDateCell(cell)) return ColumnKind::kUnclear;
    ++count(KindOfCell(cell));
  }
  if (filled == 0) return ColumnKind::kEmpty;
  if (count(ColumnKind::kWhole) == filled) return ColumnKind::kWhole;
  const size_t numbers = count(ColumnKind::kWhole) + count(ColumnKind::kNumber);
  // Grafana gives small numbers no suffix, and large ones a K.
  if (count(ColumnKind::kFormatted) > 0 && 2 * (numbers + count(ColumnKind::kFormatted)) > filled)
    return ColumnKind::kFormatted;
  if (2 * numbers > filled) return ColumnKind::kNumber;
  const bool is_unclear = count(ColumnKind::kNumber) > 0 || count(ColumnKind::kUnclear) == filled;
  return is_unclear ? ColumnKind::kUnclear : ColumnKind::kText;
}

bool IsMissingCell(std::string_view cell) {
  if (cell.empty()) return true;
  if (cell == "undefined") return true;
  if (cell.size() > 4 || absl::ascii_isdigit(cell.back())) return false;
  for (const char* word : {"null", "none", "na", "n/a", "#n/a", "<na>", "nat", "\\n", "-"}) {
    if (absl::EqualsIgnoreCase(ToAbsl(cell), word)) return true;
  }
  return false;
}

CellParseResult ValueCellParser::Parse(std::string_view cell, FloatBits& out) {
  const bool point_is_decimal = given_ ? given_ == '.' : has_seen_point_ && !has_seen_comma_;
  if (point_is_decimal || cell.find('.') == cell.npos) {
    if (const std::optional<FloatBits> value = ParseValue(cell)) {
      out = *value;
      return CellParseResult::kRead;
    }
  }
  return ParseWithEitherMark(WithoutFormulaGuards(cell), out);
}

CellParseResult ValueCellParser::ParseWithEitherMark(std::string_view cell, FloatBits& out) {
  std::optional<FloatBits> by_point = given_ != ',' ? ParseWith('.', cell) : std::nullopt;
  std::optional<FloatBits> by_comma = given_ != '.' ? ParseWith(',', cell) : std::nullopt;
  if (!by_point && !by_comma) {
    if (const std::optional<bool> truth = ParseBooleanCell(cell)) {
      out = ToBits(*truth ? 1.0 : 0.0);
      return CellParseResult::kRead;
    }
    error_ = Cat("the value ", QuoteStart(cell), " is not a number",
                 HasUnit(cell) ? storage::kFormattedValuesAdvice : "");
    return CellParseResult::kInvalid;
  }
  if (!given_ &&
      (by_point ? !by_comma && has_seen_comma_ : has_seen_point_ || has_presumed_point_)) {
    error_ = Cat("the value ", QuoteStart(cell),
                 " has another decimal mark than those before it; set decimal to point or comma");
    return CellParseResult::kAmbiguous;
  }
  has_seen_point_ |= !by_comma;
  has_seen_comma_ |= !by_point;
  if (by_point && by_comma && by_point != by_comma) {
    const bool is_presumed = presume_point_ && !has_seen_comma_ && cell.find(',') == cell.npos;
    if (has_seen_point_ == has_seen_comma_ && !is_presumed) {
      error_ =
          Cat("the value ", QuoteStart(cell),
              " may have a decimal mark or a thousands separator; set decimal to point or comma");
      return CellParseResult::kAmbiguous;
    }
    has_presumed_point_ |= is_presumed;
    if (has_seen_comma_) by_point = by_comma;
  }
  out = by_point.value_or(by_comma.value_or(0));
  return CellParseResult::kRead;
}

std::optional<FloatBits> ValueCellParser::ParseWith(char mark, std::string_view cell) {
  plain_.clear();
  if (TakeMinus(cell)) plain_ += '-';
  if (plain_.empty() && TakePrefix(cell, "+")) plain_ += '+';
  if (!MoveIntegerPart(cell, mark, plain_)) return std::nullopt;
  if (TakePrefix(cell, {&mark, 1})) plain_ += '.';
  if (cell.find('.') != cell.npos) return std::nullopt;
  plain_ += cell;
  return ParseValue(plain_);
}

CellParseResult TimeCellParser::Parse(std::string_view cell, Timestamp& out) {
  if (const std::optional<Timestamp> time = ParseUtcTime(cell)) {
    out = *time;
    is_local_ = !cell.ends_with('Z');
    return CellParseResult::kRead;
  }
  std::optional<EpochNumber> number = EpochNumber::Parse(cell);
  if (!number) number = ParseLocalEpoch(cell);
  return number ? ParseNumber(cell, *number, out) : ParseDate(cell, out);
}

CellParseResult TimeCellParser::ParseNumber(std::string_view cell, const EpochNumber& number,
                                            Timestamp& out) {
  is_local_ = options_.times_are_spreadsheet_days;
  if (options_.times_are_spreadsheet_days) return ParseDays(cell, number, out);
  if (!options_.time_unit) {
    // As epoch numbers, 20260403 and 20260403120000 would be in 1970 and in 2612.
    const bool may_be_date = cell.starts_with("19") || cell.starts_with("20");
    const bool is_date = may_be_date && (cell.size() == 8 || cell.size() == 14) &&
                         ParseDate(cell, out) == CellParseResult::kRead;
    if (!number.is_zero() && !are_numbers_dates_) are_numbers_dates_ = is_date;
    if (!number.is_zero() && are_numbers_dates_ != is_date) {
      return Fail(CellParseResult::kAmbiguous, cell,
                  "and an earlier one are not both dates or both epoch numbers; correct it, or "
                  "set time_unit");
    }
    if (is_date) return CellParseResult::kRead;
    if (may_be_date && cell.size() == 12 && ScanDate(Cat(cell, "00")).ok()) {
      return Fail(CellParseResult::kAmbiguous, cell,
                  "may be a date or an epoch number; add its seconds, or set time_unit to ms");
    }
    if (number.is_padded()) {
      return Fail(CellParseResult::kAmbiguous, cell,
                  "may have lost digits in a spreadsheet; to take it as it is, set time_unit to s, "
                  "ms, us or ns");
    }
  }
  const std::optional<storage::EpochUnit> unit = units_.UnitOf(number);
  if (!unit) {
    error_ = EpochUnitFinder::DescribeAmbiguity(cell) + ", or to days for a spreadsheet's dates";
    return CellParseResult::kAmbiguous;
  }
  const std::optional<Timestamp> time = number.In(*unit);
  if (!time) return Fail(CellParseResult::kInvalid, cell, "is out of range");
  out = *time;
  return CellParseResult::kRead;
}

// Spreadsheets count from 1899-12-30, and agree with each other only from March 1900.
CellParseResult TimeCellParser::ParseDays(std::string_view cell, const EpochNumber& number,
                                          Timestamp& out) {
  constexpr double kDaysBeforeEpoch = 25'569;
  const double days = number.ToDouble();
  if (days < 61 || days > 3e6) return Fail(CellParseResult::kInvalid, cell, "is out of range");
  out = std::llround((days - kDaysBeforeEpoch) * kDayMs);
  return CellParseResult::kRead;
}

CellParseResult TimeCellParser::ParseDate(std::string_view cell, Timestamp& out) {
  const absl::StatusOr<DateReadings> readings = ScanDate(cell);
  if (!readings.ok()) {
    return Fail(CellParseResult::kInvalid, cell, std::string(readings.status().message()));
  }
  is_local_ = !readings->has_zone;
  unsigned orders = readings->orders;
  if (!readings->has_fixed_order) {
    if (options_.date_order) {
      orders &= 1U << static_cast<unsigned>(*options_.date_order);
    } else {
      orders = possible_orders_ & readings->usual_orders;
      if (orders == 0) {
        return Fail(CellParseResult::kAmbiguous, cell,
                    "has another order of day and month than the dates before it; correct it, or "
                    "set date_order");
      }
      possible_orders_ = orders;
    }
  }
  if (orders == 0) {
    return Fail(CellParseResult::kInvalid, cell, "is not a date in the given date_order");
  }
  out = readings->times[std::countr_zero(orders)];
  for (size_t order = 0; order < readings->times.size(); ++order) {
    if ((orders >> order & 1) != 0 && readings->times[order] != out) {
      return Fail(CellParseResult::kAmbiguous, cell,
                  Cat("may be ", FormatTime(out), " or ", FormatTime(readings->times[order]),
                      "; set date_order to dmy, mdy or ymd"));
    }
  }
  return CellParseResult::kRead;
}

CellParseResult TimeCellParser::Fail(CellParseResult result, std::string_view cell,
                                     std::string_view why) {
  error_ = Cat("the time ", QuoteStart(cell), " ", why);
  return result;
}

}  // namespace millrace::formats
