#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "config/rule_file.h"
#include "db/options.h"
#include "notifier/settings.h"
#include "otlp/settings.h"
#include "tenancy/tenant_limits.h"

namespace millrace::config {

// --config.file: the rules that can change while the server runs.
struct Config {
  std::vector<db::RetentionRule> retention;
  db::SeriesRules series;
  tenancy::TenantRules tenants;
  otlp::Settings otlp;
  notifier::Settings alerting;
  RuleSettings rules;  // See LoadRuleFiles().
};

// Returns InvalidArgument with the line number of the error. An unknown or repeated key is an
// error.
absl::StatusOr<Config> ParseConfig(std::string_view yaml);

// Also checks the files of credentials that it names. Their paths start at its folder.
absl::StatusOr<Config> LoadConfig(const std::string& path);

// The YAML for /api/v1/status/config. It is made from the rules, so it has none of the file's
// comments. Drop selectors are hidden: they may name what must not be stored.
std::string FormatShownConfig(const Config& config);

}  // namespace millrace::config
