#include "formats/influx/line_protocol_reader.h"

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/influx/line_protocol.h"
#include "formats/text/last_line.h"
#include "formats/text/number_text.h"
#include "formats/text/series_cache.h"
#include "storage/transfer/series_name.h"

namespace millrace::formats {
namespace {

// influx_inspect's export starts with statements.
bool HoldsNoPoint(std::string_view line) {
  return line.empty() || line.starts_with('#') || line.starts_with("CREATE DATABASE ");
}

class LineProtocolReader {
 public:
  LineProtocolReader(LineReader& lines, const storage::ImportOptions& options,
                     storage::Importer& importer)
      : lines_(lines),
        options_(options),
        importer_(importer),
        series_cache_(importer),
        units_(options.time_unit) {}

  absl::Status ReadAll() {
    for (std::string_view line; lines_.Next(line);) {
      if (open_.empty()) line_ = lines_.number();
      MR_TRY(open_.empty() ? ReadLine(line, /*may_go_on=*/true) : ContinueText(line));
    }
    MR_TRY(ReadOpenLinesApart());
    return lines_.status();
  }

 private:
  absl::Status ReadLine(std::string_view line, bool may_go_on) {
    line = TrimBlanks(line);
    if (HoldsNoPoint(line)) return absl::OkStatus();
    const bool is_valid = parser_.Parse(line, point_);
    if (!is_valid && may_go_on && parser_.ends_in_text()) {
      open_ = line;
      return absl::OkStatus();
    }
    if (line_ == lines_.number()) {
      MR_TRY(last_line_.Check(lines_, is_valid ? std::optional(point_.time_text) : std::nullopt,
                              importer_));
    }
    if (is_valid) return AddPoint();
    importer_.Refuse(line_, [&] {
      return line.find('\0') != line.npos ? std::string(kNotText) : parser_.error();
    });
    return absl::OkStatus();
  }

  // A field of text may hold line ends.
  absl::Status ContinueText(std::string_view line) {
    constexpr size_t kMaxTextBytes = 64 << 10;  // InfluxDB's own limit.
    constexpr uint64_t kMaxTextLines = 200;
    open_.append("\n").append(line);
    if (line.find('"') != line.npos) {
      if (parser_.Parse(TrimBlanks(open_), point_)) {
        MR_TRY(last_line_.Check(lines_, point_.time_text, importer_));
        MR_TRY(AddPoint());
        open_.clear();
        return absl::OkStatus();
      }
      if (!parser_.ends_in_text()) return ReadOpenLinesApart();
    }
    const bool has_room = open_.size() < kMaxTextBytes && lines_.number() - line_ < kMaxTextLines;
    return has_room ? absl::OkStatus() : ReadOpenLinesApart();
  }

  // The quote was a mistake, which must not cost the lines after it.
  absl::Status ReadOpenLinesApart() {
    for (std::string_view rest = open_; !rest.empty(); ++line_)
      MR_TRY(ReadLine(TakeUntil(rest, '\n'), /*may_go_on=*/false));
    open_.clear();
    return absl::OkStatus();
  }

  absl::Status AddPoint() {
    std::optional<Timestamp> time = options_.default_time;
    if (const std::optional<EpochNumber> number = EpochNumber::Parse(point_.time_text)) {
      const std::optional<storage::EpochUnit> unit = units_.UnitOf(*number);
      if (!unit) return ErrorInLine(line_, EpochUnitFinder::DescribeAmbiguity(point_.time_text));
      time = number->In(*unit);
    }
    if (!time) {
      importer_.Refuse(line_, [this] {
        return Cat("the time ", QuoteStart(point_.time_text), " is out of range");
      });
      return absl::OkStatus();
    }
    for (const InfluxPoint::Field& field : point_.fields) {
      MR_TRY(series_cache_.FlushIfFull());
      if (field.value) {
        importer_.AddFloat(line_, SeriesOf(field.name), *time, *field.value);
      } else {
        importer_.Skip();
        if (!std::exchange(has_skipped_text_, true))
          importer_.Warn(Cat("fields of text were left out, such as ", QuoteStart(field.name)));
      }
    }
    return absl::OkStatus();
  }

  uint32_t SeriesOf(std::string_view field) {
    key_.assign(point_.series_text).append("\n").append(field);
    if (const std::optional<uint32_t> known = series_cache_.Find(key_)) return *known;
    const std::string name = storage::InfluxMetricName(point_.measurement, field);
    labels_.assign(1, {kMetricNameLabel, name});
    labels_.insert(labels_.end(), point_.tags.begin(), point_.tags.end());
    return series_cache_.Add(key_, labels_);
  }

  LineReader& lines_;
  const storage::ImportOptions& options_;
  storage::Importer& importer_;
  SeriesCache series_cache_;
  EpochUnitFinder units_;
  LastLineCheck last_line_;
  LineProtocolParser parser_;
  InfluxPoint point_;
  uint64_t line_ = 0;  // Where the point starts.
  std::string open_;   // The lines of a point whose text has not ended yet.
  std::string key_;
  std::vector<LabelView> labels_;
  bool has_skipped_text_ = false;
};

}  // namespace

absl::Status ReadLineProtocol(LineReader& lines, const storage::ImportOptions& options,
                              storage::Importer& importer) {
  if (options.times_are_spreadsheet_days)
    return absl::InvalidArgumentError("time_unit=days applies only to CSV");
  return LineProtocolReader(lines, options, importer).ReadAll();
}

bool LooksLikeLineProtocol(std::string_view text) {
  LineProtocolParser parser;
  InfluxPoint point;
  for (int tried = 0; tried < 5 && !text.empty();) {
    const std::string_view line = TrimBlanks(TakeLine(text));
    if (HoldsNoPoint(line)) continue;
    // Prometheus's a{b="c d=1 2"} must not pass.
    if (parser.Parse(line, point) && point.measurement.find('{') == line.npos) return true;
    ++tried;
  }
  return false;
}

}  // namespace millrace::formats
