#include "series_notation.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include <re2/re2.h>

#include "base/text.h"
#include "promql/engine/arithmetic.h"
#include "promql/engine/label_sets.h"
#include "promql/histogram/histogram_arithmetic.h"
#include "promql/parser/go_text.h"
#include "promql/parser/lexer.h"

namespace millrace {
namespace {

class NotationReader {
 public:
  explicit NotationReader(std::string_view line) : rest_(line.data(), line.size()) {}

  ScriptSeries Series() {
    ScriptSeries series = {.labels = LabelSet(), .gives_start_offsets = Accept("@st")};
    for (SkipSpace(); !rest_.empty(); SkipSpace()) AppendItem(series.values);
    return series;
  }

 private:
  [[noreturn]] void Fail(std::string_view wanted) const {
    throw std::invalid_argument(Cat("expected ", wanted, " at ", Quote(rest_.as_string())));
  }

  bool Accept(const char* text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(std::string_view(text).size());
    return true;
  }

  void SkipSpace() {
    while (Accept(" ") || Accept("\t")) {
    }
  }

  std::string Take(const RE2& pattern, std::string_view wanted) {
    std::string text;
    if (!RE2::Consume(&rest_, pattern, &text)) Fail(wanted);
    return text;
  }

  // A quoted string or a bare name.
  std::string Text() {
    static const RE2 text(R"(("(?:[^"\\]|\\.)*"|'[^']*'|[\w:]+))");
    SkipSpace();
    const std::string written = Take(text, "a name or a string");
    SkipSpace();
    return written[0] == '"' || written[0] == '\'' ? promql::QueryLexer(written).Next().value
                                                   : written;
  }

  Labels LabelSet() {
    std::map<std::string, std::string> pairs;
    if (!rest_.starts_with("{")) pairs[std::string(kMetricNameLabel)] = Text();
    if (!rest_.starts_with("{{") && Accept("{")) {
      for (SkipSpace(); !Accept("}"); SkipSpace()) {
        const std::string name = Text();
        if (Accept("=")) {
          pairs[name] = Text();
        } else {
          pairs[std::string(kMetricNameLabel)] = name;
        }
        Accept(",");
      }
    }
    std::vector<LabelView> labels;
    for (const auto& [name, value] : pairs) promql::SetLabel(labels, name, value);
    return Labels(labels);
  }

  // A duration counts as its seconds.
  double Number() {
    static const RE2 number(R"(((?:\d+(?:ms|[smhdwy]))+|[\d.]+(?:[eE][-+]?\d+)?|(?i:inf|nan)))");
    const double sign = !Accept("+") && Accept("-") ? -1 : 1;
    const std::string text = Take(number, "a number");
    if (const std::optional<double> value = promql::GoParseFloat(text)) return sign * *value;
    return sign * promql::ToSeconds(ParseDurationMs(text).value());
  }

  std::vector<double> Numbers() {
    if (!Accept("[")) Fail("[");
    std::vector<double> numbers;
    for (SkipSpace(); !Accept("]"); SkipSpace()) numbers.push_back(Number());
    return numbers;
  }

  ResetHint Hint() {
    if (Accept("unknown")) return ResetHint::kUnknown;
    if (Accept("reset")) return ResetHint::kReset;
    if (Accept("not_reset")) return ResetHint::kNoReset;
    if (Accept("gauge")) return ResetHint::kGauge;
    Fail("a reset hint");
  }

  static promql::SparseBuckets Consecutive(const std::vector<double>& counts, double first) {
    promql::SparseBuckets buckets;
    for (const double count : counts) buckets.push_back({static_cast<int32_t>(first++), count});
    return buckets;
  }

  ScriptValue HistogramValue() {
    static const RE2 key(R"((\w+):\s*)");
    ScriptValue value;
    promql::FloatHistogram& histogram = value.histogram.emplace();
    double schema = 0;
    double offsets[2] = {};
    std::vector<double> counts[2];
    const std::map<std::string, double*> numbers = {
        {"schema", &schema},         {"sum", &histogram.sum},
        {"count", &histogram.count}, {"z_bucket", &histogram.zero_count},
        {"offset", &offsets[0]},     {"z_bucket_w", &histogram.zero_threshold},
        {"n_offset", &offsets[1]}};
    const std::map<std::string, std::vector<double>*> lists = {
        {"buckets", &counts[0]},
        {"n_buckets", &counts[1]},
        {"custom_values", &histogram.custom_bounds}};
    for (SkipSpace(); !Accept("}}"); SkipSpace()) {
      const std::string name = Take(key, "a histogram's field");
      if (numbers.contains(name)) {
        *numbers.at(name) = Number();
      } else if (lists.contains(name)) {
        *lists.at(name) = Numbers();
      } else if (name == "counter_reset_hint") {
        histogram.reset_hint = Hint();
        value.names_hint = true;
      } else {
        Fail("a known field");
      }
    }
    histogram.schema = static_cast<int32_t>(schema);
    histogram.positive = Consecutive(counts[0], offsets[0]);
    histogram.negative = Consecutive(counts[1], offsets[1]);
    return value;
  }

  ScriptValue Value() {
    if (Accept("{{")) return HistogramValue();
    return {.number = Accept("stale") ? FromBits(kStaleMarker) : Number()};
  }

  void AppendItem(std::vector<ScriptValue>& values) {
    if (Accept("_")) {
      values.insert(values.end(), Accept("x") ? static_cast<size_t>(Number()) : 1,
                    {.is_gap = true});
      return;
    }
    ScriptValue value = Value();
    const bool subtracts = Accept("-");
    const std::optional<ScriptValue> change =
        subtracts || Accept("+") ? std::optional(Value()) : std::nullopt;
    if (change) value.names_hint = change->names_hint;
    values.push_back(value);
    for (size_t more = Accept("x") ? static_cast<size_t>(Number()) : 0; more > 0; --more) {
      if (change && value.histogram) {
        (subtracts ? promql::SubtractHistogram : promql::AddHistogram)(*value.histogram,
                                                                       change->histogram.value());
      } else if (change) {
        value.number += subtracts ? -change->number : change->number;
      }
      values.push_back(value);
    }
  }

  re2::StringPiece rest_;
};

}  // namespace

ScriptSeries ReadScriptSeries(std::string_view line) { return NotationReader(line).Series(); }

}  // namespace millrace
