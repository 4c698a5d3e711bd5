#include "storage/transfer/series_name.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <vector>

#include "base/text.h"

namespace millrace::storage {
namespace {

// Takes what follows a backslash.
bool TakeGoEscape(std::string_view& text, std::string& out) {
  constexpr std::string_view kLetters = "abfnrtv\\\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\\"";
  if (text.empty()) return false;
  const char letter = text.front();
  text.remove_prefix(1);
  if (const size_t at = kLetters.find(letter); at != kLetters.npos) {
    out += kMeanings[at];
    return true;
  }
  const size_t digits = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  uint32_t code = 0;
  if (digits == 0 || text.size() < digits ||
      std::from_chars(text.data(), text.data() + digits, code, 16).ptr != text.data() + digits ||
      code > 0x10ffff) {
    return false;
  }
  text.remove_prefix(digits);
  letter == 'x' ? out.push_back(static_cast<char>(code)) : AppendUtf8(code, out);
  return true;
}

std::string_view WithoutSpaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

// A text in quotes, or else what comes before the next sign.
std::optional<std::string> TakeSeriesWord(std::string_view& text) {
  text = WithoutSpaces(text);
  const bool is_quoted = text.starts_with('"');
  size_t end = is_quoted ? 1 : std::min(text.find_first_of("=,\""), text.size());
  while (is_quoted && end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  if (is_quoted && end >= text.size()) return std::nullopt;
  const std::string_view word = is_quoted ? text.substr(1, end - 1) : text.substr(0, end);
  text = WithoutSpaces(text.substr(end + static_cast<size_t>(is_quoted)));
  if (!is_quoted) return std::string(WithoutSpaces(word));
  // Some releases of Grafana escape nothing.
  return UnescapeAsGo(word).value_or(std::string(word));
}

}  // namespace

std::optional<std::string> UnescapeAsGo(std::string_view text) {
  std::string plain;
  while (true) {
    const size_t backslash = text.find('\\');
    plain += text.substr(0, backslash);
    if (backslash == text.npos) return plain;
    text.remove_prefix(backslash + 1);
    if (!TakeGoEscape(text, plain)) return std::nullopt;
  }
}

std::optional<Labels> ParseSeriesName(std::string_view text) {
  text = WithoutSpaces(text);
  const size_t brace = text.find('{');
  if (brace == text.npos || !text.ends_with('}')) return std::nullopt;
  const std::string_view metric = WithoutSpaces(text.substr(0, brace));
  if (metric.find('(') != metric.npos) return std::nullopt;
  text = WithoutSpaces(text.substr(brace + 1, text.size() - brace - 2));
  std::deque<std::string> words;
  std::vector<LabelView> labels;
  while (!text.empty()) {
    const bool is_quoted = text.starts_with('"');
    std::optional<std::string> name = TakeSeriesWord(text);
    std::optional<std::string> value;
    if (text.starts_with('=')) {
      text.remove_prefix(1);
      value = TakeSeriesWord(text);
    } else if (is_quoted) {
      value = std::exchange(name, kMetricNameLabel);
    }
    if (!name || !value || name->empty() || !(text.empty() || text.starts_with(',')))
      return std::nullopt;
    labels.push_back({words.emplace_back(*std::move(name)), words.emplace_back(*std::move(value))});
    text = WithoutSpaces(text.substr(text.empty() ? 0 : 1));
  }
  if (!metric.empty() && LabelValue(labels, kMetricNameLabel).empty())
    labels.push_back({kMetricNameLabel, metric});
  return Labels(labels);
}

std::string InfluxMetricName(std::string_view measurement, std::string_view field) {
  return Cat(measurement, measurement.empty() || field.empty() ? "" : "_", field);
}

}  // namespace millrace::storage
