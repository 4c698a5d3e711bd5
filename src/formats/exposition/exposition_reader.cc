// Imports Prometheus's text format and OpenMetrics, one line at a time:
//
//   # TYPE requests counter
//   requests_total{job="api"} 12 1775217600
//
// exposition_line.h parses each line. Comments become metadata. The text up to the value is the key
// of a SeriesCache, so a series' labels are parsed once per batch. A lenient import rejects an
// invalid line and goes on. A strict one also applies openmetrics_rules.h, and stops at the first
// error.

#include "formats/exposition/exposition_reader.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "formats/exposition/exposition_line.h"
#include "formats/exposition/openmetrics_rules.h"
#include "formats/influx/line_protocol_reader.h"
#include "formats/text/last_line.h"
#include "formats/text/series_cache.h"

namespace millrace::formats {
namespace {

// As Prometheus 3 spells a bucket's bound or a quantile: Go's shortest %g, and a ".0" if it has
// neither a point nor an exponent.
std::string FormatBound(double bound) {
  if (!std::isfinite(bound)) return std::isnan(bound) ? "NaN" : bound > 0 ? "+Inf" : "-Inf";
  if (bound == 0) return "0.0";
  const bool is_plain = std::abs(bound) >= 1e-4 && std::abs(bound) < 1e6;
  std::array<char, kMaxValueChars> text;
  const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string digits(text.begin(),
                           std::to_chars(text.begin(), text.end(), bound, format).ptr);
  return digits.find_first_of(".e") == digits.npos ? digits + ".0" : digits;
}

class ExpositionReader {
 public:
  ExpositionReader(LineReader& lines, ExpositionDialect dialect,
                   const storage::ImportOptions& options, storage::Importer& importer)
      : lines_(lines),
        dialect_(dialect),
        options_(options),
        importer_(importer),
        parser_(options.strict),
        series_cache_(importer),
        units_(options.time_unit) {}

  absl::Status ReadAll() {
    absl::Status status;
    for (std::string_view line; status.ok() && lines_.Next(line);) {
      status = series_cache_.FlushIfFull();
      if (status.ok()) status = options_.strict ? ReadStrictly(line) : ReadLeniently(line);
    }
    AddMetadata();
    MR_TRY(status);
    MR_TRY(lines_.status());
    if (dialect_ != ExpositionDialect::kOpenMetrics || is_at_eof_) return absl::OkStatus();
    return MissingEof();
  }

 private:
  absl::Status MissingEof() const {
    return ErrorInLine(std::max<uint64_t>(lines_.number(), 1),
                       "the text ends without # EOF, so it may have been cut short");
  }

  absl::Status ReadStrictly(std::string_view line) {
    const auto error = [this](std::string_view why) { return ErrorInLine(lines_.number(), why); };
    if (is_at_eof_) return error("nothing may follow # EOF");
    if (!IsValidUtf8(line)) return error("the text is not UTF-8");
    const bool is_comment = line.starts_with('#');
    if (!(is_comment ? parser_.ParseComment(line, comment_) : parser_.ParseSample(line, sample_)))
      return error(parser_.error());
    const absl::Status valid = is_comment ? rules_.Check(comment_) : rules_.Check(sample_);
    if (!valid.ok()) return error(std::string(valid.message()));
    if (!is_comment) return AddSample(AddSeries());
    AddComment();
    return absl::OkStatus();
  }

  absl::Status ReadLeniently(std::string_view line) {
    line = TrimBlanks(line);
    if (line.empty()) return absl::OkStatus();
    if (line.starts_with('#')) {
      if (line != "# EOF") MR_TRY(CheckLineEnd(/*time=*/std::nullopt));
      if (!parser_.ParseComment(line, comment_)) return RejectLine(line);
      AddComment();
      return absl::OkStatus();
    }
    // A line that is a known series and then values needs no more parsing of its labels.
    const size_t brace = line.rfind('}');
    const std::string_view start = line.substr(0, brace != line.npos ? brace + 1 : line.find(' '));
    std::optional<uint32_t> series = series_cache_.Find(start);
    if (!series || !parser_.ParseAfterSeries(start, line.substr(start.size()), sample_)) {
      if (!parser_.ParseSample(line, sample_)) return RejectLine(line);
      if (parser_.has_foreign_escape() && IsQuotedAsGo(line))
        parser_.ParseGoQuotedSample(line, sample_);
      series = AddSeries();
    }
    MR_TRY(CheckLineEnd(sample_.point.time_text));
    return AddSample(*series);
  }

  // OpenMetrics has # EOF instead.
  absl::Status CheckLineEnd(std::optional<std::string_view> time) {
    return dialect_ == ExpositionDialect::kOpenMetrics ? absl::OkStatus()
                                                       : last_line_.Check(lines_, time, importer_);
  }

  // promtool's dumps quote as Go does, where a backslash in C:\temp otherwise stands for itself.
  // They describe no family. One has the name among the labels, and the other has times with three
  // decimals. Older releases of VictoriaMetrics export "<" and a few more as \u003c and the like.
  bool IsQuotedAsGo(std::string_view line) const {
    const std::string_view time = sample_.point.time_text;
    if (has_described_ || time.empty()) return false;
    return (line.starts_with('{') && line.find("__name__=") != line.npos) ||
           line.find("\\u00") != line.npos || (time.size() > 4 && time[time.size() - 4] == '.');
  }

