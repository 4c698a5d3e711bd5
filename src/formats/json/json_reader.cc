#include "formats/json/json_reader.h"

#include <algorithm>

#include <re2/re2.h>

#include "base/text.h"
#include "formats/json/json_series.h"
#include "formats/json/json_splitter.h"

namespace millrace::formats {
namespace {

class JsonReader {
 public:
  JsonReader(const storage::ImportOptions& options, storage::Importer& importer)
      : options_(options), importer_(importer), parser_(options.time_unit) {}

  absl::Status Add(const JsonSplitter::Piece& piece) {
    line_ = piece.line;
    if (!piece.is_object) return SkipOrReject(piece.text);
    has_seen_object_ = true;
    if (const absl::Status parsed = parser_.Parse(piece.text, series_); !parsed.ok()) {
      if (absl::IsFailedPrecondition(parsed))
        return ErrorInLine(line_, std::string(parsed.message()));
      importer_.Refuse(line_, [&] { return std::string(parsed.message()); });
      return absl::OkStatus();
    }
    return series_.is_reply ? EndReply() : AddSeries();
  }

  absl::Status Finish() const {
    if (has_seen_object_ || !has_title_) return absl::OkStatus();
    return ErrorInLine(line_, "the text has no JSON object");
  }

 private:
  absl::Status SkipOrReject(std::string_view text) {
    if (text.find('\0') != text.npos) return ErrorInLine(line_, kNotText);
    const bool is_title = !has_seen_object_ && text.find_first_of("{}[]") == text.npos;
    has_title_ |= is_title;
    if (is_title || text.starts_with('#')) return absl::OkStatus();
    importer_.Refuse(line_,
                     [text] { return Cat(QuoteStart(text), " is not a whole JSON object"); });
    return absl::OkStatus();
  }

  absl::Status EndReply() {
    if (!series_.reply_error.empty()) return ErrorInLine(line_, series_.reply_error);
    if (!series_.reply_warnings.empty() && !std::exchange(has_warned_, true))
      importer_.Warn(Cat("line ", line_, ": the reply warns: ", series_.reply_warnings.front()));
    return absl::OkStatus();
  }

  absl::Status AddSeries() {
    std::vector<LabelView>& labels = series_.labels;
    if (std::ranges::find(labels, kMetricNameLabel, &LabelView::name) == labels.end()) {
      if (options_.metric.empty())
        return ErrorInLine(line_, "the series has no __name__; set metric to the metric's name");
      labels.push_back({kMetricNameLabel, options_.metric});
    }
    for (size_t i = 0; i < series_.histograms; ++i) {
      importer_.Refuse(line_, [] {
        return "a query's reply does not hold all of a native histogram; copy it with --from";
      });
    }
    for (size_t i = 0; i < series_.times.size();) {
      if (importer_.is_full()) MR_TRY(importer_.Flush());
      const uint32_t number = importer_.AddSeries(labels);
      do {
        importer_.AddFloat(line_, number, series_.times[i], series_.values[i]);
      } while (++i < series_.times.size() && !importer_.is_full());
    }
    return absl::OkStatus();
  }

  const storage::ImportOptions& options_;
  storage::Importer& importer_;
  JsonSeriesParser parser_;
  JsonSeries series_;
  uint64_t line_ = 0;
  bool has_seen_object_ = false;
  bool has_title_ = false;
  bool has_warned_ = false;
};

}  // namespace

absl::Status ReadJson(LineReader& in, const storage::ImportOptions& options,
                      storage::Importer& importer) {
  if (options.times_are_spreadsheet_days)
    return absl::InvalidArgumentError("time_unit=days applies only to CSV");
  JsonSplitter splitter(in, options.memory);
  JsonReader reader(options, importer);
  for (JsonSplitter::Piece piece; splitter.Next(piece);) MR_TRY(reader.Add(piece));
  MR_TRY(splitter.status());
  return reader.Finish();
}

bool LooksLikeJson(std::string_view text) {
  // Prometheus's {"a.b"} and {"a.b"="c"} have no colon.
  static const RE2 start(R"(^(?:[^\n{]*\n){0,8}\s*\[?\s*\{\s*"\w+"\s*:)", RE2::Latin1);
  return RE2::PartialMatch(text.substr(0, 4096), start);
}

}  // namespace millrace::formats
