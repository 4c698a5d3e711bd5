#pragma once

// Series as other programs spell them in a column's header or a dump.

#include <optional>
#include <string>
#include <string_view>

#include "model/labels.h"

namespace millrace::storage {

// Undoes the escapes of a Go string, which cover those that JSON writers use. `text` is what stood
// between the quotes. Empty if it has any other escape. The result is never longer than `text`.
std::optional<std::string> UnescapeAsGo(std::string_view text);

// Reads up{job="a"}, {__name__="up", job="a"} or {"a.b", "c.d"="e"}. Empty for any other text.
std::optional<Labels> ParseSeriesName(std::string_view text);

// VictoriaMetrics's name for a field of an InfluxDB measurement.
std::string InfluxMetricName(std::string_view measurement, std::string_view field);

}  // namespace millrace::storage
