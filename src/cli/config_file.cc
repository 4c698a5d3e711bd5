#include "cli/config_file.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <utility>

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/yaml.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "io/files.h"
#include "model/selector_text.h"

namespace millrace {
namespace {

absl::Status FaultAt(const YAML::Mark& mark, std::string_view cause) {
  return absl::InvalidArgumentError(Cat("line ", mark.line + 1, ": ", cause));
}

bool IsGiven(const YAML::Node& node) { return node && !node.IsNull(); }

absl::Status CheckKeys(const YAML::Node& node, std::initializer_list<std::string> known) {
  const std::string names = absl::StrJoin(known, ", ");
  if (!node.IsMap()) return FaultAt(node.Mark(), Cat("expected a mapping with the keys: ", names));
  std::set<std::string> seen;
  for (const auto& entry : node) {
    const std::string& key = entry.first.Scalar();
    if (std::ranges::find(known, key) == known.end()) {
      return FaultAt(entry.first.Mark(), Cat("unknown key ", Quote(key), "; expected: ", names));
    }
    if (!seen.insert(key).second) return FaultAt(entry.first.Mark(), Cat(key, " is there twice"));
  }
  return absl::OkStatus();
}

template <typename T>
absl::StatusOr<T> ParseField(const YAML::Node& mapping, const char* key,
                             absl::StatusOr<T> (*parse)(std::string_view)) {
  const YAML::Node node = mapping[key];
  if (!IsGiven(node)) return FaultAt(mapping.Mark(), Cat(key, " is missing"));
  if (!node.IsScalar()) return FaultAt(node.Mark(), Cat(key, " must be text; put it in quotes"));
  absl::StatusOr<T> value = parse(node.Scalar());
  if (!value.ok()) return FaultAt(node.Mark(), Cat(key, ": ", value.status().message()));
  return value;
}

absl::StatusOr<std::vector<RetentionRule>> ParseRetention(const YAML::Node& list) {
  std::vector<RetentionRule> rules;
  if (!IsGiven(list)) return rules;
  if (!list.IsSequence()) return FaultAt(list.Mark(), "retention must be a list of rules");
  for (const YAML::Node& entry : list) {
    MR_TRY(CheckKeys(entry, {"selector", "keep"}));
    RetentionRule& rule = rules.emplace_back();
    MR_ASSIGN(rule.selector, ParseField(entry, "selector", ParseSelector));
    MR_ASSIGN(rule.keep_ms, ParseField(entry, "keep", ParseDurationMs));
    if (rule.selector.empty()) return FaultAt(entry.Mark(), "selector needs at least one matcher");
  }
  return rules;
}

absl::StatusOr<uint64_t> ParseSeriesCount(std::string_view text) {
  if (const std::optional<uint64_t> count = ParseWhole<uint64_t>(text)) return *count;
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

absl::StatusOr<ValueLimits> ParseValueLimits(const YAML::Node& mapping) {
  ValueLimits limits;
  MR_ASSIGN(limits.series, ParseField(mapping, "series", ParseSeriesCount));
  const YAML::Node exceptions = mapping["except"];
  if (!IsGiven(exceptions)) return limits;
  if (!exceptions.IsMap())
    return FaultAt(exceptions.Mark(), "except must map values to numbers of series");
  for (const auto& entry : exceptions) {
    const std::string& value = entry.first.Scalar();
    if (value.empty())
      return FaultAt(entry.first.Mark(), "except: a value must be text, and not empty");
    const absl::StatusOr<uint64_t> series = ParseSeriesCount(entry.second.Scalar());
    if (!series.ok())
      return FaultAt(entry.first.Mark(), Cat(Quote(value), ": ", series.status().message()));
    if (!limits.exceptions.emplace(value, *series).second)
      return FaultAt(entry.first.Mark(), Cat(Quote(value), " is there twice"));
  }
  return limits;
}

absl::StatusOr<SeriesLimits> ParseLimits(const YAML::Node& mapping) {
  SeriesLimits limits;
  if (!IsGiven(mapping)) return limits;
  MR_TRY(CheckKeys(mapping, {"series", "per_metric", "per_label", "idle_timeout"}));
  if (mapping["series"]) {
    MR_ASSIGN(limits.series, ParseField(mapping, "series", ParseSeriesCount));
  }
  if (mapping["idle_timeout"]) {
    MR_ASSIGN(limits.idle_ms, ParseField(mapping, "idle_timeout", ParseIdleTime));
  }
  if (const YAML::Node per_metric = mapping["per_metric"]; IsGiven(per_metric)) {
    MR_TRY(CheckKeys(per_metric, {"series", "except"}));
    MR_ASSIGN(limits.per_label[std::string(kMetricNameLabel)], ParseValueLimits(per_metric));
  }
  const YAML::Node per_label = mapping["per_label"];
  if (!IsGiven(per_label)) return limits;
  if (!per_label.IsSequence())
    return FaultAt(per_label.Mark(), "per_label must be a list of limits");
  for (const YAML::Node& entry : per_label) {
    MR_TRY(CheckKeys(entry, {"label", "series", "except"}));
    MR_ASSIGN(const std::string label, ParseField(entry, "label", ParseLimitedLabel));
    if (limits.per_label.contains(label))
      return FaultAt(entry.Mark(), Cat("label ", Quote(label), " is there twice"));
    MR_ASSIGN(limits.per_label[label], ParseValueLimits(entry));
  }
  return limits;
}

absl::StatusOr<std::vector<Selector>> ParseDrop(const YAML::Node& list) {
  std::vector<Selector> selectors;
  if (!IsGiven(list)) return selectors;
  if (!list.IsSequence()) return FaultAt(list.Mark(), "drop must be a list of rules");
  for (const YAML::Node& entry : list) {
    MR_TRY(CheckKeys(entry, {"selector"}));
    MR_ASSIGN(selectors.emplace_back(), ParseField(entry, "selector", ParseSelector));
    // As in PromQL. A mistyped {env!="prod"} would discard nearly everything, and answer 204.
    if (Matches(selectors.back(), {}))
      return FaultAt(entry.Mark(), "selector needs a matcher that an absent label does not fit");
  }
  return selectors;
}

}  // namespace

absl::StatusOr<Config> ParseConfig(std::string_view yaml) {
  try {
    Config config;
    // yaml-cpp takes no lone CR for a line's end, so one comment would hide all the rules.
    const std::vector<YAML::Node> documents =
        YAML::LoadAll(absl::StrReplaceAll(ToAbsl(yaml), {{"\r\n", "\n"}, {"\r", "\n"}}));
    if (documents.size() > 1) return FaultAt(documents[1].Mark(), "a second YAML document begins");
    if (documents.empty() || documents[0].IsNull()) return config;
    MR_TRY(CheckKeys(documents[0], {"retention", "limits", "drop"}));
    MR_ASSIGN(config.retention, ParseRetention(documents[0]["retention"]));
    MR_ASSIGN(config.series.limits, ParseLimits(documents[0]["limits"]));
    MR_ASSIGN(config.series.drop, ParseDrop(documents[0]["drop"]));
    return config;
  } catch (const YAML::Exception& error) {
    return FaultAt(error.mark, error.msg);
  }
}

absl::StatusOr<Config> LoadConfig(const std::string& path) {
  MR_ASSIGN(const std::string yaml, ReadFile(PosixFileSystem(), path));
  absl::StatusOr<Config> config = ParseConfig(yaml);
  MR_TRY(Annotate(config.status(), path));
  return config;
}

}  // namespace millrace
