#include "config/rule_file.h"

#include <glob.h>

#include <cerrno>
#include <filesystem>
#include <set>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/yaml.h>

#include "base/log.h"
#include "base/text_scan.h"
#include "http/auth/tenants.h"
#include "io/files.h"
#include "promql/parser/printer.h"

namespace millrace::config {
namespace {

using TextsByName = std::map<std::string, YamlValue>;

// Go's time.Duration ends at 292 years.
absl::StatusOr<int64_t> ParseRuleDuration(std::string_view text) {
  MR_ASSIGN(const int64_t ms, ParseDurationMs(text));
  if (ms > INT64_MAX / 1'000'000) return absl::InvalidArgumentError("the duration is too long");
  return ms;
}

absl::StatusOr<int64_t> RuleDurationOr(const YamlValue& value, int64_t if_absent) {
  return value.is_set() ? value.Parse(ParseRuleDuration) : if_absent;
}

// Zero counts as absent.
absl::StatusOr<int64_t> RuleIntervalOr(const YamlValue& value, int64_t if_absent) {
  MR_ASSIGN(const int64_t ms, RuleDurationOr(value, 0));
  return ms > 0 ? ms : if_absent;
}

absl::StatusOr<int64_t> ParseRuleLimit(std::string_view text) {
  if (const std::optional<int64_t> limit = ParseInt<int64_t>(text)) return *limit;
  return absl::InvalidArgumentError(Cat(Quote(text), " is not a whole number"));
}

absl::StatusOr<std::string> Utf8Text(const YamlValue& value) {
  MR_ASSIGN(std::string text, value.Text());
  if (!IsValidUtf8(text)) return value.Error("it is not UTF-8");
  return text;
}

absl::StatusOr<TextsByName> ReadRuleLabels(const YamlValue& value) {
  MR_ASSIGN(YamlMapping labels, value.Mapping());
  if (const auto name = labels.entries.find("__name__"); name != labels.entries.end())
    return name->second.Error("a label cannot be named __name__");
  return std::move(labels.entries);
}

absl::StatusOr<Labels> AsLabels(const TextsByName& entries) {
  std::vector<std::string> texts;
  texts.reserve(entries.size());
  std::vector<LabelView> labels;
  for (const auto& [name, value] : entries) {
    if (!IsValidUtf8(name)) return value.Error("the name is not UTF-8");
    MR_ASSIGN(texts.emplace_back(), Utf8Text(value));
    labels.push_back({name, texts.back()});
  }
  return Labels(labels);
}

class RuleFileParser {
 public:
  RuleFileParser(const rules::Globals& globals, const promql::ParseOptions& options,
                 size_t file_bytes)
      : globals_(globals), options_(options), bytes_left_(4 * file_bytes + (4 << 20)) {}

  absl::StatusOr<rules::GroupSpec> Group(const YamlValue& entry) {
    MR_ASSIGN(const YamlMapping keys,
              entry.Mapping({"name", "interval", "query_offset", "limit", "labels", "rules"}));
    rules::GroupSpec group;
    MR_ASSIGN(group.name, Utf8Text(keys["name"]));
    if (group.name.empty()) return keys["name"].Error("a group needs a name");
    if (!names_.insert(group.name).second)
      return keys["name"].Error(Cat("the group ", Quote(group.name), " is in this file twice"));
    MR_ASSIGN(group.interval_ms, RuleIntervalOr(keys["interval"], globals_.interval_ms));
    MR_ASSIGN(group.offset_ms, RuleDurationOr(keys["query_offset"], globals_.offset_ms));
    if (keys["limit"].is_set()) {
      MR_ASSIGN(const int64_t limit, keys["limit"].Parse(ParseRuleLimit));
      group.limit = std::max<int64_t>(limit, 0);
    }
    MR_ASSIGN(const TextsByName labels, ReadRuleLabels(keys["labels"]));
    MR_TRY(Texts(labels, entry).status());
    MR_ASSIGN(const std::vector<YamlValue> list, keys["rules"].List());
    for (const YamlValue& rule : list) {
      MR_ASSIGN(group.rules.emplace_back(), Rule(rule, labels));
    }
    return group;
  }

 private:
  // Aliases can make a small file stand for a huge one.
  absl::Status Spend(size_t bytes, const YamlValue& where) {
    constexpr size_t kBytesPerEntry = 8;
    if (bytes + kBytesPerEntry > bytes_left_)
      return where.Error("aliases and group labels repeat too much of the file; split it");
    bytes_left_ -= bytes + kBytesPerEntry;
    return absl::OkStatus();
  }

  absl::StatusOr<Labels> Texts(const TextsByName& entries, const YamlValue& where) {
    for (const auto& [name, value] : entries)
      MR_TRY(Spend(name.size() + value.Text().value_or("").size(), where));
    return AsLabels(entries);
  }

