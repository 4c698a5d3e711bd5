#include "config/otlp_settings_text.h"

#include <array>
#include <utility>

#include <absl/strings/ascii.h>
#include <yaml-cpp/yaml.h>

namespace millrace::config {
namespace {

using otlp::Settings;

constexpr auto kOtlpSwitches = std::to_array<std::pair<const char*, bool Settings::*>>({
    {"promote_all_resource_attributes", &Settings::promote_all_resource_attributes},
    {"keep_identifying_resource_attributes", &Settings::keep_identifying_resource_attributes},
    {"convert_histograms_to_nhcb", &Settings::convert_histograms_to_nhcb},
    {"promote_scope_metadata", &Settings::promote_scope_metadata},
    {"label_name_underscore_sanitization", &Settings::label_name_underscore_sanitization},
    {"label_name_preserve_multiple_underscores",
     &Settings::label_name_preserve_multiple_underscores},
});

// Whether each escapes names, and whether it adds suffixes.
std::map<std::string, std::pair<bool, bool>> TranslationStrategies() {
  return {{"UnderscoreEscapingWithSuffixes", {true, true}},
          {"UnderscoreEscapingWithoutSuffixes", {true, false}},
          {"NoUTF8EscapingWithSuffixes", {false, true}},
          {"NoTranslation", {false, false}}};
}

const char* KeyOfAttributeList(bool promotes_all) {
  return promotes_all ? "ignore_resource_attributes" : "promote_resource_attributes";
}

absl::Status ReadAttributeList(const YamlMapping& keys, Settings& settings) {
  const bool promotes_all = settings.promote_all_resource_attributes;
  const YamlValue other = keys[KeyOfAttributeList(!promotes_all)];
  MR_ASSIGN(const std::vector<std::string> misplaced, other.Texts());
  if (!misplaced.empty()) {
    return other.Error(promotes_all ? "cannot be used with promote_all_resource_attributes"
                                    : "needs promote_all_resource_attributes: true");
  }
  const YamlValue list = keys[KeyOfAttributeList(promotes_all)];
  MR_ASSIGN(std::vector<std::string> names, list.Texts());
  for (std::string& name : names) {
    absl::StripAsciiWhitespace(&name);
    if (name.empty()) return list.Error("an attribute's name is empty");
    if (!settings.listed_resource_attributes.insert(name).second)
      return list.Error(Cat(Quote(name), " is there twice"));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Settings> ParseOtlpSettings(const YamlValue& section) {
  std::vector<std::string> known = {"translation_strategy", KeyOfAttributeList(false),
                                    KeyOfAttributeList(true)};
  for (const auto& [key, field] : kOtlpSwitches) known.emplace_back(key);
  MR_ASSIGN(const YamlMapping keys, section.Mapping(known));
  Settings settings;
  for (const auto& [key, field] : kOtlpSwitches) {
    MR_ASSIGN(settings.*field, keys[key].Bool(settings.*field));
  }
  if (const YamlValue strategy = keys["translation_strategy"]; strategy.is_set()) {
    MR_ASSIGN(const auto chosen, strategy.Choice(TranslationStrategies()));
    std::tie(settings.escapes_names, settings.adds_suffixes) = chosen;
  }
  MR_TRY(ReadAttributeList(keys, settings));
  return settings;
}

YAML::Node OtlpSettingsAsYaml(const Settings& settings) {
  YAML::Node node;
  for (const auto& [name, halves] : TranslationStrategies()) {
    if (halves == std::pair(settings.escapes_names, settings.adds_suffixes))
      node["translation_strategy"] = name;
  }
  for (const auto& [key, field] : kOtlpSwitches) node[key] = settings.*field;
  for (const std::string& name : settings.listed_resource_attributes)
    node[KeyOfAttributeList(settings.promote_all_resource_attributes)].push_back(name);
  return node;
}

}  // namespace millrace::config
