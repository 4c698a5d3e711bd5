#include "formats/influx/line_protocol.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/text/line_reader.h"
#include "formats/text/number_text.h"

namespace millrace::formats {
namespace {

std::optional<FloatBits> ParseFieldValue(std::string_view text) {
  if (const std::optional<FloatBits> value = ParseValue(text)) return value;
  if (EqualsIgnoreCase(text, "t") || EqualsIgnoreCase(text, "true")) return ToBits(1.0);
  if (EqualsIgnoreCase(text, "f") || EqualsIgnoreCase(text, "false")) return ToBits(0.0);
  const bool is_integer = text.ends_with('i') || text.ends_with('u');
  return is_integer ? ParseValue(text.substr(0, text.size() - 1)) : std::nullopt;
}

}  // namespace

bool LineProtocolParser::Parse(std::string_view line, InfluxPoint& out) {
  rest_ = line;
  unescaped_.clear();
  unescaped_.reserve(line.size());
  out.tags.clear();
  out.fields.clear();
  out.measurement = TakeName(/*stops_at_equals=*/false);
  while (Take(',')) {
    const std::string_view name = TakeName(/*stops_at_equals=*/true);
    if (name.empty() || !Take('=')) return Expected("a tag such as host=a");
    out.tags.push_back({name, TakeName(/*stops_at_equals=*/false)});
  }
  out.series_text = line.substr(0, line.size() - rest_.size());
  if (!TakeBlanks()) return Expected("a space and a field");
  do {
    if (!TakeField(out.fields.emplace_back())) return false;
  } while (Take(','));
  if (!TakeBlanks() && !rest_.empty()) return Expected("a comma or a space");
  out.time_text = rest_;
  return rest_.empty() || EpochNumber::Parse(rest_) || Expected("a time");
}

bool LineProtocolParser::TakeField(InfluxPoint::Field& out) {
  out.name = TakeName(/*stops_at_equals=*/true);
  if (out.name.empty() || !Take('=')) return Expected("a field such as user=1.5");
  if (rest_.starts_with('"')) {
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != '"') end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) return Expected(kClosingQuote);
    rest_.remove_prefix(end + 1);
    return true;
  }
  const auto ends_value = [](char c) { return c == ',' || c == ' ' || c == '\t'; };
  const size_t size = std::ranges::find_if(rest_, ends_value) - rest_.begin();
  out.value = ParseFieldValue(rest_.substr(0, size));
  if (!out.value) return Expected("a number, a boolean or a text in quotes");
  rest_.remove_prefix(size);
  return true;
}

// A backslash before any other character stands for itself.
std::string_view LineProtocolParser::TakeName(bool stops_at_equals) {
  char* const start = unescaped_.end();
  char* out = start;
  size_t i = 0;
  for (; i < rest_.size(); ++i) {
    const char c = rest_[i];
    if (c == ',' || c == ' ' || (c == '=' && stops_at_equals)) break;
    const bool is_escape = c == '\\' && i + 1 < rest_.size() &&
                           std::string_view(", =\\").find(rest_[i + 1]) != std::string_view::npos;
    *out++ = is_escape ? rest_[++i] : c;
  }
  rest_.remove_prefix(i);
  unescaped_.SetEnd(out);
  return {start, out};
}

bool LineProtocolParser::Take(char c) {
  const bool is_next = rest_.starts_with(c);
  if (is_next) rest_.remove_prefix(1);
  return is_next;
}

bool LineProtocolParser::TakeBlanks() {
  const size_t count = std::min(rest_.find_first_not_of(" \t"), rest_.size());
  rest_.remove_prefix(count);
  return count > 0;
}

bool LineProtocolParser::Expected(std::string_view what) {
  expected_ = what;
  return false;
}

std::string LineProtocolParser::error() const {
  return Cat("expected ", expected_, " in the line protocol, but ",
             rest_.empty() ? "the line ends" : Cat("it goes on with ", QuoteStart(rest_)));
}

}  // namespace millrace::formats
