#include "cli/config_file.h"

#include "base/testing/status_matchers.h"
#include "model/selector_text.h"

namespace millrace {
namespace {

TEST(ConfigFile, ReadsRetentionRules) {
  const Config config = Must(ParseConfig(R"(
retention:
  - selector: '{env="dev"}'
    keep: 7d
  - {selector: up, keep: 0}
)"));
  ASSERT_EQ(config.retention.size(), 2U);
  EXPECT_EQ(FormatSelector(config.retention[0].selector), R"({env="dev"})");
  EXPECT_EQ(config.retention[0].keep_ms, 7 * kDayMs);
  EXPECT_EQ(config.retention[1].keep_ms, 0);
}

TEST(ConfigFile, MayHaveNoRules) {
  for (const char* yaml : {"", "# Nothing.\n", "retention:\n", "retention: []\n"}) {
    EXPECT_TRUE(Must(ParseConfig(yaml)).retention.empty()) << yaml;
  }
}

TEST(ConfigFile, NamesTheLineAndTheFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"\nretain: []", R"(line 2: unknown key "retain")"},
      {"retention: []\nretention: []", "line 2: retention is there twice"},
      {"retention: 7d", "line 1: retention must be a list"},
      {"retention:\n- selector: up", "line 2: keep is missing"},
      {"retention:\n- selector: up\n  keep: 7", "line 3: keep: "},
      {"retention:\n- selector: {env=\"dev\"}\n  keep: 7d", "put it in quotes"},
      {"retention:\n- selector: 'up{'\n  keep: 7d", "line 2: selector: "},
      {"retention:\n- selector: '{}'\n  keep: 7d", "line 2: selector"},
      {"retention: []\n---\nretention: []", "second YAML document"},
      {"retention: [", "line 1: "},
      {"words", "expected a mapping"},
  };
  for (const auto& [yaml, cause] : cases) {
    EXPECT_THAT(ParseConfig(yaml), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

}  // namespace
}  // namespace millrace
