#include "otlp/json.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <simdjson.h>

#include "base/text_scan.h"
#include "model/value.h"
#include "otlp/wire.h"
#include "promql/parser/go_text.h"

namespace millrace::otlp {
namespace {

using JsonValue = simdjson::dom::element;

enum class FieldType : uint8_t {
  kString,
  kBase64,
  kHex,
  kBool,
  kTemporality,
  kUint64,
  kInt64,
  kSint32,
  kFixed64,
  kSfixed64,
  kDouble,
  // Messages, in the order of the table in FieldsOf().
  kRequest,
  kResourceMetrics,
  kResource,
  kScopeMetrics,
  kScope,
  kMetric,
  kGauge,
  kSum,
  kHistogram,
  kExponentialHistogram,
  kSummary,
  kNumberPoint,
  kHistogramPoint,
  kExponentialPoint,
  kBuckets,
  kSummaryPoint,
  kQuantile,
  kExemplar,
  kKeyValue,
  kAnyValue,
  kValueList,
  kKeyValueList,
};

struct JsonField {
  std::string_view name;
  uint32_t number;
  FieldType type;
  bool is_repeated = false;
};

// The fields that the decoder reads.
std::span<const JsonField> FieldsOf(FieldType message) {
  using enum FieldType;
  constexpr bool kList = true;
  constexpr JsonField kStart = {"startTimeUnixNano", 2, kFixed64};
  constexpr JsonField kTime = {"timeUnixNano", 3, kFixed64};
  constexpr JsonField kCount = {"count", 4, kFixed64};
  constexpr JsonField kTotal = {"sum", 5, kDouble};
  constexpr JsonField kAggregation = {"aggregationTemporality", 2, kTemporality};
  // clang-format off
  static const std::vector<JsonField> kMessages[] = {
      {{"resourceMetrics", 1, kResourceMetrics, kList}},
      {{"resource", 1, kResource}, {"scopeMetrics", 2, kScopeMetrics, kList}},
      {{"attributes", 1, kKeyValue, kList}},
      {{"scope", 1, kScope}, {"metrics", 2, kMetric, kList}, {"schemaUrl", 3, kString}},
      {{"name", 1, kString}, {"version", 2, kString}, {"attributes", 3, kKeyValue, kList}},
      {{"name", 1, kString}, {"description", 2, kString}, {"unit", 3, kString},
       {"gauge", 5, kGauge}, {"sum", 7, kSum}, {"histogram", 9, kHistogram},
       {"exponentialHistogram", 10, kExponentialHistogram}, {"summary", 11, kSummary}},
      {{"dataPoints", 1, kNumberPoint, kList}},
      {{"dataPoints", 1, kNumberPoint, kList}, kAggregation, {"isMonotonic", 3, kBool}},
      {{"dataPoints", 1, kHistogramPoint, kList}, kAggregation},
      {{"dataPoints", 1, kExponentialPoint, kList}, kAggregation},
      {{"dataPoints", 1, kSummaryPoint, kList}},
      {{"attributes", 7, kKeyValue, kList}, kStart, kTime, {"asDouble", 4, kDouble},
       {"asInt", 6, kSfixed64}, {"exemplars", 5, kExemplar, kList}, {"flags", 8, kUint64}},
      {{"attributes", 9, kKeyValue, kList}, kStart, kTime, kCount, kTotal,
       {"bucketCounts", 6, kFixed64, kList}, {"explicitBounds", 7, kDouble, kList},
       {"exemplars", 8, kExemplar, kList}, {"flags", 10, kUint64}},
      {{"attributes", 1, kKeyValue, kList}, kStart, kTime, kCount, kTotal, {"scale", 6, kSint32},
       {"zeroCount", 7, kFixed64}, {"positive", 8, kBuckets}, {"negative", 9, kBuckets},
       {"flags", 10, kUint64}, {"exemplars", 11, kExemplar, kList}},
      {{"offset", 1, kSint32}, {"bucketCounts", 2, kUint64, kList}},
      {{"attributes", 7, kKeyValue, kList}, kStart, kTime, kCount, kTotal,
       {"quantileValues", 6, kQuantile, kList}, {"flags", 8, kUint64}},
      {{"quantile", 1, kDouble}, {"value", 2, kDouble}},
      {{"filteredAttributes", 7, kKeyValue, kList}, {"timeUnixNano", 2, kFixed64},
       {"asDouble", 3, kDouble}, {"asInt", 6, kSfixed64}, {"spanId", 4, kHex}, {"traceId", 5, kHex}},
      {{"key", 1, kString}, {"value", 2, kAnyValue}},
      {{"stringValue", 1, kString}, {"boolValue", 2, kBool}, {"intValue", 3, kInt64},
       {"doubleValue", 4, kDouble}, {"arrayValue", 5, kValueList}, {"kvlistValue", 6, kKeyValueList},
       {"bytesValue", 7, kBase64}},
      {{"values", 1, kAnyValue, kList}},
      {{"values", 1, kKeyValue, kList}}};
  // clang-format on
  return kMessages[static_cast<size_t>(message) - static_cast<size_t>(kRequest)];
}

// Protobuf's own spelling, as in time_unix_nano, is taken too, since ignoring it would lose data.
const JsonField* FindField(std::span<const JsonField> fields, std::string_view key) {
  std::string camel;
  if (key.find('_') != key.npos) {
    for (size_t i = 0; i < key.size(); ++i) {
      if (key[i] != '_') camel += i > 0 && key[i - 1] == '_' ? absl::ascii_toupper(key[i]) : key[i];
    }
    key = camel;
  }
  const auto found = std::ranges::find(fields, key, &JsonField::name);
  return found == fields.end() ? nullptr : &*found;
}

// A number, or a string that holds one. JavaScript writes large integers with an exponent.
template <typename Int>
std::optional<Int> JsonInteger(JsonValue json) {
  if (std::string_view text; json.get(text) == simdjson::SUCCESS) return ParseInt<Int>(text);
  if (Int exact = 0; json.get(exact) == simdjson::SUCCESS) return exact;
  double number = 0;
  const double end = std::ldexp(1, std::numeric_limits<Int>::digits);
  if (json.get(number) != simdjson::SUCCESS || number != std::floor(number) || number >= end ||
      number < (std::is_signed_v<Int> ? -end : 0)) {
    return std::nullopt;
  }
  return static_cast<Int>(number);
}

// The value of a varint or a fixed field, as on the wire.
std::optional<uint64_t> JsonNumber(JsonValue json, FieldType type) {
  std::string_view text;
  const bool is_text = json.get(text) == simdjson::SUCCESS;
  if (type == FieldType::kBool) {
    bool value = false;
    return json.get(value) == simdjson::SUCCESS ? std::optional<uint64_t>(value) : std::nullopt;
  }
  if (type == FieldType::kDouble) {
    if (double value = 0; json.get(value) == simdjson::SUCCESS) return ToBits(value);
    const std::optional<double> value = is_text ? promql::GoParseFloat(text) : std::nullopt;
    return value ? std::optional(ToBits(*value)) : std::nullopt;
  }
  if (type == FieldType::kTemporality && text.starts_with("AGGREGATION_TEMPORALITY_")) {
    if (text.ends_with("_DELTA")) return static_cast<uint64_t>(Temporality::kDelta);
    return text.ends_with("_CUMULATIVE") ? static_cast<uint64_t>(Temporality::kCumulative) : 0;
  }
  if (type == FieldType::kUint64 || type == FieldType::kFixed64) return JsonInteger<uint64_t>(json);
  const std::optional<int64_t> value = JsonInteger<int64_t>(json);
  if (!value || (type == FieldType::kSint32 && !std::in_range<int32_t>(*value)))
    return std::nullopt;
  return type == FieldType::kSint32 ? ZigZag(*value) : static_cast<uint64_t>(*value);
}

absl::Status PutJsonText(JsonValue json, FieldType type, ByteBuffer& out) {
  std::string_view text;
  if (json.get(text) != simdjson::SUCCESS) return absl::InvalidArgumentError("expected a string");
  std::string bytes;
  if (type == FieldType::kHex) {
    if (text.size() % 2 != 0 || !std::ranges::all_of(text, absl::ascii_isxdigit))
      return absl::InvalidArgumentError("expected hexadecimal digits");
    bytes = absl::HexStringToBytes(ToAbsl(text));
  } else if (type == FieldType::kBase64 && !absl::Base64Unescape(ToAbsl(text), &bytes) &&
             !absl::WebSafeBase64Unescape(ToAbsl(text), &bytes)) {
    return absl::InvalidArgumentError("expected base64");
  }
  PutString(out, type == FieldType::kString ? text : bytes);
  return absl::OkStatus();
}

absl::Status PutJsonMessage(JsonValue json, FieldType type, ByteBuffer& out);

absl::Status PutJsonField(JsonValue json, const JsonField& field, ByteBuffer& out) {
  if (field.type <= FieldType::kHex) {
    PutVarint(out, BytesTag(field.number));
    return PutJsonText(json, field.type, out);
  }
  if (field.type >= FieldType::kRequest) {
    // The length is known only afterwards, so it is a varint that is padded to a fixed width.
    constexpr size_t kLengthBytes = 5;
    PutVarint(out, BytesTag(field.number));
    out.Extend(kLengthBytes);
    const size_t start = out.size();
    MR_TRY(PutJsonMessage(json, field.type, out));
    for (size_t i = 0, length = out.size() - start; i < kLengthBytes; ++i, length >>= 7)
      out[start - kLengthBytes + i] =
          static_cast<char>((length & 0x7f) | (i + 1 < kLengthBytes) << 7);
    return absl::OkStatus();
  }
  const std::optional<uint64_t> number = JsonNumber(json, field.type);
  if (!number) {
    return absl::InvalidArgumentError(field.type == FieldType::kBool ? "expected true or false"
                                      : field.type == FieldType::kDouble
                                          ? "expected a number"
                                          : "expected an integer in range");
  }
  const bool is_fixed = field.type >= FieldType::kFixed64;
  PutVarint(out, is_fixed ? Fixed64Tag(field.number) : VarintTag(field.number));
  is_fixed ? PutFixed(out, *number) : PutVarint(out, *number);
  return absl::OkStatus();
}

absl::Status PutJsonList(JsonValue json, const JsonField& field, ByteBuffer& out) {
  simdjson::dom::array list;
  if (json.get(list) != simdjson::SUCCESS) return absl::InvalidArgumentError("expected a list");
  for (const JsonValue item : list) MR_TRY(PutJsonField(item, field, out));
  return absl::OkStatus();
}

absl::Status PutJsonMessage(JsonValue json, FieldType type, ByteBuffer& out) {
  simdjson::dom::object object;
  if (json.get(object) != simdjson::SUCCESS)
    return absl::InvalidArgumentError("expected an object");
  const std::span<const JsonField> fields = FieldsOf(type);
  for (const auto [key, value] : object) {
    const JsonField* const field = FindField(fields, key);
    if (field == nullptr || value.is_null()) continue;
    const absl::Status put =
        field->is_repeated ? PutJsonList(value, *field, out) : PutJsonField(value, *field, out);
    if (!put.ok()) return Annotate(put, field->name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status JsonToProtobuf(std::string_view json, ByteBuffer& out) {
  constexpr size_t kMaxJsonDepth = 256;
  out.clear();
  if (json.starts_with("\ufeff")) json.remove_prefix(3);
  simdjson::dom::parser parser;
  JsonValue root;
  simdjson::error_code error =
      json.empty() ? simdjson::EMPTY : parser.allocate(json.size(), kMaxJsonDepth);
  if (error == simdjson::SUCCESS) error = parser.parse(json.data(), json.size()).get(root);
  if (error != simdjson::SUCCESS)
    return absl::InvalidArgumentError(
        Cat("the body is not JSON: ", simdjson::error_message(error)));
  return Annotate(PutJsonMessage(root, FieldType::kRequest, out), "the JSON is not OTLP");
}

}  // namespace millrace::otlp
