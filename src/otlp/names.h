#pragma once

// Prometheus's names for OpenTelemetry's metrics, units and attributes. An error is
// FailedPrecondition: nothing of the name is left after escaping.

#include <string>
#include <string_view>

#include "base/status.h"
#include "otlp/settings.h"
#include "otlp/wire.h"

namespace millrace::otlp {

// By default a monotonic sum http.server.sent of unit By is http_server_sent_bytes_total.
absl::StatusOr<std::string> TranslateMetricName(const MetricHeader& metric,
                                                const Settings& settings);

// For metadata: By/s is bytes_per_second.
std::string TranslateUnit(std::string_view unit);

absl::StatusOr<std::string> TranslateLabelName(std::string_view key, const Settings& settings);

}  // namespace millrace::otlp
