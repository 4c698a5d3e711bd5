#include "api/query/query_parameters.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "base/text_scan.h"
#include "promql/parser/go_text.h"
#include "promql/parser/parser.h"

namespace millrace::api {

absl::StatusOr<Timestamp> ParseQueryTime(std::string_view text) {
  if (const std::optional<Timestamp> time = ParseApiTime(text)) return *time;
  return absl::InvalidArgumentError(
      Cat("cannot parse ", promql::GoQuote(text), " to a valid timestamp"));
}

absl::StatusOr<Timestamp> ReadTimeOr(const Parameters& parameters, std::string_view name,
                                     Timestamp if_absent) {
  const std::string_view text = parameters.Get(name);
  if (text.empty()) return if_absent;
  absl::StatusOr<Timestamp> time = ParseQueryTime(text);
  return time.ok() ? time : Annotate(time.status(), Cat("invalid time value for '", name, "'"));
}

absl::StatusOr<TimeRange> ReadRange(const Parameters& parameters) {
  TimeRange range;
  MR_ASSIGN(range.min, InParameter("start", ReadTimeOr(parameters, "start", kMinTime)));
  MR_ASSIGN(range.max, InParameter("end", ReadTimeOr(parameters, "end", kMaxTime)));
  return range;
}

absl::StatusOr<int64_t> ParseDurationNs(std::string_view text) {
  constexpr int64_t kNsPerMs = 1'000'000;
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(
        Cat("cannot parse ", promql::GoQuote(text), " to a valid duration", why));
  };
  if (const std::optional<double> seconds = promql::GoParseFloat(text)) {
    if (std::abs(*seconds * 1e9) < 0x1p63) return static_cast<int64_t>(*seconds * 1e9);
    return refuse(". It overflows int64");
  }
  const absl::StatusOr<int64_t> ms = ParseDurationMs(text);
  if (!ms.ok() || *ms > INT64_MAX / kNsPerMs) return refuse("");
  return *ms * kNsPerMs;
}

std::optional<int64_t> ParseInteger(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return ParseInt<int64_t>(text);
}

absl::StatusOr<size_t> ReadLimit(const Parameters& parameters) {
  const std::string_view text = parameters.Get("limit");
  const std::optional<int64_t> limit = text.empty() ? 0 : ParseInteger(text);
  if (limit && *limit >= 0) return *limit == 0 ? SIZE_MAX : *limit;
  return BadParameter(
      "limit", limit ? "limit must be non-negative"
                     : Cat("strconv.Atoi: parsing ", promql::GoQuote(text), ": invalid syntax"));
}

absl::StatusOr<std::vector<Selector>> ReadSelectors(const Parameters& parameters) {
  std::vector<Selector> selectors;
  for (const std::string_view text : parameters.GetAll("match[]")) {
    MR_ASSIGN(selectors.emplace_back(), promql::ParseSelector(text));
  }
  return selectors;
}

absl::StatusOr<std::vector<Selector>> ReadNarrowSelectors(const Parameters& parameters) {
  MR_ASSIGN(std::vector<Selector> selectors, ReadSelectors(parameters));
  if (std::ranges::any_of(selectors, [](const Selector& one) { return Matches(one, {}); })) {
    return absl::InvalidArgumentError("match[] must contain at least one non-empty matcher");
  }
  return selectors;
}

std::string UnescapeName(std::string_view name) {
  if (!name.starts_with("U__")) return std::string(name);
  std::string plain;
  for (std::string_view rest = name.substr(3); !rest.empty();) {
    const bool has_escape = rest.find('_') != std::string_view::npos;
    plain += TakeUntil(rest, '_');
    if (!has_escape) break;
    if (rest.find('_') == std::string_view::npos) return std::string(name);
    const std::string_view digits = TakeUntil(rest, '_');
    uint32_t code = '_';
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, 16);
    const bool is_character = code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    if (end != digits.end() || digits.size() > 6 || !is_character) return std::string(name);
    AppendUtf8(code, plain);
  }
  return plain;
}

}  // namespace millrace::api
