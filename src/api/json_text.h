#pragma once

// Formats JSON values with exactly the bytes that Prometheus's API writes.

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "base/buffer.h"
#include "model/labels.h"
#include "model/metadata.h"
#include "model/time.h"

namespace millrace::api {

// The space that `out` needs in the next two functions. Each returns the end of what it wrote.
inline constexpr size_t kJsonNumberRoom = 32;
// The shortest decimal that parses back to `value`, with an exponent below 1e-6 and from 1e21. No
// quotes.
char* WriteSampleValue(double value, char* out);
// Seconds, with no decimals or three.
char* WriteSeconds(Timestamp time, char* out);

struct FormattedValue {
  std::array<char, kJsonNumberRoom> bytes;
  size_t size;  // Zero if the value repeats the one before.
};
inline constexpr size_t kValuesAtOnce = 64;
// As WriteSampleValue() for up to kValuesAtOnce, but quicker.
void FormatSampleValues(std::span<const double> values, FormattedValue* out);

// An object of names and values. Only quotes, backslashes and ASCII controls are escaped.
void AppendJsonLabels(LabelsView labels, ByteBuffer& out);

// Any other string. It escapes <, > and & as well, and a byte that is not UTF-8 becomes U+FFFD.
void AppendJsonString(std::string_view text, ByteBuffer& out);
std::string JsonString(std::string_view text);

// [a,b,c], with to_json(item) for each.
template <typename Items, typename ToJson>
std::string JsonList(const Items& items, ToJson to_json) {
  std::string json = "[";
  for (const auto& item : items) {
    if (json.size() > 1) json += ',';
    json += to_json(item);
  }
  return json + ']';
}

std::string_view ApiNameOf(MetricType type);

}  // namespace millrace::api
