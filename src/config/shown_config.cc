#include "config/shown_config.h"

#include <yaml-cpp/yaml.h>

#include "base/text.h"
#include "model/selector_text.h"

namespace millrace::config {
namespace {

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

std::string FormatShownConfig(const Config& config) {
  YAML::Node root(YAML::NodeType::Map);
  for (const db::RetentionRule& rule : config.retention) {
    YAML::Node entry;
    entry["selector"] = FormatSelector(rule.selector);
    entry["keep"] = FormatDuration(rule.keep_ms);
    root["retention"].push_back(entry);
  }
  if (!config.series.limits.empty()) root["limits"] = SeriesLimitsAsYaml(config.series.limits);
  for (size_t i = 0; i < config.series.drop.size(); ++i) {
    YAML::Node entry;
    entry["selector"] = "<secret>";
    root["drop"].push_back(entry);
  }
  return YAML::Dump(root) + "\n";
}

}  // namespace millrace::config
