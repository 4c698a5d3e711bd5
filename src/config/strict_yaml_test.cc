#include "config/strict_yaml.h"

#include "base/testing/status_matchers.h"

namespace millrace::config {
namespace {

// The mapping under the key "x", as "a=1 b=2 "; or the error.
std::string EntriesOfX(std::string_view yaml, const std::vector<std::string>& known = {},
                       YamlContent content = YamlContent::kPublic) {
  const auto read = [&]() -> absl::StatusOr<std::string> {
    MR_ASSIGN(const YamlValue file, YamlValue::Load(yaml, content));
    MR_ASSIGN(const YamlMapping top, file.Mapping());
    MR_ASSIGN(const YamlMapping x, top["x"].Mapping(known));
    std::string listed;
    for (const auto& [key, value] : x.entries) {
      MR_ASSIGN(const std::string text, value.Text());
      listed += Cat(key, "=", text, " ");
    }
    return listed;
  };
  const absl::StatusOr<std::string> listed = read();
  return listed.ok() ? *listed : std::string(listed.status().message());
}

TEST(StrictYaml, ReadsTheScalarsOfARuleFile) {
  EXPECT_EQ(EntriesOfX("---\nx:\n  expr: |\n    up\n    == 0\n  for: &t 5m\n  n: *t\n---\n"),
            "expr=up\n== 0\n for=5m n=5m ");
}

TEST(StrictYaml, AMappingsOwnKeysWinOverMergedOnesAndEarlierOverLater) {
  const std::string anchors = "p: &p {a: 1, b: 1}\nq: &q {<<: *p, b: 2}\nr: &r {a: 3, c: 3}\n";
  EXPECT_EQ(EntriesOfX(anchors + "x: {<<: *p, b: 9}"), "a=1 b=9 ");
  EXPECT_EQ(EntriesOfX(anchors + "x: {<<: [*q, *r]}"), "a=1 b=2 c=3 ");
  EXPECT_EQ(EntriesOfX("x: {'<<': 1}"), "<<=1 ");
  EXPECT_THAT(EntriesOfX("x: {<<: 1}"), testing::HasSubstr("expected a mapping"));
  EXPECT_THAT(EntriesOfX(anchors + "x: {<<: *r}", {"a", "b"}),
              testing::StartsWith(R"(line 3: unknown key "c")"));
}

TEST(StrictYaml, MergesEachMappingOnce) {
  EXPECT_EQ(EntriesOfX("x: &x {a: 1, <<: *x}"), "a=1 ");
  std::string doubling = "m0: &m0 {a: 1}\n";
  for (int i = 1; i <= 64; ++i)
    doubling += Cat("m", i, ": &m", i, " {<<: [*m", i - 1, ", *m", i - 1, "]}\n");
  EXPECT_EQ(EntriesOfX(doubling + "x: *m64"), "a=1 ");
}

std::string Repeated(std::string_view text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

// Reads each value of the file.
absl::Status ReadAll(const YamlValue& value) {
  if (value.Text().ok()) return absl::OkStatus();
  absl::StatusOr<std::vector<YamlValue>> parts = value.List();
  if (!parts.ok()) {
    MR_ASSIGN(const YamlMapping mapping, value.Mapping());
    parts.emplace();
    for (const auto& [key, part] : mapping.entries) parts->push_back(part);
  }
  for (const YamlValue& part : *parts) MR_TRY(ReadAll(part));
  return absl::OkStatus();
}

TEST(StrictYaml, AliasesCannotMakeASmallFileHuge) {
  const std::string word(20'000, 'x');
  const auto read = [](const std::string& first, int aliases) {
    const std::string yaml = Cat("[&a ", first, Repeated(",*a", aliases), "]");
    return ReadAll(Must(YamlValue::Load(yaml, YamlContent::kPublic)));
  };
  for (const std::string& first :
       {word, Cat("{? ", word, " : 1}"), Cat("[", Repeated("~,", 400), "]"),
        Cat("{<<: [&b {}", Repeated(",*b", 400), "]}")}) {
    EXPECT_OK(read(first, 20));
    EXPECT_THAT(read(first, 1500),
                FailsWith(absl::StatusCode::kInvalidArgument, "line 1: aliases repeat too much"));
  }
}

TEST(StrictYaml, QuotesAKeyOnlyFromAPublicFile) {
  EXPECT_EQ(EntriesOfX("x:\n  b: 1", {"a"}), R"(line 2: unknown key "b"; expected: a)");
  EXPECT_EQ(EntriesOfX("x:\n  b: 1", {"a"}, YamlContent::kSecret),
            "line 2: unknown key; expected: a");
}

TEST(StrictYaml, NamesANoBreakSpace) {
  EXPECT_THAT(EntriesOfX("# \u00a0\nx:\n  a:\u00a01\n  b: 2\n"),
              testing::EndsWith("line 3 has a no-break space"));
  EXPECT_THAT(EntriesOfX("x:\n  \u00a0a: 1\n", {"a"}),
              testing::StartsWith("line 2: the key has a no-break space"));
  EXPECT_EQ(EntriesOfX("x: {a: 1\u00a02}"), "a=1\u00a02 ");
}

TEST(StrictYaml, RefusesWhatIsNotOneDocumentWithTextForKeys) {
  const std::pair<std::string, const char*> cases[] = {
      {"x: {}\n---\nx: {}", "line 3: a second YAML document"},
      {"x: {[a]: 1}", "a key must be text"},
      {"x: {~: 1}", "a key must be text"},
      {",", "line 1: this is not YAML"},
      {"{x: {}}\n,", "line 2: this is not YAML"},
      {"x:\n\ty: 1\n\tz: 2\n", "line 2: this is not YAML: the line is indented with a tab"},
      {"x: [", "line 1: this is not YAML"},
      {std::string(10'000, '['), "this is not YAML"}};
  for (const auto& [yaml, cause] : cases) EXPECT_THAT(EntriesOfX(yaml), testing::HasSubstr(cause));
}

}  // namespace
}  // namespace millrace::config
