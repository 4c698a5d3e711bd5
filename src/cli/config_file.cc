#include "cli/config_file.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <utility>

#include <absl/strings/str_join.h>
#include <yaml-cpp/yaml.h>

#include "base/text.h"
#include "io/files.h"
#include "model/selector_text.h"

namespace millrace {
namespace {

absl::Status FaultAt(const YAML::Mark& mark, std::string_view cause) {
  return absl::InvalidArgumentError(Cat("line ", mark.line + 1, ": ", cause));
}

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
  if (!node || node.IsNull()) return FaultAt(mapping.Mark(), Cat(key, " is missing"));
  if (!node.IsScalar()) return FaultAt(node.Mark(), Cat(key, " must be text; put it in quotes"));
  absl::StatusOr<T> value = parse(node.Scalar());
  if (!value.ok()) return FaultAt(node.Mark(), Cat(key, ": ", value.status().message()));
  return value;
}

absl::StatusOr<std::vector<RetentionRule>> ParseRetention(const YAML::Node& list) {
  std::vector<RetentionRule> rules;
  if (!list || list.IsNull()) return rules;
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

}  // namespace

absl::StatusOr<Config> ParseConfig(std::string_view yaml) {
  try {
    Config config;
    const std::vector<YAML::Node> documents = YAML::LoadAll(std::string(yaml));
    if (documents.size() > 1) return FaultAt(documents[1].Mark(), "a second YAML document begins");
    if (documents.empty() || documents[0].IsNull()) return config;
    MR_TRY(CheckKeys(documents[0], {"retention"}));
    MR_ASSIGN(config.retention, ParseRetention(documents[0]["retention"]));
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
