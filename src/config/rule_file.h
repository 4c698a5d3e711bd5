#pragma once

// Prometheus's rule files, and the keys of the config file that name them.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "config/strict_yaml.h"
#include "promql/parser/parser.h"
#include "rules/spec.h"

namespace millrace::config {

struct RuleSettings {
  rules::Globals globals;
  // The patterns of paths, by tenant. Those of `rule_files` have the empty name.
  std::map<std::string, std::vector<std::string>> files;
};

// Reads `global`, `rule_files` and `tenant_rule_files` of the config file's top level.
absl::StatusOr<RuleSettings> ParseRuleSettings(const YamlMapping& keys);
// Adds the keys that differ from their defaults.
void AddRuleSettings(const RuleSettings& settings, YAML::Node& root);

// Returns InvalidArgument with the line of the first error. Sets no group's file or tenant.
absl::StatusOr<std::vector<rules::GroupSpec>> ParseRuleFile(std::string_view yaml,
                                                            const rules::Globals& globals,
                                                            const promql::ParseOptions& options);

// Reads all the files, whose patterns are relative to the config file. Logs a warning for a
// pattern that matches nothing. A plain path must exist.
absl::StatusOr<std::vector<rules::GroupSpec>> LoadRuleFiles(const RuleSettings& settings,
                                                            const std::string& config_file,
                                                            const promql::ParseOptions& options);

}  // namespace millrace::config
