#include "formats/exposition/exposition_line.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "formats/text/line_reader.h"
#include "storage/transfer/series_name.h"

namespace millrace::formats {
namespace {

// In the order of MetricType.
constexpr std::array<std::string_view, 8> kExpositionTypes = {
    "unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"};

bool IsSpaceOrTab(char c) { return c == ' ' || c == '\t'; }

size_t ClassicNameLength(std::string_view text, bool is_metric) {
  if (text.empty() || absl::ascii_isdigit(text.front())) return 0;
  const auto is_in_name = [is_metric](char c) {
    return absl::ascii_isalnum(c) || c == '_' || (is_metric && c == ':');
  };
  return std::ranges::find_if_not(text, is_in_name) - text.begin();
}

// Also takes the other signs that names from OpenTelemetry, Graphite and InfluxDB have.
size_t BareNameLength(std::string_view text) {
  const auto is_letter = [](char c) {
    return absl::ascii_isalpha(c) || c == '_' || (c & 0x80) != 0;
  };
  if (text.empty() || !(is_letter(text.front()) || text.front() == ':')) return 0;
  const auto is_in_name = [&](char c) {
    return is_letter(c) || absl::ascii_isdigit(c) || std::string_view(":.-/%").find(c) != text.npos;
  };
  return std::ranges::find_if_not(text, is_in_name) - text.begin();
}

}  // namespace

bool IsClassicMetricName(std::string_view name) {
  return !name.empty() && ClassicNameLength(name, true) == name.size();
}

bool IsClassicLabelName(std::string_view name) {
  return !name.empty() && ClassicNameLength(name, false) == name.size();
}

bool ExpositionParser::ParseComment(std::string_view line, ExpositionComment& out) {
  using Kind = ExpositionComment::Kind;
  Begin(line.substr(1));
  out = {};
  const std::string_view before = rest_;
  const std::string_view keyword = TakeSpace() ? TakeWord() : "";
  if (keyword == "EOF" && rest_.empty()) out.kind = Kind::kEof;
  if (keyword == "TYPE") out.kind = Kind::kType;
  if (keyword == "HELP") out.kind = Kind::kHelp;
  if (keyword == "UNIT") out.kind = Kind::kUnit;
  if (out.kind == Kind::kEof) return true;
  if (out.kind != Kind::kOther) return TakeDescription(out);
  rest_ = before;
  return !strict_ || Expected("TYPE, HELP, UNIT or EOF");
}

bool ExpositionParser::TakeDescription(ExpositionComment& out) {
  if (!TakeSpace()) return Expected("a space and a metric name");
  if (!strict_ && rest_.starts_with('"')) {
    if (!TakeQuoted(out.family)) return false;
  } else {
    out.family = TakeName(true);
  }
  if (out.family.empty()) return Expected("a metric name");
  if (!TakeSpace() && (strict_ || !rest_.empty())) return Expected("a space");
  if (out.kind != ExpositionComment::Kind::kType) {
    out.text = Unescape(rest_);
    return true;
  }
  const auto* type = std::ranges::find(kExpositionTypes, rest_);
  if (type == kExpositionTypes.end()) return (!strict_ && rest_ == "untyped") || Expected("a type");
  out.type = static_cast<MetricType>(type - kExpositionTypes.begin());
  return true;
}

bool ExpositionParser::ParseSample(std::string_view line, ExpositionSample& out) {
  Begin(line);
  out.labels.clear();
  const std::string_view name = TakeName(true);
  if (!name.empty()) {
    out.labels.push_back({kMetricNameLabel, name});
  } else if (strict_ || !rest_.starts_with('{')) {
    return Expected("a metric name");
  }
  const std::string_view after_name = rest_;
  SkipBlanksIfLenient();
  if (!rest_.starts_with('{')) {
    rest_ = after_name;
  } else if (!TakeLabels(out.labels)) {
    return false;
  }
  out.series_text = line.substr(0, line.size() - rest_.size());
  return TakeValues(out, out.series_text.ends_with('}'));
}

bool ExpositionParser::ParseGoQuotedSample(std::string_view line, ExpositionSample& out) {
  is_go_quoted_ = true;
  const bool is_valid = ParseSample(line, out);
  is_go_quoted_ = false;
  return is_valid;
}

bool ExpositionParser::ParseAfterSeries(std::string_view series, std::string_view rest,
                                        ExpositionSample& out) {
  Begin(rest);
  return TakeValues(out, series.ends_with('}'));
}

bool ExpositionParser::TakeValues(ExpositionSample& out, bool follows_brace) {
  if (!TakePoint(out.point, /*needs_space=*/strict_ || !follows_brace)) return false;
  out.has_exemplar = !rest_.empty();
  if (!out.has_exemplar) return true;
  if (!TakeSpace() || !Take('#') || !TakeSpace() || !rest_.starts_with('{'))
    return Expected("the end of the line, or an exemplar such as # {trace_id=\"a\"} 1");
  out.exemplar_labels.clear();
  if (!TakeLabels(out.exemplar_labels) || !TakePoint(out.exemplar)) return false;
  return rest_.empty() || Expected("the end of the line");
}

// Stops before the space that an exemplar follows.
bool ExpositionParser::TakePoint(ExpositionPoint& out, bool needs_space) {
  if (!TakeSpace() && needs_space) return Expected("a space and a value");
  std::string_view before = rest_;
  const std::optional<FloatBits> value = ParseValue(TakeWord());
  if (!value) {
    rest_ = before;
    return Expected("a value");
  }
  out.value = *value;
  out.time_text = {};
  before = rest_;
  if (!TakeSpace() || rest_.starts_with('#')) {
    rest_ = before;
    return true;
  }
  before = rest_;
  out.time_text = TakeWord();
  const std::optional<EpochNumber> time = EpochNumber::Parse(out.time_text);
  if (!time) {
    rest_ = before;
    return Expected("a time");
  }
  out.time = *time;
  return true;
}

bool ExpositionParser::TakeLabels(std::vector<LabelView>& out) {
  Take('{');
  for (bool is_first = true;; is_first = false) {
    SkipBlanksIfLenient();
    if ((is_first || !strict_) && Take('}')) return true;
    if (!TakeLabel(out)) return false;
    SkipBlanksIfLenient();
    if (Take('}')) return true;
    const bool starts_label = rest_.starts_with('"') || BareNameLength(rest_) > 0;
    if (!Take(',') && (strict_ || !starts_label)) return Expected("a comma or a closing brace");
  }
}

bool ExpositionParser::TakeLabel(std::vector<LabelView>& out) {
  LabelView label;
  const bool is_quoted = !strict_ && rest_.starts_with('"');
  if (is_quoted) {
    if (!TakeQuoted(label.name)) return false;
  } else {
    label.name = TakeName(false);
    if (label.name.empty()) return Expected("a label name");
  }
  SkipBlanksIfLenient();
  if (Take('=')) {
    SkipBlanksIfLenient();
    if (!TakeQuoted(label.value)) return false;
  } else if (is_quoted) {
    label = {kMetricNameLabel, label.name};
  } else {
    return Expected("an equals sign");
  }
  out.push_back(label);
  return true;
}

bool ExpositionParser::TakeQuoted(std::string_view& out) {
  if (!rest_.starts_with('"')) return Expected("a text in straight double quotes");
  bool has_escape = false;
  for (size_t i = 1; i < rest_.size(); ++i) {
    if (rest_[i] == '\\') {
      has_escape = true;
      ++i;
    } else if (rest_[i] == '"') {
      out = has_escape ? Unescape(rest_.substr(1, i - 1)) : rest_.substr(1, i - 1);
      rest_.remove_prefix(i + 1);
      return true;
    }
  }
  return Expected("a text with a closing quote");
}

// A backslash before any other character stands for itself.
std::string_view ExpositionParser::Unescape(std::string_view text) {
  const size_t start = unescaped_.size();
  if (const auto plain = is_go_quoted_ ? storage::UnescapeAsGo(text) : std::nullopt) {
    unescaped_.append(std::string_view(*plain));
    return unescaped_.view().substr(start);
  }
  for (size_t i = 0; i < text.size(); ++i) {
    const char next = i + 1 < text.size() ? text[i + 1] : '\0';
    if (text[i] == '\\' && (next == 'n' || next == '\\' || next == '"')) {
      unescaped_.push_back(next == 'n' ? '\n' : next);
      ++i;
    } else {
      has_foreign_escape_ |= text[i] == '\\';
      unescaped_.push_back(text[i]);
    }
  }
  return unescaped_.view().substr(start);
}

std::string ExpositionParser::error() const {
  return Cat("expected ", expected_, " but found ",
             rest_.empty() ? "the end of the line" : QuoteStart(rest_));
}

void ExpositionParser::Begin(std::string_view line) {
  rest_ = line;
  has_foreign_escape_ = false;
  unescaped_.clear();
  unescaped_.reserve(line.size());
}

bool ExpositionParser::Expected(std::string_view what) {
  expected_ = what;
  return false;
}

bool ExpositionParser::Take(char c) {
  if (!rest_.starts_with(c)) return false;
  rest_.remove_prefix(1);
  return true;
}

void ExpositionParser::SkipBlanksIfLenient() {
  while (!strict_ && !rest_.empty() && IsSpaceOrTab(rest_.front())) rest_.remove_prefix(1);
}

bool ExpositionParser::TakeSpace() {
  if (strict_) return Take(' ');
  const size_t before = rest_.size();
  SkipBlanksIfLenient();
  return rest_.size() < before;
}

std::string_view ExpositionParser::TakeWord() {
  size_t size = 0;
  while (size < rest_.size() && !IsSpaceOrTab(rest_[size])) ++size;
  const std::string_view word = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return word;
}

std::string_view ExpositionParser::TakeName(bool is_metric) {
  const std::string_view name =
      rest_.substr(0, strict_ ? ClassicNameLength(rest_, is_metric) : BareNameLength(rest_));
  rest_.remove_prefix(name.size());
  return name;
}

}  // namespace millrace::formats
