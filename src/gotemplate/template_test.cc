// tests/test_rules_differential.py compares many more templates with Prometheus.

#include "gotemplate/template.h"

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "model/testing/label_text.h"

namespace millrace::gotemplate {
namespace {

using absl::StatusCode;

absl::StatusOr<std::vector<Sample>> AnswerQuery(std::string_view query) {
  if (query == "slow") return absl::DeadlineExceededError("too slow");
  if (query == "none") return std::vector<Sample>();
  return std::vector<Sample>{{LabelsOf(R"(m{id="b"})"), 2}, {LabelsOf(R"(m{id="a"})"), 1.5}};
}

absl::StatusOr<std::string> Expanded(std::string_view text, const Limits& limits = {}) {
  const Labels labels = LabelsOf(R"(up{instance="db.example.org:9100",job="api"})");
  const Labels external = LabelsOf(R"({zone="eu"})");
  MR_ASSIGN(const Template parsed, Template::Parse("t", text));
  return parsed.Expand({.labels = labels.view(),
                        .value = 1234567.5,
                        .external_labels = external.view(),
                        .external_url = "https://example.org/m",
                        .time_ms = 1'700'000'000'500,
                        .query = AnswerQuery,
                        .limits = limits});
}

void ExpectEach(std::initializer_list<std::pair<const char*, const char*>> cases) {
  for (const auto& [text, expected] : cases) {
    const absl::StatusOr<std::string> got = Expanded(text);
    EXPECT_EQ(got.value_or(got.status().ToString()), expected) << text;
  }
}

std::string Repeated(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(Template, SeesTheAlert) {
  ExpectEach({{"", ""},
              {"plain }} text", "plain }} text"},
              {"{{ $labels.job }} {{ .Labels.absent }}|{{ $value }}", "api |1.2345675e+06"},
              {"{{ $externalLabels }} {{ $externalURL }}", "map[zone:eu] https://example.org/m"},
              {"{{ pathPrefix }} {{ now }}", "/m 1.7000000005e+09"}});
}

TEST(Template, FollowsTheControlStructures) {
  ExpectEach({{"a \n{{- /* x */ -}}\t b {{- 1 -}} c {{-1}}", "ab1c -1"},
              {"{{ if 0 }}a{{ else if `` }}b{{ else }}c{{ end }}", "c"},
              {"{{ with 0 }}a{{ else with 7 }}{{ . }}{{ $.Labels.job }}{{ end }}", "7api"},
              {"{{ range $k, $v := $externalLabels }}{{ $k }}={{ $v }}{{ end }}", "zone=eu"},
              {"{{ range 9 }}{{ if eq . 1 }}{{ continue }}{{ end }}{{ . }}"
               "{{ if eq . 3 }}{{ break }}{{ end }}{{ end }}",
               "023"},
              {R"({{ range query "none" }}a{{ else }}b{{ end }})", "b"},
              {"{{ $x := 1 }}{{ if 1 }}{{ $x = 2 }}{{ $x := print $x 3 }}{{ $x }}{{ end }}{{ $x }}",
               "2 32"},
              {R"({{ template "d" args 1 }}{{ define "d" }}{{ .arg0 }} {{ .arg1 }}{{ end }})",
               "1 <no value>"},
              {R"({{ block "b" 5 }}{{ $ }}{{ end }})", "5"},
              {R"({{ or 0 "a" (query "slow") }} {{ and 1 0 (query "slow") }})", "a 0"}});
}

TEST(Template, ScopesVariablesAndJumpsAsGoDoes) {
  ExpectEach(
      {{"{{ $x := 1 }}{{ if false }}{{ $x := 2 }}{{ else }}{{ $x }}{{ end }}", "1"},
       {"{{ if $x := 0 }}{{ else if $y := 3 }}{{ $x }}{{ $y }}{{ end }}", "03"},
       {"{{ if true }}{{ $x := 2 }}a{{ else }}{{ $x }}{{ end }}", "a"},
       {"{{ if false }}{{ $y = 2 }}{{ end }}a", "a"},
       {"{{ range 3 }}{{ . }}{{ range 0 }}{{ else }}{{ break }}{{ end }}x{{ end }}", "0x1x2x"},
       {"{{ range 3 }}{{ . }}{{ range 0 }}{{ else }}{{ continue }}{{ end }}x{{ end }}", "012"}});
  for (const char* text : {"{{ if false }}{{ $x := 2 }}{{ else }}{{ $x }}{{ end }}", "{{ $y = 2 }}",
                           "{{ $y := $y }}", "{{ or 1 ($x := 2) }}{{ $x }}"}) {
    EXPECT_THAT(Must(Template::Parse("t", text)).Expand({}),
                FailsWith(StatusCode::kInvalidArgument, "variable"));
  }
}

TEST(Template, AChainOfElseIfIsNotNested) {
  const std::string chain = "{{ if 0 }}" + Repeated("{{ else if 0 }}", 999);
  EXPECT_EQ(Must(Expanded(chain + "{{ else if 1 }}a{{ else }}b{{ end }}")), "a");
  EXPECT_EQ(Must(Expanded(chain + "{{ else }}b{{ end }}")), "b");
}

TEST(Template, FormatsAsGoDoes) {
  ExpectEach(
      {{R"({{ printf "%08.2f|%-5s|%+d|%#x|%q" -1.5 "é" 3 255 "a\n" }})",
        R"(-0001.50|é    |+3|0xff|"a\n")"},
       {R"({{ printf "%x %.0x" 1.5 -3725.25 }})", "0x1.8p+00 -0x1p+12"},
       {R"({{ printf "%d %.1f %s" 1.5 "abc" }})", "%!d(float64=1.5) %!f(string=a) %!s(MISSING)"},
       {R"({{ printf "%[2]*[1]d" 1 3 }}{{ printf "" 1 nil }})", "  1%!(EXTRA int=1, <nil>)"},
       {R"({{ printf "%[1]2d|%5.2T" 1 }})", "%!d(BADINDEX)|   in"},
       {R"({{ printf "%1000001d" 1 | len }} {{ humanize "1_0" }} {{ 0x_f }})", "1000001 10 15"},
       {"{{ print 1 2 `a` 0x10 1e3 'a' }}", "1 2a16 1000 97"},
       {"{{ humanize $value }} {{ humanize1024 `2048` }} {{ humanize 0.002 }}", "1.235M 2ki 2m"},
       {"{{ humanizeDuration 3600 }} {{ humanizeDuration 0.5 }} {{ toDuration 90.5 }}",
        "1h 0m 0s 500ms 1m30.5s"},
       {"{{ humanizeTimestamp now }}", "2023-11-14 22:13:20.5 +0000 UTC"},
       {R"({{ (toTime 0).AddDate 0 1 2 | printf "%s" }})", "1970-02-03 00:00:00 +0000 UTC"},
       {R"({{ (toTime now).Format "Mon Jan _2 3:04pm .000 Z07:00" }})",
        "Tue Nov 14 10:13pm .500 Z"}});
}

TEST(Template, ChangesText) {
  ExpectEach(
      {{"{{ $labels.instance | stripDomain }} {{ stripPort `[::1]:80` }}", "db:9100 ::1"},
       {"{{ title `élan it's a_b x-ray` }} {{ toUpper `é` }}", "Élan It's A_b X-Ray É"},
       {"{{ reReplaceAll `a*` `-` `baacé` }}", "-b-c-é-"},
       {R"({{ match "a.b" "a\nb" }} {{ reReplaceAll `(\w)(\w)` `$2$1` "abc" }})", "false bac"},
       {"{{ title `ßa ﬁn ǆa ა` }}", "Ssa Fin ǅa ა"},
       {"{{ reReplaceAll `(?<n>a)[(?<]\\Q(?<\\E` `${n}$1é.` `a<(?<` }} {{ match `[(?<]` `P` }}",
        "a. false"},
       {"{{ slice `é` 1 }}", "\uFFFD"}});
}

TEST(Template, QueriesAndPassesOnTheirErrors) {
  ExpectEach({{R"({{ range query "m" | sortByLabel "id" }}{{ .Labels.id }}{{ value . }}{{ end }})",
               "a1.5b2"}});
  EXPECT_THAT(Expanded(R"({{ query "slow" }})"),
              FailsWith(StatusCode::kDeadlineExceeded, "error calling query: too slow"));
}

TEST(Template, ShowsAHistogram) {
  const promql::FloatHistogram histogram = {.count = 2, .sum = 3, .positive = {{1, 2}}};
  EXPECT_EQ(Must(Template::Parse("t", "{{ $value }} {{ $value.Sum }}"))
                .ExpandOrExplain({.histogram = &histogram}),
            "{count:2, sum:3, (1,2]:2} 3");
}

TEST(Template, NamesTheLineOfASyntaxError) {
  const std::pair<const char*, const char*> cases[] = {
      {"\n{{ nope }}", R"(template t: line 2: function "nope" not defined)"},
      {"{{ if 1 }}\n\n", "line 1: this has no {{end}}"},
      {"{{ if 1 }}{{ $x := 1 }}{{ end }}{{ $x }}", "undefined variable"},
      {R"({{ define "d" }}{{ $labels }}{{ end }})", "undefined variable"},
      {R"({{ range 1 }}{{ block "b" 1 }}{{ break }}{{ end }}{{ end }})", "outside a {{range}}"},
      {R"({{ define "d" }}a{{ end }}{{ define "d" }}b{{ end }})", "defined twice"},
      {"{{ end }}", "unexpected {{end}}"},
      {"{{ $value", "unclosed action"},
      {"{{ $value }", "unexpected \"}\""},
      {"{{ }}", "expected a value"},
      {"{{ (1 }}", "expected a value"},
      {"{{ 1 | 2 }}", "can follow a |"},
      {"{{ $labels.job，}}", "unexpected \"，\""},
      {"{{ 1__0 }}", "64-bit"},
      {"{{ 'ab' }}", "double quotes"},
      {R"({{ "\d" }})", "unknown escape"},
      {"{{ 99999999999999999999 }}", "64-bit"}};
  for (const auto& [text, cause] : cases)
    EXPECT_THAT(Template::Parse("t", text).status(),
                FailsWith(StatusCode::kInvalidArgument, cause));
}

TEST(Template, AnErrorInTheExpansionBecomesItsText) {
  EXPECT_EQ(Must(Template::Parse("t", "a\n{{ gt $value 1 }}")).ExpandOrExplain({}),
            "<error expanding template: error executing template t: line 2: error calling gt: "
            "incompatible types for comparison: float64 and int>");
}

TEST(Template, FailsWhereGoDoes) {
  for (const char* text : {"{{ humanize `0x10` }}", "{{ index nil }}"})
    EXPECT_THAT(Expanded(text), FailsWith(StatusCode::kInvalidArgument, "error calling"));
  const Template quoting = Must(Template::Parse("t", R"({{ match (printf "(%9999d" 1) "" }})"));
  EXPECT_LT(quoting.ExpandOrExplain({}).size(), 3000);
}

TEST(Template, DecodesThePathOfTheExternalUrl) {
  const Template prefix = Must(Template::Parse("t", "{{ pathPrefix }}"));
  EXPECT_EQ(prefix.ExpandOrExplain({.external_url = "http://a/b%20c%"}), "/b c%");
  EXPECT_EQ(prefix.ExpandOrExplain({.external_url = "http://a"}), "");
}

TEST(Template, StopsAtEachLimit) {
  const auto over = [](const char* cause) { return FailsWith(StatusCode::kOutOfRange, cause); };
  const char* const endless = "{{ range 9000000000000000000 }}{{ end }}";
  EXPECT_THAT(Expanded(endless, {.steps = 1000}), over("more than 1000 steps"));
  EXPECT_THAT(Expanded(endless, {.steps = INT64_MAX, .time_ms = 1}), over("longer than 1ms"));
  EXPECT_THAT(Expanded("{{ range 99 }}ab{{ end }}", {.text_bytes = 99}), over("longer than 99"));
  EXPECT_THAT(
      Expanded("{{ $s := `a` }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}", {.text_bytes = 999}),
      over("longer than 999"));
  EXPECT_THAT(Expanded("{{ $a := args }}{{ range 99 }}{{ $a = args $a $a }}{{ end }}{{ $a }}",
                       {.text_bytes = 999}),
              over("longer than 999"));
  EXPECT_THAT(
      Expanded(R"({{ range 99 }}{{ $s := printf "%999d" 1 }}{{ end }})", {.memory_bytes = 9999}),
      over("9999 bytes of memory"));
  EXPECT_THAT(Expanded(R"({{ range 50 }}{{ "\xff" }}{{ end }})", {.text_bytes = 99}),
              over("longer than 99"));
  EXPECT_THAT(Expanded("{{ match `a.{999}b|0.{999}c` (printf `%0999999d` 1) }}"),
              over("too large for a text of 999999 bytes"));
  EXPECT_THAT(Expanded(R"({{ define "r" }}{{ range . }}{{ template "r" $ }}{{ end }}{{ end }})"
                       R"({{ template "r" args)" +
                           Repeated(" 1", 999) + " }}",
                       {.steps = 9999}),
              over("more than 9999 steps"));
  EXPECT_THAT(Expanded("{{ range 9 }}{{ len (query `m`) }}{{ end }}", {.queries = 8}),
              over("more than 8 queries"));
  EXPECT_THAT(Expanded(R"({{ define "r" }}{{ template "r" }}{{ end }}{{ template "r" }})"),
              over("nested more than 500"));
  for (const std::string& deep : {"{{ " + Repeated("(", 999) + "}}", Repeated("{{ if 1 }}", 999),
                                  Repeated(R"({{ block "b" 1 }})", 999)}) {
    EXPECT_THAT(Expanded(deep), FailsWith(StatusCode::kInvalidArgument, "nested more than 200"));
  }
}

}  // namespace
}  // namespace millrace::gotemplate
