#pragma once

// The grammar of one line of Prometheus's text format or of OpenMetrics.

#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.h"
#include "formats/text/number_text.h"
#include "model/labels.h"
#include "model/metadata.h"

namespace millrace::formats {

// Whether PromQL accepts the name without quotes. Only a metric name may have a colon.
bool IsClassicMetricName(std::string_view name);
bool IsClassicLabelName(std::string_view name);

struct ExpositionPoint {
  FloatBits value = 0;
  std::string_view time_text;  // Empty if there is no time.
  EpochNumber time;
};

struct ExpositionSample {
  std::string_view series_text;
  std::vector<LabelView> labels;  // With __name__, in the order of the line.
  ExpositionPoint point;
  bool has_exemplar = false;
  std::vector<LabelView> exemplar_labels;
  ExpositionPoint exemplar;
};

struct ExpositionComment {
  enum class Kind { kOther, kEof, kType, kHelp, kUnit };

  Kind kind = Kind::kOther;
  std::string_view family;
  std::string_view text;  // The help or the unit.
  MetricType type = MetricType::kUnknown;
};

// Strict mode accepts exactly OpenMetrics 1.0. Lenient mode accepts both formats, any run of blanks
// for a space, commas as Prometheus does, Prometheus 3's quoted names, and the same names bare, as
// promtool and VictoriaMetrics write them. Results borrow from
// the line and from the parser, until the next line is parsed.
class ExpositionParser {
 public:
  explicit ExpositionParser(bool strict) : strict_(strict) {}

  // Each returns false for an invalid line, and error() then says why.
  bool ParseComment(std::string_view line, ExpositionComment& out);
  bool ParseSample(std::string_view line, ExpositionSample& out);
  // Whether the last sample's labels had an escape that these formats lack, such as \t. It was kept
  // as it stood.
  bool has_foreign_escape() const { return has_foreign_escape_; }
  // Reads the escapes as Go writes them, in each text that has only such.
  bool ParseGoQuotedSample(std::string_view line, ExpositionSample& out);
  // For a line whose series is already known: parses the text after the labels.
  bool ParseAfterSeries(std::string_view series, std::string_view rest, ExpositionSample& out);

  std::string error() const;

 private:
  void Begin(std::string_view line);
  bool Expected(std::string_view what);
  bool Take(char c);
  void SkipBlanksIfLenient();
  bool TakeSpace();
  std::string_view TakeWord();
  std::string_view TakeName(bool is_metric);
  bool TakeQuoted(std::string_view& out);
  std::string_view Unescape(std::string_view text);
  bool TakeLabel(std::vector<LabelView>& out);
  bool TakeLabels(std::vector<LabelView>& out);
  bool TakePoint(ExpositionPoint& out, bool needs_space = true);
  bool TakeValues(ExpositionSample& out, bool follows_brace);
  bool TakeDescription(ExpositionComment& out);

  const bool strict_;
  bool is_go_quoted_ = false;
  bool has_foreign_escape_ = false;
  std::string_view rest_;
  std::string_view expected_;
  ByteBuffer unescaped_;  // Has room for the whole line, so views of it stay valid.
};

}  // namespace millrace::formats
