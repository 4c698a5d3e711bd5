#include "formats/queries/query_file.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"

namespace millrace::formats {
namespace {

using ::testing::ElementsAre;

constexpr QueryTimes kHourByMinutes = {{0, kHourMs}, kMinuteMs};

std::vector<std::string> SavedIn(std::string_view text, const VariableValues& given = {}) {
  std::vector<std::string> lines;
  for (const SavedQuery& query : Must(ReadSavedQueries(text, given, kHourByMinutes)))
    lines.push_back(Cat(query.place, ": ", query.obstacle.empty() ? query.text : query.obstacle));
  return lines;
}

std::string ExpandedWith(std::string_view variable, std::string_view query,
                         const VariableValues& given = {}) {
  const std::string dashboard =
      Cat(R"({"templating": {"list": [{"name": "v", )", variable,
          R"(}]}, "panels": [{"targets": [{"expr": )", Quote(query), "}]}]}");
  return SavedIn(dashboard, given).at(0).substr(2);
}

TEST(SavedQueries, AreFoundInRowsAndWrappersButNotForOtherSources) {
  EXPECT_THAT(SavedIn(R"({"dashboard": {"title": "D", "panels": [
      {"title": "Row", "panels": [{"title": "P", "targets": [{"refId": "A", "expr": "a"}, {"expr": ""}]}]},
      {"title": "Mixed", "datasource": {"type": "datasource"}, "targets": [
        {"datasource": {"type": "loki"}, "expr": "no"},
        {"datasource": {"type": "victoriametrics-metrics-datasource"}, "expr": "b"}]}]}})"),
              ElementsAre("P, A: a", "Mixed: b"));
  EXPECT_THAT(SavedIn(R"({"spec": {
      "variables": [{"kind": "QueryVariable", "spec": {"name": "v", "current": {"value": "x"}}}],
      "elements": {"p": {"spec": {"title": "P", "queries": [
        {"query": {"kind": "DataQuery", "group": "prometheus", "spec": {"expr": "$v"}}},
        {"query": {"kind": "DataQuery", "group": "loki", "spec": {"expr": "no"}}}]}}}}})"),
              ElementsAre("P: x"));
  EXPECT_THAT(SavedIn(R"(
kind: VMRule
spec:
  groups:
    - rules: [{alert: A, expr: "a > $__range", annotations: {expr: no}}]
    - {type: vlogs, rules: [{record: r, expr: no}]}
---
kind: ConfigMap
data:
  d.json: '{"panels": [{"title": "P", "targets": [{"expr": "b[$__range]"}]}]}'
)"),
              ElementsAre("A: a > $__range", "P: b[1h]"));
}

TEST(SavedQueries, ReadAlikeHoweverTheFileWasSaved) {
  for (const std::string_view text : {"{\r\n\t\"expr\": \"a\"\r\n}", "---\r\nexpr: |\r\n  a\r\n"}) {
    std::string utf16 = "\xff\xfe";
    for (const char c : text) utf16 += {c, '\0'};
    for (const std::string& saved : {std::string(text), Cat("\xef\xbb\xbf", text), utf16})
      EXPECT_THAT(SavedIn(saved), ElementsAre(": a"));
  }
}

TEST(SavedQueries, ABrokenOrEndlessFileIsRefused) {
  const auto read = [](std::string_view text) {
    return ReadSavedQueries(text, {}, kHourByMinutes);
  };
  EXPECT_THAT(read("a: b\n---\nc: d\n e: f"),
              FailsWith(absl::StatusCode::kInvalidArgument, "line 4"));
  EXPECT_THAT(read("a: b\n---\ngroups:\n\t- name: g\n"),
              FailsWith(absl::StatusCode::kInvalidArgument, "line 4 is indented with a tab"));
  EXPECT_THAT(read("&a [*a]"), FailsWith(absl::StatusCode::kInvalidArgument, "nested"));
  EXPECT_THAT(read("caf\xe9: a"), FailsWith(absl::StatusCode::kInvalidArgument, "UTF-8"));
}

TEST(SavedQueries, ALibraryPanelIsNotPassedOverInSilence) {
  const std::string panels = R"("panels": [{"title": "CPU", "libraryPanel": {"uid": "x"}}])";
  const auto queries = Must(ReadSavedQueries("{" + panels + "}", {}, kHourByMinutes));
  ASSERT_EQ(queries.size(), 1);
  EXPECT_THAT(queries[0].obstacle, ::testing::HasSubstr("not in the file"));
  EXPECT_THAT(SavedIn("{" + panels +
                      R"(, "__elements": {"x": {"uid": "x", "model": )"
                      R"({"title": "CPU", "targets": [{"expr": "a"}]}}}})"),
              ElementsAre("CPU: a"));
}

TEST(GrafanaVariables, ExpandAsInGrafana) {
  const std::string one = R"("current": {"value": "a.b"})";
  const std::string two = R"("multi": true, "current": {"value": ["a.b", "c"]})";
  EXPECT_EQ(ExpandedWith(one, "$v ${v} [[v]] $vv $1 ${v"), "a.b a.b a.b $vv $1 ${v");
  EXPECT_EQ(ExpandedWith(one, "x[[[v]]] [$__rate_interval:$__interval] $__range_s"),
            "x[a.b] [1m15s:1m] 3600");
  EXPECT_EQ(ExpandedWith(two, "$v ${v:pipe} ${v:csv}"), R"((a\\.b|c) a.b|c a.b,c)");
  EXPECT_EQ(ExpandedWith(two, "$v", {{"v", {"d.e"}}}), R"(d\\.e)");
  EXPECT_EQ(ExpandedWith(R"("includeAll": true, "current": {"value": ["$__all"]})", "${v:regex}"),
            ".*");
  EXPECT_EQ(ExpandedWith(R"("includeAll": true, "allValue": ".+")", "$v"), ".+");
  EXPECT_EQ(ExpandedWith(R"("type": "interval", "query": "5m,1h")", "$v"), "5m");
  EXPECT_EQ(ExpandedWith(R"("current": {"value": "$__auto_interval_v"})", "$v"), "1m");
  EXPECT_THAT(ExpandedWith(R"("type": "query", "query": "up")", "$v"),
              ::testing::HasSubstr("--var=v=VALUE"));
}

}  // namespace
}  // namespace millrace::formats
