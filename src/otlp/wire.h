#pragma once

// OTLP's messages as they lie in a request. Field numbers are those of opentelemetry-proto.

#include <cstdint>
#include <string_view>

#include "base/status.h"
#include "base/text.h"
#include "remote/proto/field_reader.h"

namespace millrace::otlp {

using remote::FieldReader;

constexpr uint32_t VarintTag(uint32_t number) {
  return remote::FieldTag(number, remote::kWireVarint);
}
constexpr uint32_t Fixed64Tag(uint32_t number) {
  return remote::FieldTag(number, remote::kWireFixed64);
}
constexpr uint32_t BytesTag(uint32_t number) {
  return remote::FieldTag(number, remote::kWireBytes);
}

// The values are the numbers of the fields of Metric that hold each kind.
enum class MetricKind : uint8_t {
  kNone = 0,
  kGauge = 5,
  kSum = 7,
  kHistogram = 9,
  kExponentialHistogram = 10,
  kSummary = 11,
};

enum class Temporality : uint8_t { kUnspecified = 0, kDelta = 1, kCumulative = 2 };

// A Metric without its points.
struct MetricHeader {
  std::string_view name;
  std::string_view description;
  std::string_view unit;
  MetricKind kind = MetricKind::kNone;
  Temporality temporality = Temporality::kUnspecified;
  bool is_monotonic = false;

  bool is_counter() const { return kind == MetricKind::kSum && is_monotonic; }
  bool is_delta() const { return temporality == Temporality::kDelta; }
};

// The field that holds the attributes of a point of this kind.
constexpr uint32_t AttributesTag(MetricKind kind) {
  if (kind == MetricKind::kExponentialHistogram) return BytesTag(1);
  return BytesTag(kind == MetricKind::kHistogram ? 9 : 7);
}

inline absl::Status CheckRead(const FieldReader& fields, std::string_view message_name) {
  if (fields.ok()) [[likely]]
    return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("the protobuf of an OTLP ", message_name, " is broken"));
}

}  // namespace millrace::otlp
