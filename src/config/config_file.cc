#include "config/config_file.h"

#include <yaml-cpp/yaml.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "config/alerting_text.h"
#include "config/otlp_settings_text.h"
#include "config/strict_yaml.h"
#include "config/tenant_limits_text.h"
#include "io/files.h"
#include "model/selector_text.h"
#include "model/tenant_label.h"
#include "promql/parser/parser.h"

namespace millrace::config {
namespace {

absl::StatusOr<uint32_t> ParsePriority(std::string_view text) {
  if (const std::optional<uint32_t> priority = ParseInt<uint32_t>(text)) return *priority;
  return absl::InvalidArgumentError(Cat(Quote(text), " is not a whole number of 0 or more"));
}

absl::StatusOr<std::vector<db::RetentionRule>> ParseRetention(const YamlValue& section) {
  MR_ASSIGN(const std::vector<YamlValue> list, section.List());
  std::vector<db::RetentionRule> rules;
  for (const YamlValue& entry : list) {
    MR_ASSIGN(const YamlMapping keys, entry.Mapping({"selector", "keep", "priority"}));
    db::RetentionRule& rule = rules.emplace_back();
    MR_ASSIGN(rule.selector, keys["selector"].Parse(promql::ParseSelector));
    MR_ASSIGN(rule.keep_ms, keys["keep"].Parse(ParseDurationMs));
    if (keys.entries.contains("priority")) {
      MR_ASSIGN(rule.priority, keys["priority"].Parse(ParsePriority));
    }
    if (rule.selector.empty()) return keys["selector"].Error("needs at least one matcher");
  }
  return rules;
}

absl::StatusOr<uint64_t> ParseSeriesCount(std::string_view text) {
  if (const std::optional<uint64_t> count = ParseInt<uint64_t>(text)) return *count;
  return absl::InvalidArgumentError(
      Cat(Quote(text), " is not a whole number of series, as in 500000"));
}

absl::StatusOr<int64_t> ParseIdleTime(std::string_view text) {
  MR_ASSIGN(const int64_t ms, ParseDurationMs(text));
  if (ms < kSecondMs) return absl::InvalidArgumentError("the least is 1s");
  return ms;
}

absl::StatusOr<std::string> ParseLimitedLabel(std::string_view name) {
  if (name.empty() || !IsValidUtf8(name))
    return absl::InvalidArgumentError("expected a label's name");
  if (name == kMetricNameLabel) return absl::InvalidArgumentError("use per_metric for __name__");
  return std::string(name);
}

absl::StatusOr<db::ValueLimits> ParseValueLimits(const YamlMapping& keys) {
  db::ValueLimits limits;
  MR_ASSIGN(limits.series, keys["series"].Parse(ParseSeriesCount));
  MR_ASSIGN(const YamlMapping exceptions, keys["except"].Mapping());
  for (const auto& [value, series] : exceptions.entries) {
    MR_ASSIGN(limits.exceptions[value], series.Parse(ParseSeriesCount));
  }
  return limits;
}

absl::StatusOr<db::SeriesLimits> ParseSeriesLimits(const YamlMapping& keys) {
  db::SeriesLimits limits;
  if (keys.entries.contains("series")) {
    MR_ASSIGN(limits.series, keys["series"].Parse(ParseSeriesCount));
  }
  if (keys.entries.contains("idle_timeout")) {
    MR_ASSIGN(limits.idle_ms, keys["idle_timeout"].Parse(ParseIdleTime));
  }
  if (keys["per_metric"].is_set()) {
    MR_ASSIGN(const YamlMapping limit, keys["per_metric"].Mapping({"series", "except"}));
    MR_ASSIGN(limits.per_label[std::string(kMetricNameLabel)], ParseValueLimits(limit));
  }
  MR_ASSIGN(const std::vector<YamlValue> per_label, keys["per_label"].List());
  for (const YamlValue& entry : per_label) {
    MR_ASSIGN(const YamlMapping limit, entry.Mapping({"label", "series", "except"}));
    MR_ASSIGN(const std::string label, limit["label"].Parse(ParseLimitedLabel));
    if (limits.per_label.contains(label))
      return limit["label"].Error(Cat(Quote(label), " is there twice"));
    MR_ASSIGN(limits.per_label[label], ParseValueLimits(limit));
  }
  return limits;
}

absl::Status ParseLimits(const YamlValue& section, Config& config) {
  MR_ASSIGN(const YamlMapping keys,
            section.Mapping({"series", "per_metric", "per_label", "per_tenant", "idle_timeout"}));
  MR_ASSIGN(config.series.limits, ParseSeriesLimits(keys));
  MR_ASSIGN(PerTenantLimits tenants, ParsePerTenantLimits(keys["per_tenant"]));
  config.tenants = std::move(tenants.rules);
  if (tenants.series &&
      !config.series.limits.per_label.emplace(kTenantLabel, *std::move(tenants.series)).second) {
    return keys["per_tenant"].Error("per_label also limits the series of tenant_id; keep only one");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Selector>> ParseDrop(const YamlValue& section) {
  MR_ASSIGN(const std::vector<YamlValue> list, section.List());
  std::vector<Selector> selectors;
  for (const YamlValue& entry : list) {
    MR_ASSIGN(const YamlMapping keys, entry.Mapping({"selector"}));
    MR_ASSIGN(selectors.emplace_back(), keys["selector"].Parse(promql::ParseSelector));
    // PromQL has the same rule. A mistyped {env!="prod"} would drop nearly everything, and answer
    // 204.
    if (Matches(selectors.back(), {}))
      return keys["selector"].Error("needs a matcher that an absent label does not fit");
  }
  return selectors;
}

YAML::Node SeriesLimitsAsYaml(const db::SeriesLimits& limits) {
  YAML::Node node;
  node["series"] = limits.series;
  node["idle_timeout"] = FormatDuration(limits.idle_ms);
  for (const auto& [label, of_values] : limits.per_label) {
    YAML::Node entry;
    entry["series"] = of_values.series;
    for (const auto& [value, series] : of_values.exceptions) entry["except"][value] = series;
    if (label == kMetricNameLabel) {
      node["per_metric"] = entry;
    } else {
      entry["label"] = label;
      node["per_label"].push_back(entry);
    }
  }
  return node;
}

}  // namespace

absl::StatusOr<Config> ParseConfig(std::string_view yaml) {
  MR_ASSIGN(const YamlValue document, YamlValue::Load(yaml, YamlContent::kPublic));
  MR_ASSIGN(const YamlMapping keys,
            document.Mapping({"retention", "limits", "drop", "otlp", "alerting", "global",
                              "rule_files", "tenant_rule_files"}));
  Config config;
  MR_ASSIGN(config.retention, ParseRetention(keys["retention"]));
  MR_TRY(ParseLimits(keys["limits"], config));
  MR_ASSIGN(config.series.drop, ParseDrop(keys["drop"]));
  MR_ASSIGN(config.otlp, ParseOtlpSettings(keys["otlp"]));
  MR_ASSIGN(config.alerting, ParseAlerting(keys["alerting"]));
  MR_ASSIGN(config.rules, ParseRuleSettings(keys));
  config.alerting.external_labels = config.rules.globals.external_labels;
  return config;
}

absl::StatusOr<Config> LoadConfig(const std::string& path) {
  MR_ASSIGN(const std::string yaml, io::ReadFile(io::PosixFileSystem(), path));
  absl::StatusOr<Config> config = ParseConfig(yaml);
  MR_TRY(Annotate(config.status(), path));
  const std::string dir = path.substr(0, path.rfind('/') + 1);
  MR_TRY(Annotate(notifier::ResolveAndCheck(dir, config->alerting), path));
  return config;
}

std::string FormatShownConfig(const Config& config) {
  YAML::Node root(YAML::NodeType::Map);
  for (const db::RetentionRule& rule : config.retention) {
    YAML::Node entry;
    entry["selector"] = FormatSelector(rule.selector);
    entry["keep"] = FormatDuration(rule.keep_ms);
    if (rule.priority != 0) entry["priority"] = rule.priority;
    root["retention"].push_back(entry);
  }
  if (!config.series.limits.empty()) root["limits"] = SeriesLimitsAsYaml(config.series.limits);
  if (config.tenants.defaults != tenancy::TenantLimits() || !config.tenants.exceptions.empty())
    root["limits"]["per_tenant"] = TenantRulesAsYaml(config.tenants);
  for (size_t i = 0; i < config.series.drop.size(); ++i) {
    YAML::Node entry;
    entry["selector"] = "<secret>";
    root["drop"].push_back(entry);
  }
  if (config.otlp != otlp::Settings()) root["otlp"] = OtlpSettingsAsYaml(config.otlp);
  if (!config.alerting.sets.empty()) root["alerting"] = AlertingAsYaml(config.alerting);
  AddRuleSettings(config.rules, root);
  return YAML::Dump(root) + "\n";
}

}  // namespace millrace::config