  static absl::StatusOr<std::vector<gotemplate::Template>> Templates(const TextsByName& entries,
                                                                     const std::string& alert) {
    std::vector<gotemplate::Template> templates;
    for (const auto& [name, value] : entries) {
      MR_ASSIGN(const std::string text, value.Text());
      const auto parsed = gotemplate::Template::Parse("__alert_" + alert, text);
      if (!parsed.ok()) return value.Error(std::string(parsed.status().message()));
      templates.push_back(*parsed);
    }
    return templates;
  }

  absl::Status ReadExpression(const YamlValue& value, rules::RuleSpec& rule) {
    MR_ASSIGN(const std::string text, value.Text());
    if (text.empty()) return value.Error("a rule needs an expression");
    MR_TRY(Spend(text.size() + rule.name.size(), value));
    absl::StatusOr<promql::ExprPtr> expr = promql::ParseQuery(text, options_);
    if (!expr.ok()) return value.Error(std::string(expr.status().message()));
    rule.query = promql::FormatExpr(**expr);
    rule.text = text;
    rule.expr = *std::move(expr);
    return absl::OkStatus();
  }

  absl::StatusOr<rules::RuleSpec> Rule(const YamlValue& entry, const TextsByName& group_labels) {
    MR_ASSIGN(const YamlMapping keys, entry.Mapping({"record", "alert", "expr", "for",
                                                     "keep_firing_for", "labels", "annotations"}));
    MR_ASSIGN(const std::string record, Utf8Text(keys["record"]));
    MR_ASSIGN(const std::string alert, Utf8Text(keys["alert"]));
    if (record.empty() == alert.empty())
      return entry.Error("a rule needs either `record` or `alert`");
    rules::RuleSpec rule = {.is_alert = record.empty(), .name = record + alert};
    MR_TRY(ReadExpression(keys["expr"], rule));
    MR_ASSIGN(TextsByName labels, ReadRuleLabels(keys["labels"]));
    labels.insert(group_labels.begin(), group_labels.end());
    MR_ASSIGN(rule.labels, Texts(labels, entry));
    MR_ASSIGN(const YamlMapping annotations, keys["annotations"].Mapping());
    MR_ASSIGN(rule.annotations, Texts(annotations.entries, entry));
    MR_ASSIGN(rule.for_ms, RuleDurationOr(keys["for"], 0));
    MR_ASSIGN(rule.keep_firing_ms, RuleDurationOr(keys["keep_firing_for"], 0));
    if (rule.is_alert) {
      MR_ASSIGN(rule.label_templates, Templates(labels, alert));
      MR_ASSIGN(rule.annotation_templates, Templates(annotations.entries, alert));
      return rule;
    }
    const char* const misplaced = !annotations.entries.empty() ? "annotations"
                                  : rule.for_ms != 0           ? "for"
                                  : rule.keep_firing_ms != 0   ? "keep_firing_for"
                                                               : nullptr;
    if (misplaced != nullptr) return keys[misplaced].Error("a recording rule cannot have it");
    if (record.find_first_of("{}") != std::string::npos)
      return keys["record"].Error("the name has braces; should it be in `expr`?");
    return rule;
  }

