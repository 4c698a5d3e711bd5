#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace millrace::inline model {

// The values are those of remote write.
enum class MetricType : uint8_t {
  kUnknown = 0,
  kCounter = 1,
  kGauge = 2,
  kHistogram = 3,
  kGaugeHistogram = 4,
  kSummary = 5,
  kInfo = 6,
  kStateSet = 7,
};

// Borrows its text.
struct MetadataView {
  std::string_view family;
  MetricType type = MetricType::kUnknown;
  std::string_view help;
  std::string_view unit;
};

// Targets may describe one family differently; each distinct description is kept.
struct MetricMetadata {
  std::string family;
  MetricType type = MetricType::kUnknown;
  std::string help;
  std::string unit;

  // NOLINTNEXTLINE(google-explicit-constructor): as a string converts to its view.
  operator MetadataView() const { return {family, type, help, unit}; }

  friend auto operator<=>(const MetricMetadata&, const MetricMetadata&) = default;
};

}  // namespace millrace::inline model
