#include "config/tenant_limits_text.h"

#include <array>
#include <utility>

#include <yaml-cpp/yaml.h>

#include "base/text_scan.h"
#include "http/auth/tenants.h"

namespace millrace::config {
namespace {

constexpr auto kTenantLimitKeys =
    std::to_array<std::pair<const char*, uint64_t tenancy::TenantLimits::*>>({
        {"samples_per_second", &tenancy::TenantLimits::samples_per_second},
        {"queries_per_second", &tenancy::TenantLimits::queries_per_second},
        {"concurrent_queries", &tenancy::TenantLimits::concurrent_queries},
    });

absl::StatusOr<uint64_t> ParseTenantLimit(std::string_view text) {
  if (const std::optional<uint64_t> limit = ParseInt<uint64_t>(text)) return *limit;
  return absl::InvalidArgumentError(Cat(Quote(text), " is not a whole number, as in 50000"));
}

// Changes those of `limits` that `keys` has, and returns its limit on series.
absl::StatusOr<std::optional<uint64_t>> ReadTenantLimits(const YamlMapping& keys,
                                                         tenancy::TenantLimits& limits) {
  for (const auto& [key, field] : kTenantLimitKeys) {
    if (!keys.entries.contains(key)) continue;
    MR_ASSIGN(limits.*field, keys[key].Parse(ParseTenantLimit));
  }
  if (!keys.entries.contains("series")) return std::nullopt;
  MR_ASSIGN(const uint64_t series, keys["series"].Parse(ParseTenantLimit));
  return series;
}

YAML::Node TenantLimitsAsYaml(const tenancy::TenantLimits& limits) {
  YAML::Node node;
  for (const auto& [key, field] : kTenantLimitKeys) node[key] = limits.*field;
  return node;
}

}  // namespace

absl::StatusOr<PerTenantLimits> ParsePerTenantLimits(const YamlValue& section) {
  std::vector<std::string> of_a_tenant = {"series"};
  for (const auto& [key, field] : kTenantLimitKeys) of_a_tenant.emplace_back(key);
  std::vector<std::string> of_the_section = of_a_tenant;
  of_the_section.emplace_back("except");

  PerTenantLimits all;
  MR_ASSIGN(const YamlMapping keys, section.Mapping(of_the_section));
  MR_ASSIGN(const std::optional<uint64_t> series, ReadTenantLimits(keys, all.rules.defaults));
  db::ValueLimits of_series = {.series = series.value_or(0)};
  MR_ASSIGN(const YamlMapping exceptions, keys["except"].Mapping());
  for (const auto& [tenant, entry] : exceptions.entries) {
    if (const absl::Status valid = http::CheckTenantName(tenant); !valid.ok())
      return entry.Error(std::string(valid.message()));
    MR_ASSIGN(const YamlMapping own_keys, entry.Mapping(of_a_tenant));
    tenancy::TenantLimits& own = all.rules.exceptions[tenant] = all.rules.defaults;
    MR_ASSIGN(const std::optional<uint64_t> own_series, ReadTenantLimits(own_keys, own));
    if (own_series) of_series.exceptions[tenant] = *own_series;
  }
  if (series || !of_series.exceptions.empty()) all.series = std::move(of_series);
  return all;
}

YAML::Node TenantRulesAsYaml(const tenancy::TenantRules& rules) {
  YAML::Node node = TenantLimitsAsYaml(rules.defaults);
  for (const auto& [tenant, limits] : rules.exceptions)
    node["except"][tenant] = TenantLimitsAsYaml(limits);
  return node;
}

}  // namespace millrace::config