  const rules::Globals& globals_;
  const promql::ParseOptions& options_;
  size_t bytes_left_;
  std::set<std::string> names_;
};

// In order. A folder that cannot be read is an error, or its alerts would vanish in silence.
absl::StatusOr<std::vector<std::string>> ExpandPattern(const std::filesystem::path& folder,
                                                       const std::string& pattern) {
  if (pattern.find_first_of("*?[") == std::string::npos)
    return std::vector{(folder / pattern).lexically_normal().string()};
  const std::filesystem::path escaped = absl::StrReplaceAll(
      folder.string(), {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
  glob_t found = {};
  const absl::Cleanup release = [&found] { globfree(&found); };
  const auto is_fatal = [](const char*, int error) -> int {
    return error != ENOENT && error != ENOTDIR;
  };
  const int outcome = glob((escaped / pattern).c_str(), 0, is_fatal, &found);
  if (outcome != 0 && outcome != GLOB_NOMATCH)
    return absl::InternalError(Cat("cannot list the rule files of ", Quote(pattern)));
  std::vector<std::string> paths;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc))
    paths.push_back(std::filesystem::path(path).lexically_normal());
  return paths;
}

// No error, since a folder of rules may be empty. But a typo would silence alerts.
void WarnOfNoRuleFile(const std::filesystem::path& pattern, const std::string& tenant) {
  Log(LogLevel::kWarn, "a pattern matches no rule file",
      {{"key", tenant.empty() ? "rule_files" : "tenant_rule_files." + tenant},
       {"pattern", pattern.lexically_normal().string()}});
}

absl::StatusOr<std::vector<std::string>> ReadPatterns(const YamlValue& value) {
  MR_ASSIGN(std::vector<std::string> patterns, value.Texts());
  if (std::ranges::count(patterns, "") > 0) return value.Error("a path is empty");
  return patterns;
}

}  // namespace

absl::StatusOr<RuleSettings> ParseRuleSettings(const YamlMapping& keys) {
  RuleSettings settings;
  rules::Globals& globals = settings.globals;
  MR_ASSIGN(
      const YamlMapping global,
      keys["global"].Mapping({"evaluation_interval", "rule_query_offset", "external_labels"}));
  MR_ASSIGN(globals.interval_ms,
            RuleIntervalOr(global["evaluation_interval"], globals.interval_ms));
  MR_ASSIGN(globals.offset_ms, RuleDurationOr(global["rule_query_offset"], globals.offset_ms));
  MR_ASSIGN(TextsByName external, ReadRuleLabels(global["external_labels"]));
  std::erase_if(external, [](const auto& one) { return one.second.Text().value_or("?").empty(); });
  MR_ASSIGN(globals.external_labels, AsLabels(external));

  if (keys["rule_files"].is_set()) {
    MR_ASSIGN(settings.files[""], ReadPatterns(keys["rule_files"]));
  }
  MR_ASSIGN(const YamlMapping tenants, keys["tenant_rule_files"].Mapping());
  for (const auto& [tenant, patterns] : tenants.entries) {
    if (const absl::Status valid = http::CheckTenantName(tenant); !valid.ok())
      return patterns.Error(std::string(valid.message()));
    MR_ASSIGN(settings.files[tenant], ReadPatterns(patterns));
  }
  return settings;
}

void AddRuleSettings(const RuleSettings& settings, YAML::Node& root) {
  if (const rules::Globals& globals = settings.globals; globals != rules::Globals()) {
    root["global"]["evaluation_interval"] = FormatDuration(globals.interval_ms);
    root["global"]["rule_query_offset"] = FormatDuration(globals.offset_ms);
    for (const auto& [name, value] : globals.external_labels.view())
      root["global"]["external_labels"][std::string(name)] = std::string(value);
  }
  for (const auto& [tenant, patterns] : settings.files) {
    if (tenant.empty()) {
      root["rule_files"] = patterns;
    } else {
      root["tenant_rule_files"][tenant] = patterns;
    }
  }
}

absl::StatusOr<std::vector<rules::GroupSpec>> ParseRuleFile(std::string_view yaml,
                                                            const rules::Globals& globals,
                                                            const promql::ParseOptions& options) {
  MR_ASSIGN(const YamlValue document, YamlValue::Load(yaml, YamlContent::kPublic));
  MR_ASSIGN(const YamlMapping keys, document.Mapping({"groups"}));
  MR_ASSIGN(const std::vector<YamlValue> list, keys["groups"].List());
  RuleFileParser parser(globals, options, yaml.size());
  std::vector<rules::GroupSpec> groups;
  for (const YamlValue& entry : list) {
    MR_ASSIGN(groups.emplace_back(), parser.Group(entry));
  }
  return groups;
}

absl::StatusOr<std::vector<rules::GroupSpec>> LoadRuleFiles(const RuleSettings& settings,
                                                            const std::string& config_file,
                                                            const promql::ParseOptions& options) {
  const std::filesystem::path folder = std::filesystem::path(config_file).parent_path();
  std::vector<rules::GroupSpec> all;
  // Tenants come first. A file of theirs that `rule_files` matches too must not read every series.
  std::set<std::string> of_tenants;
  const auto load = [&](const std::string& tenant, const std::vector<std::string>& patterns) {
    std::set<std::string> seen;
    for (const std::string& pattern : patterns) {
      MR_ASSIGN(const std::vector<std::string> paths, ExpandPattern(folder, pattern));
      if (paths.empty()) WarnOfNoRuleFile(folder / pattern, tenant);
      for (const std::string& path : paths) {
        if (!seen.insert(path).second) continue;
        if (!tenant.empty()) of_tenants.insert(path);
        if (tenant.empty() && of_tenants.contains(path)) {
          return absl::InvalidArgumentError(
              Cat(path, ": both rule_files and tenant_rule_files name it"));
        }
        MR_ASSIGN(const std::string yaml, io::ReadFile(io::PosixFileSystem(), path));
        auto groups = ParseRuleFile(yaml, settings.globals, options);
        MR_TRY(Annotate(groups.status(), path));
        for (rules::GroupSpec& group : *groups) {
          group.file = path;
          group.tenant = tenant;
          all.push_back(std::move(group));
        }
      }
    }
    return absl::OkStatus();
  };
  for (const auto& [tenant, patterns] : settings.files) {
    if (!tenant.empty()) MR_TRY(load(tenant, patterns));
  }
  if (settings.files.contains("")) MR_TRY(load("", settings.files.at("")));
  std::ranges::stable_sort(all, {}, &rules::GroupSpec::tenant);
  return all;
}

}  // namespace millrace::config
