#include "formats/json/json_series.h"

#include <simdjson.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "formats/json/json_splitter.h"
#include "formats/text/number_text.h"

namespace millrace::formats {

// A text may have both forms, each with its own unit.
struct JsonTimeUnits {
  std::optional<storage::EpochUnit> given;
  EpochUnitFinder of_exports{given};
  EpochUnitFinder of_points{given};
};

namespace {

namespace ondemand = simdjson::ondemand;

static_assert(JsonSplitter::kPaddingBytes >= simdjson::SIMDJSON_PADDING);

// Numbers are read from their text: VictoriaMetrics writes 1e300 as an integer of 301 digits, and
// its older releases write NaN and +Inf bare.
std::string_view ScalarText(ondemand::value value) {
  std::string_view text = value.raw_json_token();
  while (!text.empty() && static_cast<uint8_t>(text.back()) <= ' ') text.remove_suffix(1);
  return text.size() >= 2 && text.front() == '"' ? text.substr(1, text.size() - 2) : text;
}

// Its methods throw simdjson's errors.
class JsonObjectReader {
 public:
  JsonObjectReader(JsonTimeUnits& units, JsonSeries& out) : units_(units), out_(out) {}

  absl::Status Read(ondemand::object object) {
    MR_TRY(ReadFields(object, /*is_nested=*/false));
    if (out_.is_reply && !has_metric_) return absl::OkStatus();
    out_.is_reply = false;
    if (!has_metric_ || !has_samples_) {
      return absl::InvalidArgumentError(
          "the object is neither a series with \"metric\" and \"values\" nor a query's reply");
    }
    if (out_.times.size() == out_.values.size()) return absl::OkStatus();
    return absl::InvalidArgumentError(Cat("the series has ", out_.values.size(), " values but ",
                                          out_.times.size(), " timestamps"));
  }

 private:
  absl::Status ReadFields(ondemand::object object, bool is_nested) {
    for (ondemand::field field : object) {
      const std::string_view key = field.unescaped_key();
      if (EqualsIgnoreCase(key, "data") && !is_nested) {
        if (field.value().type() != ondemand::json_type::object) continue;
        MR_TRY(ReadFields(field.value().get_object(), /*is_nested=*/true));
      } else {
        MR_TRY(ReadSeriesField(key, field.value()));
        ReadReplyField(key, field.value());
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReadSeriesField(std::string_view key, ondemand::value& value) {
    if (EqualsIgnoreCase(key, "metric")) {
      has_metric_ = true;
      for (ondemand::field label : value.get_object()) {
        const std::string_view name = label.unescaped_key();
        if (label.value().type() != ondemand::json_type::string) {
          return absl::InvalidArgumentError(
              Cat("the value of the label ", QuoteStart(name), " is not in quotes"));
        }
        out_.labels.push_back({name, label.value().get_string()});
      }
    } else if (EqualsIgnoreCase(key, "timestamps")) {
      for (ondemand::value time : value.get_array())
        MR_TRY(AddTime(ScalarText(time), units_.of_exports, storage::EpochUnit::kMilliseconds));
    } else if (EqualsIgnoreCase(key, "values")) {
      has_samples_ = true;
      for (ondemand::value item : value.get_array()) {
        const std::string_view text = ScalarText(item);
        MR_TRY(text == "[" ? AddPoint(item) : AddValue(text, /*is_export=*/true));
      }
    } else if (EqualsIgnoreCase(key, "value")) {
      has_samples_ = true;
      return AddPoint(value);
    } else if (key == "histograms" || key == "histogram") {
      has_samples_ = true;
      out_.histograms += key == "histogram" ? 1 : value.count_elements().value();
    }
    return absl::OkStatus();
  }

  void ReadReplyField(std::string_view key, ondemand::value& value) {
    if (key == "result") {
      out_.is_reply = true;
      if (value.count_elements().value() > 0)
        out_.reply_error = "the reply holds a scalar or a string, which is no series";
    } else if (key == "error") {
      out_.is_reply = true;
      out_.reply_error = Cat("the reply is an error: ", QuoteStart(value.get_string()));
    } else if (key == "isPartial" && ScalarText(value) == "true") {
      out_.reply_error = "the reply is marked as partial; ask the query again";
    } else if (key == "warnings" && ScalarText(value) == "[") {
      for (ondemand::value warning : value.get_array())
        out_.reply_warnings.push_back(QuoteStart(warning.get_string()));
    }
  }

  absl::Status AddPoint(ondemand::value& point) {
    size_t count = 0;
    for (ondemand::value part : point.get_array()) {
      const std::string_view text = ScalarText(part);
      MR_TRY(count++ == 0 ? AddTime(text, units_.of_points, storage::EpochUnit::kSeconds)
                          : AddValue(text, /*is_export=*/false));
    }
    return count == 2 ? absl::OkStatus()
                      : absl::InvalidArgumentError("a point is not a time and a value");
  }

  absl::Status AddTime(std::string_view text, EpochUnitFinder& finder, storage::EpochUnit usual) {
    const std::optional<EpochNumber> number = EpochNumber::Parse(text);
    const std::optional<storage::EpochUnit> unit =
        number && number->PlausibleUnit() ? finder.UnitOf(*number) : units_.given.value_or(usual);
    if (!unit) return absl::FailedPreconditionError(EpochUnitFinder::DescribeAmbiguity(text));
    const std::optional<Timestamp> time = number ? number->In(*unit) : std::nullopt;
    if (!time)
      return absl::InvalidArgumentError(
          Cat("the time ", QuoteStart(text), " is not an epoch number"));
    out_.times.push_back(*time);
    return absl::OkStatus();
  }

  // The only NaN that VictoriaMetrics stores is the stale marker.
  absl::Status AddValue(std::string_view text, bool is_export) {
    const bool is_stale = is_export && (text == "null" || text == "NaN");
    const std::optional<FloatBits> value = is_stale ? kStaleMarker : ParseValue(text);
    if (!value)
      return absl::InvalidArgumentError(Cat("the value ", QuoteStart(text), " is not a number"));
    out_.values.push_back(*value);
    return absl::OkStatus();
  }

  JsonTimeUnits& units_;
  JsonSeries& out_;
  bool has_metric_ = false;
  bool has_samples_ = false;
};

}  // namespace

struct JsonSeriesParser::State {
  explicit State(std::optional<storage::EpochUnit> unit) : units{.given = unit} {}

  ondemand::parser parser;
  JsonTimeUnits units;
};

JsonSeriesParser::JsonSeriesParser(std::optional<storage::EpochUnit> unit)
    : state_(std::make_unique<State>(unit)) {}
JsonSeriesParser::~JsonSeriesParser() = default;

absl::Status JsonSeriesParser::Parse(std::string_view object, JsonSeries& out) {
  out.labels.clear();
  out.times.clear();
  out.values.clear();
  out.histograms = 0;
  out.is_reply = false;
  out.reply_error.clear();
  out.reply_warnings.clear();
  try {
    ondemand::document document =
        state_->parser.iterate(object, object.size() + JsonSplitter::kPaddingBytes);
    return JsonObjectReader(state_->units, out).Read(document.get_object());
  } catch (const simdjson::simdjson_error& error) {
    return absl::InvalidArgumentError(Cat("the JSON is not that of a series: ", error.what()));
  }
}

}  // namespace millrace::formats
