#include "config/relabel_text.h"

#include <algorithm>

#include <re2/re2.h>
#include <yaml-cpp/yaml.h>

#include "base/text_scan.h"
#include "model/regex_scope.h"

namespace millrace::config {
namespace {

using notifier::RelabelRule;

// In the order of RelabelRule::Action.
constexpr std::string_view kRelabelActions[] = {"replace",   "keep",      "drop",     "keepequal",
                                                "dropequal", "hashmod",   "labelmap", "labeldrop",
                                                "labelkeep", "lowercase", "uppercase"};

absl::StatusOr<RelabelRule::Action> ParseRelabelAction(std::string_view text) {
  std::string names;
  for (size_t i = 0; i < std::size(kRelabelActions); ++i) {
    if (EqualsIgnoreCase(text, kRelabelActions[i])) return static_cast<RelabelRule::Action>(i);
    names += Cat(i == 0 ? "" : ", ", kRelabelActions[i]);
  }
  return absl::InvalidArgumentError(Cat("expected one of: ", names));
}

absl::StatusOr<uint64_t> ParseModulus(std::string_view text) {
  const uint64_t modulus = ParseInt<uint64_t>(text).value_or(0);
  if (modulus == 0) return absl::InvalidArgumentError("expected a whole number of 1 or more");
  return modulus;
}

// Refuses what Prometheus does: a missing target, and keys that the action would ignore.
absl::Status CheckRelabelKeys(const RelabelRule& rule, const YamlMapping& keys) {
  using enum RelabelRule::Action;
  const auto is_one_of = [&rule](std::initializer_list<RelabelRule::Action> actions) {
    return std::ranges::find(actions, rule.action) != actions.end();
  };
  const bool compares = is_one_of({kKeepEqual, kDropEqual});
  const bool filters = is_one_of({kLabelDrop, kLabelKeep});
  const bool changes_case = is_one_of({kLowercase, kUppercase});
  if (rule.target_label.empty() && (compares || changes_case || is_one_of({kReplace, kHashMod})))
    return keys["target_label"].Error("a value is missing");
  const RelabelRule plain;
  const std::pair<const char*, bool> misplaced[] = {
      {"source_labels", filters && !rule.source_labels.empty()},
      {"target_label", filters && !rule.target_label.empty()},
      {"regex", compares && rule.pattern != plain.pattern},
      {"separator", (compares || filters) && rule.separator != plain.separator},
      {"replacement",
       (compares || filters || changes_case) && rule.replacement != plain.replacement}};
  for (const auto& [key, is_misplaced] : misplaced) {
    if (is_misplaced)
      return keys[key].Error(Cat("the action ", kRelabelActions[rule.action], " does not use it"));
  }
  return absl::OkStatus();
}

absl::StatusOr<RelabelRule> ParseRelabelRule(const YamlValue& entry) {
  MR_ASSIGN(const YamlMapping keys, entry.Mapping({"action", "source_labels", "separator", "regex",
                                                   "modulus", "target_label", "replacement"}));
  RelabelRule rule;
  if (keys["action"].is_set()) {
    MR_ASSIGN(rule.action, keys["action"].Parse(ParseRelabelAction));
  }
  if (rule.action == RelabelRule::kHashMod) {
    MR_ASSIGN(rule.modulus, keys["modulus"].Parse(ParseModulus));
  }
  MR_ASSIGN(rule.source_labels, keys["source_labels"].Texts());
  for (const auto& [key, text] : {std::pair("separator", &rule.separator),
                                  {"regex", &rule.pattern},
                                  {"target_label", &rule.target_label},
                                  {"replacement", &rule.replacement}}) {
    if (!keys.entries.contains(key)) continue;
    MR_ASSIGN(*text, keys[key].Text());
  }
  absl::StatusOr<std::unique_ptr<RE2>> regex = CompileRegex(Cat("^(?:", rule.pattern, ")$"));
  if (!regex.ok()) return keys["regex"].Error(std::string(regex.status().message()));
  rule.regex = *std::move(regex);
  MR_TRY(CheckRelabelKeys(rule, keys));
  return rule;
}

}  // namespace

absl::StatusOr<std::vector<RelabelRule>> ParseRelabelRules(const YamlValue& list) {
  MR_ASSIGN(const std::vector<YamlValue> entries, list.List());
  std::vector<RelabelRule> rules;
  for (const YamlValue& entry : entries) {
    MR_ASSIGN(rules.emplace_back(), ParseRelabelRule(entry));
  }
  return rules;
}

YAML::Node RelabelRulesAsYaml(const std::vector<RelabelRule>& rules) {
  const RelabelRule plain;
  YAML::Node list;
  for (const RelabelRule& rule : rules) {
    YAML::Node entry;
    entry["action"] = std::string(kRelabelActions[rule.action]);
    if (!rule.source_labels.empty()) entry["source_labels"] = rule.source_labels;
    if (rule.separator != plain.separator) entry["separator"] = rule.separator;
    if (rule.pattern != plain.pattern) entry["regex"] = rule.pattern;
    if (rule.modulus != 0) entry["modulus"] = rule.modulus;
    if (!rule.target_label.empty()) entry["target_label"] = rule.target_label;
    if (rule.replacement != plain.replacement) entry["replacement"] = rule.replacement;
    list.push_back(entry);
  }
  return list;
}

}  // namespace millrace::config
