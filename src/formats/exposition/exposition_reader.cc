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

#include "base/text.h"
#include "formats/exposition/exposition_line.h"
#include "formats/exposition/openmetrics_rules.h"
#include "formats/text/series_cache.h"

namespace millrace::formats {
namespace {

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
    if (!is_comment) return AddSample(series_cache_.Add(sample_.series_text, sample_.labels));
    AddComment();
    return absl::OkStatus();
  }

  absl::Status ReadLeniently(std::string_view line) {
    line = TrimBlanks(line);
    if (line.empty()) return absl::OkStatus();
    // Prometheus's format ends every line with a line feed. A single line without one was probably
    // typed by hand, not truncated.
    if (lines_.is_unterminated() && lines_.number() > 1 && line != "# EOF" &&
        dialect_ != ExpositionDialect::kOpenMetrics) {
      return ErrorInLine(lines_.number(), "it has no line end, so it may have been cut short");
    }
    if (line.starts_with('#')) {
      if (!parser_.ParseComment(line, comment_)) return RejectLine(line);
      AddComment();
      return absl::OkStatus();
    }
    // A line that is a known series and then values needs no more parsing of its labels.
    const size_t brace = line.rfind('}');
    const std::string_view start = line.substr(0, brace != line.npos ? brace + 1 : line.find(' '));
    const std::optional<uint32_t> known = series_cache_.Find(start);
    if (known && parser_.ParseAfterSeries(line.substr(start.size()), sample_))
      return AddSample(*known);
    if (!parser_.ParseSample(line, sample_)) return RejectLine(line);
    return AddSample(series_cache_.Add(sample_.series_text, sample_.labels));
  }

  absl::Status RejectLine(std::string_view line) {
    importer_.Refuse(lines_.number(), [this, line] {
      return line.find('\0') != line.npos ? std::string(kNotText) : parser_.error();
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
