#pragma once

// The `alerting` key of the config file, which is Prometheus's.

#include "config/strict_yaml.h"
#include "notifier/settings.h"

namespace millrace::config {

// Reads no file; see notifier::ResolveAndCheck(). No error quotes a secret.
absl::StatusOr<notifier::Settings> ParseAlerting(const YamlValue& section);

// Shows <secret> for each credential and header value, and for the paths of their files.
YAML::Node AlertingAsYaml(const notifier::Settings& settings);

}  // namespace millrace::config
