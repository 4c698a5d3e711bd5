#pragma once

// The `otlp:` section of the config file, which has Prometheus's keys.

#include "config/strict_yaml.h"
#include "otlp/settings.h"

namespace millrace::config {

absl::StatusOr<otlp::Settings> ParseOtlpSettings(const YamlValue& section);

YAML::Node OtlpSettingsAsYaml(const otlp::Settings& settings);

}  // namespace millrace::config
