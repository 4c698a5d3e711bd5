// The text of a template.

#include "gotemplate/template.h"

#include "base/text.h"
#include "fuzz/require.h"
#include "fuzz/target.h"

namespace millrace {
namespace {

constexpr LabelView kTemplateLabels[] = {{"instance", "db.example.org:9100"}, {"job", "größe"}};

absl::StatusOr<std::vector<gotemplate::Sample>> AnswerTemplateQuery(std::string_view query) {
  if (query.empty()) return absl::InvalidArgumentError("the query is empty");
  std::vector<gotemplate::Sample> samples(query.size() % 4, {Labels(kTemplateLabels), 1.5});
  if (samples.size() == 3) {
    samples[0] = {.histogram = std::make_shared<const promql::FloatHistogram>(
                      promql::FloatHistogram{.count = 2, .sum = 3, .positive = {{1, 2}}})};
  }
  return samples;
}

void FuzzTemplate(std::string_view input) {
  const auto parsed = gotemplate::Template::Parse("fuzz", input);
  if (!Succeeded(parsed.status(), {kBadInput})) return;
  // With time to spare, so that only the other limits decide.
  const gotemplate::Context context = {
      .labels = kTemplateLabels,
      .value = -1234.5678,
      .external_url = "https://example.org/a",
      .time_ms = 1'700'000'000'250,
      .query = AnswerTemplateQuery,
      .limits = {.text_bytes = 4096, .memory_bytes = 1 << 18, .steps = 2000, .time_ms = 3'600'000}};
  const absl::StatusOr<std::string> text = parsed->Expand(context);
  if (!Succeeded(text.status(), {kBadInput, kOverLimit})) return;
  // Plain text is not limited, and a byte that is not UTF-8 becomes three.
  MR_CHECK(IsValidUtf8(*text) && text->size() <= 3 * std::max(input.size(), size_t{4096}));
  RequireEqual("a second expansion", parsed->ExpandOrExplain(context), *text);
}

std::vector<std::string> TemplateSeeds() {
  return {
      R"({{ $labels.job | title }} {{- /* note */ -}} {{ printf "%+08.3f %[1]x %*q" $value 9 'é' }})",
      R"({{ range $i, $s := query "abc" | sortByLabel "job" }}{{ $i }}{{ $s }}{{ break }}{{ end }})",
      R"({{ define "t" }}{{ .arg0 }}{{ template "t" (args .) }}{{ end }}{{ block "b" . }}{{ end }})",
      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): a long seed takes two lines.
      R"({{ with $t := toTime now }}{{ ($t.AddDate 1 -2 0x3).Format "Jan _2 15:04:05.000 Z07:00" }})"
      R"({{ ($t.Sub ($t.Round 6e10)).Truncate 7 }}{{ else with 1 }}{{ end }})",
      R"({{ if and (gt $value 1.0) (match "^d" `d`) }}{{ else if eq 1 2 3 }}{{ else }})"
      R"({{ reReplaceAll "(a*)|b" "${1}\x41" (slice $labels.job 1 3) | js | html }}{{ end }})",
      R"({{ humanize 1e-7 }}{{ humanizeDuration "9e9" }}{{ stripDomain $labels.instance }})"
      R"({{ $n := 0 }}{{ range 5 }}{{ $n = index "abcde" . }}{{ end }}{{ toDuration $n }})"};
}

}  // namespace

const FuzzTarget kTemplateTarget = {"template", FuzzTemplate, TemplateSeeds};

}  // namespace millrace
