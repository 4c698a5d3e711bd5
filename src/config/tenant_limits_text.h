#pragma once

// The key `limits.per_tenant` of --config.file.

#include <optional>

#include "config/strict_yaml.h"
#include "db/limits/series_rules.h"
#include "tenancy/tenant_limits.h"

namespace millrace::config {

struct PerTenantLimits {
  tenancy::TenantRules rules;
  std::optional<db::ValueLimits> series;  // For the label tenant_id.
};

// A tenant under `except` keeps the common limits that it does not set.
absl::StatusOr<PerTenantLimits> ParsePerTenantLimits(const YamlValue& section);

YAML::Node TenantRulesAsYaml(const tenancy::TenantRules& rules);

}  // namespace millrace::config
