#include "otlp/attributes.h"

#include <charconv>
#include <cmath>
#include <map>

#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>

#include "model/value.h"
#include "otlp/wire.h"
#include "promql/parser/go_text.h"

namespace millrace::otlp {
namespace {

// The fields of AnyValue.
constexpr uint32_t kStringValue = BytesTag(1);
constexpr uint32_t kBoolValue = VarintTag(2);
constexpr uint32_t kIntValue = VarintTag(3);
constexpr uint32_t kDoubleValue = Fixed64Tag(4);
constexpr uint32_t kListValue = BytesTag(5);
constexpr uint32_t kMapValue = BytesTag(6);
constexpr uint32_t kBytesValue = BytesTag(7);

struct AnyValue {
  uint32_t tag = 0;  // 0 if it is empty.
  uint64_t number = 0;
  std::string_view bytes;
};

struct KeyValue {
  std::string_view key;
  AnyValue value;
};

absl::StatusOr<AnyValue> ReadAnyValue(std::string_view message) {
  AnyValue value;
  FieldReader fields(message);
  while (fields.Next()) {
    for (const uint32_t known :
         {kStringValue, kBoolValue, kIntValue, kDoubleValue, kListValue, kMapValue, kBytesValue}) {
      if (fields.tag() == known) value = {known, fields.number(), fields.bytes()};
    }
  }
  MR_TRY(CheckRead(fields, "AnyValue"));
  return value;
}

absl::StatusOr<KeyValue> ReadKeyValue(std::string_view message) {
  KeyValue pair;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() == BytesTag(1)) pair.key = fields.bytes();
    if (fields.tag() != BytesTag(2)) continue;
    MR_ASSIGN(pair.value, ReadAnyValue(fields.bytes()));
  }
  MR_TRY(CheckRead(fields, "KeyValue"));
  return pair;
}

// As JavaScript writes a number.
std::string DoubleText(double value) {
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  const double size = std::abs(value);
  if (std::isnan(value) || size == 0 || (size >= 1e-6 && size < 1e21))
    return promql::GoPlainFloat(value);
  std::string text = promql::GoGeneralFloat(value);
  if (const size_t padded = text.find("e-0"); padded != text.npos) text.erase(padded + 2, 1);
  return text;
}

// With the escapes of Go's encoder, since they become part of a label's value.
void AppendGoJsonString(std::string_view text, std::string& out) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  out += '"';
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view three = text.substr(i, 3);
    if (const size_t known = kEscaped.find(text[i]); known != kEscaped.npos) {
      out += {'\\', "\"\\bfnrt"[known]};
    } else if (static_cast<uint8_t>(text[i]) < ' ') {
      out += absl::StrFormat("\\u%04x", text[i]);
    } else if (three == "\u2028" || three == "\u2029") {
      out += three == "\u2028" ? "\\u2028" : "\\u2029";
      i += 2;
    } else {
      out += text[i];
    }
  }
  out += '"';
}

absl::Status AppendValue(const AnyValue& value, int depth, std::string& out);

absl::Status AppendList(std::string_view message, int depth, std::string& out) {
  out += '[';
  FieldReader fields(message);
  for (const char* separator = ""; fields.Next();) {
    if (fields.tag() != BytesTag(1)) continue;
    out += std::exchange(separator, ",");
    MR_ASSIGN(const AnyValue item, ReadAnyValue(fields.bytes()));
    MR_TRY(AppendValue(item, depth, out));
  }
  out += ']';
  return CheckRead(fields, "ArrayValue");
}

absl::Status AppendMap(std::string_view message, int depth, std::string& out) {
  std::map<std::string_view, AnyValue> sorted;
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() != BytesTag(1)) continue;
    MR_ASSIGN(const KeyValue pair, ReadKeyValue(fields.bytes()));
    sorted[pair.key] = pair.value;
    if (sorted.size() > kMaxAttributes)
      return absl::OutOfRangeError(Cat("an attribute has over ", kMaxAttributes, " keys"));
  }
  out += '{';
  for (const char* separator = ""; const auto& [key, value] : sorted) {
    out += std::exchange(separator, ",");
    AppendGoJsonString(key, out);
    out += ':';
    MR_TRY(AppendValue(value, depth, out));
  }
  out += '}';
  return CheckRead(fields, "KeyValueList");
}

// As JSON inside a list or a map, and without quotes at depth 0.
absl::Status AppendValue(const AnyValue& value, int depth, std::string& out) {
  if (depth > kMaxValueDepth)
    return absl::OutOfRangeError(Cat("an attribute is nested over ", kMaxValueDepth, " deep"));
  const auto append_text = [&](std::string_view text) {
    if (depth > 0) return AppendGoJsonString(text, out);
    out += text;
  };
  if (value.tag == kListValue) return AppendList(value.bytes, depth + 1, out);
  if (value.tag == kMapValue) return AppendMap(value.bytes, depth + 1, out);
  if (value.tag == kStringValue) append_text(value.bytes);
  if (value.tag == kBytesValue) append_text(absl::Base64Escape(ToAbsl(value.bytes)));
  if (value.tag == kBoolValue) out += value.number != 0 ? "true" : "false";
  if (value.tag == kIntValue) out += Cat(static_cast<int64_t>(value.number));
  if (value.tag == kDoubleValue) out += DoubleText(FromBits(value.number));
  if (value.tag == 0 && depth > 0) out += "null";
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadAttributes(std::string_view message, uint32_t tag, TextStore& texts,
                            std::vector<LabelView>& out) {
  out.clear();
  FieldReader fields(message);
  while (fields.Next()) {
    if (fields.tag() != tag) continue;
    if (out.size() == kMaxAttributes)
      return absl::OutOfRangeError(Cat("there are over ", kMaxAttributes, " attributes"));
    MR_ASSIGN(const KeyValue pair, ReadKeyValue(fields.bytes()));
    out.push_back({pair.key, pair.value.bytes});
    if (pair.value.tag == kStringValue) continue;
    std::string text;
    MR_TRY(AppendValue(pair.value, /*depth=*/0, text));
    out.back().value = texts.Keep(std::move(text));
  }
  return CheckRead(fields, "list of attributes");
}

}  // namespace millrace::otlp
