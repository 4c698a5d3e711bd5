#include "config/config_file.h"

#include "base/testing/status_matchers.h"
#include "model/selector_text.h"

namespace millrace::config {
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

TEST(ConfigFile, ReadsSeriesRules) {
  const db::SeriesRules rules = Must(ParseConfig(R"(
limits:
  series: 100
  per_metric: {series: 10, except: {up: 0}}
  per_label:
    - {label: cluster, series: 20, except: {"1": 30}}
  idle_timeout: 20m
drop:
  - selector: '{env="dev"}'
)"))
                                    .series;
  EXPECT_EQ(rules.limits.series, 100);
  EXPECT_EQ(rules.limits.idle_ms, 20 * kMinuteMs);
  EXPECT_EQ(rules.limits.per_label.at("__name__").series, 10);
  EXPECT_EQ(rules.limits.per_label.at("__name__").exceptions.at("up"), 0);
  EXPECT_EQ(rules.limits.per_label.at("cluster").series, 20);
  EXPECT_EQ(rules.limits.per_label.at("cluster").exceptions.at("1"), 30);
  ASSERT_EQ(rules.drop.size(), 1U);
  EXPECT_EQ(FormatSelector(rules.drop[0]), R"({env="dev"})");
}

TEST(ConfigFile, ATenantKeepsTheCommonLimitsThatItDoesNotSet) {
  const Config config = Must(ParseConfig(R"(
limits:
  per_tenant:
    series: 10
    samples_per_second: 20
    concurrent_queries: 2
    except:
      pay: {series: 0, queries_per_second: 5}
)"));
  EXPECT_TRUE((config.tenants.defaults == tenancy::TenantLimits{20, 0, 2}));
  EXPECT_TRUE((config.tenants.exceptions.at("pay") == tenancy::TenantLimits{20, 5, 2}));
  EXPECT_EQ(config.series.limits.per_label.at("tenant_id").series, 10);
  EXPECT_EQ(config.series.limits.per_label.at("tenant_id").exceptions.at("pay"), 0);
  const Config shown = Must(ParseConfig(FormatShownConfig(config)));
  EXPECT_TRUE(shown.tenants.exceptions == config.tenants.exceptions);

  for (const auto& [yaml, cause] : std::vector<std::pair<std::string, std::string>>{
           {"limits: {per_tenant: {series: 1e6}}", "whole number"},
           {"limits: {per_tenant: {except: {a/b: {series: 1}}}}", "a tenant's name"},
           {"limits: {per_tenant: {series: 1}, per_label: [{label: tenant_id, series: 2}]}",
            "keep only one"},
           {"retention: [{selector: up, keep: 1d, priority: -1}]", "whole number"}}) {
    EXPECT_THAT(ParseConfig(yaml).status(), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

TEST(ConfigFile, TakesEachKindOfLineEnd) {
  for (const char* yaml : {"# A\r\nlimits:\r\n  series: 1\r\n", "# A\rlimits:\r  series: 1\r"})
    EXPECT_EQ(Must(ParseConfig(yaml)).series.limits.series, 1);
}

TEST(ConfigFile, MayHaveNoRules) {
  for (const char* yaml : {"", "# Nothing.\n", "retention:\n", "retention: []\n",
                           "limits:\ndrop:\n", "limits: {series: 0}"}) {
    const Config config = Must(ParseConfig(yaml));
    EXPECT_TRUE(config.retention.empty() && config.series.limits.empty() &&
                config.series.drop.empty())
        << yaml;
  }
}

TEST(ConfigFile, NamesTheLineAndTheFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"\nretain: []", R"(line 2: unknown key "retain")"},
      {"retention: []\nretention: []", "line 2: retention: this key is there twice"},
      {"retention: 7d", "line 1: retention: expected a list"},
      {"retention:\n- selector: up", "line 2: keep: a value is missing"},
      {"retention:\n- selector: up\n  keep: 7", "line 3: keep: "},
      {"retention:\n- selector: {env=\"dev\"}\n  keep: 7d", "put it in quotes"},
      {"retention:\n- selector: 'up{'\n  keep: 7d", "line 2: selector: "},
      {"retention:\n- selector: '{}'\n  keep: 7d", "line 2: selector"},
      {"retention: []\n---\nretention: []", "second YAML document"},
      {"retention: [", "line 1: "},
      {"words", "expected a mapping"},
      {"limits:\n  serie: 1", R"(line 2: limits: unknown key "serie")"},
      {"limits:\n  series: -1", "line 2: series: "},
      {"limits:\n  series: 1e6", "not a whole number"},
      {"limits:\n  series: 99999999999999999999", "not a whole number"},
      {"limits:\n  series:", "series: a value is missing"},
      {"limits:\n  idle_timeout: 0", "line 2: idle_timeout: "},
      {"limits:\n  per_metric: 5", "line 2: per_metric: expected a mapping with the keys: series"},
      {"limits:\n  per_metric: {series: 1, except: {a: 1, a: 2}}", "is there twice"},
      {"limits:\n  per_metric: {series: 1, except: {a: x}}", R"(except "a": "x" is not a whole)"},
      {"limits:\n  per_label: {cluster: 5}", "per_label: expected a list"},
      {"limits:\n  per_label: [{label: __name__, series: 1}]", "use per_metric"},
      {"limits:\n  per_label:\n  - {label: a, series: 1}\n  - {label: a, series: 2}", "line 4: "},
      {"drop:\n-\n", "selector: a value is missing"},
      {"drop: [up]", "expected a mapping with the keys: selector"},
      {"drop:\n- selector: '{env!=\"prod\"}'", "line 2: selector: needs a matcher"},
  };
  for (const auto& [yaml, cause] : cases) {
    EXPECT_THAT(ParseConfig(yaml), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

}  // namespace
}  // namespace millrace::config
