#include "config/rule_file.h"

#include "base/testing/status_matchers.h"
#include "config/config_file.h"
#include "io/files.h"
#include "io/testing/temp_dir.h"
#include "model/testing/label_text.h"

namespace millrace::config {
namespace {

TEST(RuleFiles, GroupsTakeTheGlobalDefaultsAndRulesTheGroupsLabels) {
  const auto groups = Must(ParseRuleFile(R"(
groups:
  - name: usual
    interval: 0s
    labels: {team: a, tier: b}
    rules:
      - &rule {alert: Down, expr: 'up==0', for: 5m, labels: {team: c, code: 500}}
      - {<<: *rule, for: }
  - {name: own, interval: 5s, query_offset: 0s, limit: 3, rules: }
)",
                                         {.interval_ms = 7000, .offset_ms = 9000}, {}));
  EXPECT_EQ(groups.at(0).interval_ms, 7000);
  EXPECT_EQ(groups[0].offset_ms, 9000);
  EXPECT_EQ(groups[0].rules.at(0).query, "up == 0");
  EXPECT_EQ(groups[0].rules[0].labels, LabelsOf(R"({code="500",team="c",tier="b"})"));
  EXPECT_EQ(groups[0].rules[0].for_ms, 5 * kMinuteMs);
  EXPECT_EQ(groups[0].rules.at(1).for_ms, 0);
  EXPECT_EQ(groups.at(1).interval_ms, 5000);
  EXPECT_EQ(groups[1].offset_ms, 0);
  EXPECT_EQ(groups[1].limit, 3);
}

TEST(RuleFiles, AnErrorHasItsLineAndItsCause) {
  for (const auto& [rule, cause] : std::map<std::string, std::string>{
           {"{expr: up}", "either `record` or `alert`"},
           {"{record: a, alert: b, expr: up}", "either `record` or `alert`"},
           {"{record: a}", "needs an expression"},
           {"{record: a, expr: 'up +'}", "parse error"},
           {"{record: 'a{b}', expr: up}", "braces"},
           {"{record: a, expr: up, for: 1m}", "for: a recording rule cannot"},
           {"{record: a, expr: up, annotations: {a: b}}", "annotations: a recording rule cannot"},
           {"{record: a, expr: up, labels: {__name__: b}}", "__name__"},
           {"{alert: a, expr: up, for: 5}", "for: "},
           {"{alert: a, expr: up, for: 1000y}", "for: "},
           {"{alert: a, expr: up, annotation: {}}", "unknown key"},
           {"{alert: a, expr: up, annotations: {a: '{{ nothing }}'}}", "nothing"},
           {"{alert: \"\xff\", expr: up}", "UTF-8"}}) {
    const auto parsed = ParseRuleFile("groups:\n- name: g\n  rules:\n  - " + rule, {}, {});
    EXPECT_THAT(parsed, FailsWith(absl::StatusCode::kInvalidArgument, "line 4: ")) << rule;
    EXPECT_THAT(parsed, FailsWith(absl::StatusCode::kInvalidArgument, cause)) << rule;
  }
  EXPECT_THAT(ParseRuleFile("groups: [{name: a}, {name: a}]", {}, {}),
              FailsWith(absl::StatusCode::kInvalidArgument, "twice"));
}

TEST(RuleFiles, AliasesCannotMakeASmallFileHuge) {
  std::string yaml = Cat("groups: [{name: g, rules: [&r {record: a, expr: '1', labels: {a: ",
                         std::string(100'000, 'x'), "}}");
  for (int i = 0; i < 1000; ++i) yaml += ",*r";
  EXPECT_THAT(ParseRuleFile(yaml + "]}]", {}, {}),
              FailsWith(absl::StatusCode::kInvalidArgument, "repeat too much"));
}

TEST(RuleFiles, PathsStartAtTheConfigFileAndBelongToOneOwner) {
  const io::TempDir temp;
  const std::string dir = io::JoinPath(temp.path(), "a[1]");
  ASSERT_OK(io::MakeDirs(io::PosixFileSystem(), dir));
  for (const char* name : {"a.yml", "b.yml", "pay.rules"})
    ASSERT_OK(io::ReplaceFile(io::PosixFileSystem(), dir, name, "groups: [{name: g}]"));
  const auto load = [&](std::string_view yaml) {
    return LoadRuleFiles(Must(ParseConfig(yaml)).rules, io::JoinPath(dir, "config"), {});
  };
  const auto groups =
      Must(load("rule_files: [./b.yml, '*.yml', 'none/*']\ntenant_rule_files: {pay: [pay.rules]}"));
  ASSERT_EQ(groups.size(), 3);
  EXPECT_EQ(groups[0].file, io::JoinPath(dir, "b.yml"));
  EXPECT_EQ(groups[2].tenant, "pay");
  EXPECT_THAT(load("rule_files: [c.yml]"), FailsWith(absl::StatusCode::kNotFound, "c.yml"));
  EXPECT_THAT(load("rule_files: ['*']\ntenant_rule_files: {pay: [pay.rules]}"),
              FailsWith(absl::StatusCode::kInvalidArgument, "both rule_files and"));
}

}  // namespace
}  // namespace millrace::config
