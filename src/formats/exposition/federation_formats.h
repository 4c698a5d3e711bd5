#pragma once

// Prometheus's text and protobuf exposition formats, as far as federation needs them.

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "model/histogram.h"
#include "model/labels.h"
#include "model/metadata.h"
#include "model/time.h"

namespace millrace::formats {

struct FederatedSample {
  Labels labels;
  Timestamp time = 0;
  FloatBits value = 0;
  std::optional<Histogram> histogram;

  std::string_view name() const { return LabelValue(labels.view(), kMetricNameLabel); }
  MetricType type() const {
    if (!histogram) return MetricType::kUnknown;
    const bool is_gauge = histogram->reset_hint == ResetHint::kGauge;
    return is_gauge ? MetricType::kGaugeHistogram : MetricType::kHistogram;
  }
};

struct FederationFormat {
  bool protobuf = false;    // Text leaves out histograms with exponential buckets.
  bool utf8_names = false;  // If false, other than classic characters become underscores.

  std::string ContentType() const;
  // `family` has one name and type, and is not empty.
  std::string Encode(std::span<const FederatedSample> family) const;
};

// The format that an Accept header weighs highest; by default text.
FederationFormat NegotiateFederation(std::string_view accept);

}  // namespace millrace::formats