  uint32_t AddSeries() {
    const std::string_view name = LabelValue(sample_.labels, kMetricNameLabel);
    const bool is_histogram = described_.type == MetricType::kHistogram;
    if ((is_histogram || described_.type == MetricType::kSummary) &&
        name.starts_with(described_.family)) {
      const auto label =
          std::ranges::find(sample_.labels, is_histogram ? "le" : "quantile", &LabelView::name);
      const auto bound = label == sample_.labels.end() ? std::nullopt : ParseValue(label->value);
      if (bound) label->value = bound_ = FormatBound(FromBits(*bound));
    }
    return series_cache_.Add(sample_.series_text, sample_.labels);
  }

  absl::Status RejectLine(std::string_view line) {
    MR_TRY(CheckLineEnd(/*time=*/std::nullopt));
    importer_.Refuse(lines_.number(), [this, line]() -> std::string {
      if (line.find('\0') != line.npos) return std::string(kNotText);
      if (line.find("} {count:") != line.npos)
        return "a dump does not hold all of a native histogram; import the blocks themselves";
      if (LooksLikeLineProtocol(line))
        return "this is InfluxDB's line protocol; set format to influx";
      return parser_.error();
    });
    return absl::OkStatus();
  }

  absl::Status AddSample(uint32_t series) {
    is_at_eof_ = false;
    // An unterminated last line may have lost digits.
    if (dialect_ == ExpositionDialect::kOpenMetrics && lines_.is_unterminated())
      return MissingEof();
    std::optional<Timestamp> time = options_.default_time;
    if (!sample_.point.time_text.empty()) {
      const std::optional<storage::EpochUnit> unit = UnitOf(sample_.point);
      if (!unit) {
        return ErrorInLine(lines_.number(),
                           EpochUnitFinder::DescribeAmbiguity(sample_.point.time_text));
      }
      time = TimeOf(sample_.point, *unit);
    }
    if (!time) return absl::OkStatus();
    importer_.AddFloat(lines_.number(), series, *time, sample_.point.value);
    if (!sample_.has_exemplar) return absl::OkStatus();

    // Only OpenMetrics has exemplars, so their times are seconds.
    const ExpositionPoint& exemplar = sample_.exemplar;
    if (!exemplar.time_text.empty()) time = TimeOf(exemplar, storage::EpochUnit::kSeconds);
    if (time)
      importer_.AddExemplar(lines_.number(), series, *time, exemplar.value,
                            sample_.exemplar_labels);
    return absl::OkStatus();
  }

  std::optional<storage::EpochUnit> UnitOf(const ExpositionPoint& point) {
    if (options_.time_unit || dialect_ == ExpositionDialect::kEither)
      return units_.UnitOf(point.time);
    if (dialect_ == ExpositionDialect::kOpenMetrics) return storage::EpochUnit::kSeconds;
    // As milliseconds these are in early 1970, and as seconds in this century or the next two.
    const Timestamp ms = point.time.In(storage::EpochUnit::kMilliseconds).value_or(0);
    if (ms >= 1'000'000'000 && ms < 10'000'000'000) return std::nullopt;
    return storage::EpochUnit::kMilliseconds;
  }

  // Rejects the line if its time is out of range.
  std::optional<Timestamp> TimeOf(const ExpositionPoint& point, storage::EpochUnit unit) {
    const std::optional<Timestamp> time = point.time.In(unit);
    if (!time) {
      importer_.Refuse(lines_.number(), [&] {
        return Cat("the time ", QuoteStart(point.time_text), " is out of range");
      });
    }
    return time;
  }

  void AddComment() {
    using Kind = ExpositionComment::Kind;
    if (comment_.kind == Kind::kOther) return;
    is_at_eof_ = comment_.kind == Kind::kEof;
    has_described_ |= !is_at_eof_;
    if (comment_.family != described_.family) {
      AddMetadata();
      described_.family = comment_.family;
      described_line_ = lines_.number();
    }
    if (comment_.kind == Kind::kType) described_.type = comment_.type;
    if (comment_.kind == Kind::kHelp) described_.help = comment_.text;
    if (comment_.kind == Kind::kUnit) described_.unit = comment_.text;
  }

  void AddMetadata() {
    if (described_.type != MetricType::kUnknown || !described_.help.empty() ||
        !described_.unit.empty()) {
      importer_.AddMetadata(described_line_, described_);
    }
    described_ = {};
  }

  LineReader& lines_;
  const ExpositionDialect dialect_;
  const storage::ImportOptions& options_;
  storage::Importer& importer_;
  ExpositionParser parser_;
  OpenMetricsRules rules_;
  SeriesCache series_cache_;
  EpochUnitFinder units_;
  ExpositionSample sample_;
  ExpositionComment comment_;
  MetricMetadata described_;
  uint64_t described_line_ = 0;
  LastLineCheck last_line_;
  std::string bound_;  // What the last series' le or quantile borrows.
  bool has_described_ = false;
  bool is_at_eof_ = false;
};

}  // namespace

absl::Status ReadExposition(LineReader& lines, ExpositionDialect dialect,
                            const storage::ImportOptions& options, storage::Importer& importer) {
  if (options.times_are_spreadsheet_days)
    return absl::InvalidArgumentError("time_unit=days applies only to CSV");
  return ExpositionReader(lines, dialect, options, importer).ReadAll();
}

bool LooksLikeExposition(std::string_view text) {
  ExpositionParser parser(/*strict=*/false);
  ExpositionSample sample;
  ExpositionComment comment;
  for (int samples = 0; samples < 5 && !text.empty();) {
    const std::string_view line = TrimBlanks(TakeLine(text));
    if (line.starts_with('#')) {
      if (parser.ParseComment(line, comment) && comment.kind != ExpositionComment::Kind::kOther)
        return true;
    } else if (!line.empty()) {
      if (parser.ParseSample(line, sample)) return true;
      ++samples;
    }
  }
  return false;
}

}  // namespace millrace::formats
