#pragma once

#include <vector>

#include "config/strict_yaml.h"
#include "notifier/relabel.h"

namespace millrace::config {

// A list of Prometheus's relabel_configs.
absl::StatusOr<std::vector<notifier::RelabelRule>> ParseRelabelRules(const YamlValue& list);
YAML::Node RelabelRulesAsYaml(const std::vector<notifier::RelabelRule>& rules);

}  // namespace millrace::config
