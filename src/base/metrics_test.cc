#include "base/metrics.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

using testing::HasSubstr;

TEST(OwnMetrics, AFamilyHasOneHeadingAndEscapedValues) {
  MetricRegistry registry;
  CounterMetric second(&registry, {"a_total", "Things.", {{"cause", "z"}}});
  const SampledMetric gauge(&registry, {"b", "A level."}, [] { return 1.5; });
  CounterMetric first(&registry, {"a_total", "Things.", {{"cause", "\"\\\n"}}});
  second.Add(3);

  EXPECT_THAT(registry.Format(), HasSubstr("# HELP a_total Things.\n# TYPE a_total counter\n"
                                           R"(a_total{cause="\"\\\n"} 0)"
                                           "\na_total{cause=\"z\"} 3\n"
                                           "# HELP b A level.\n# TYPE b gauge\nb 1.5\n"));
}

TEST(OwnMetrics, BucketsAddUpAndIncludeTheirBound) {
  MetricRegistry registry;
  LatencyMetric latency(&registry, {"wait_seconds", "Waits."});
  latency.Observe(std::chrono::seconds(1));
  latency.Observe(std::chrono::hours(1));

  const std::string page = registry.Format();
  EXPECT_THAT(page, HasSubstr("{le=\"0.5\"} 0\nwait_seconds_bucket{le=\"1\"} 1\n"));
  EXPECT_THAT(page, HasSubstr("{le=\"+Inf\"} 2\nwait_seconds_sum 3601\nwait_seconds_count 2\n"));
}

TEST(OwnMetrics, AnInstrumentLeavesThePageWhenItEnds) {
  MetricRegistry registry;
  { const CounterMetric brief(&registry, {"brief_total", "Brief."}); }
  EXPECT_THAT(registry.Format(), testing::Not(HasSubstr("brief_total")));
}

TEST(OwnMetrics, TwoRegistriesStayApart) {
  MetricRegistry first;
  MetricRegistry second;
  CounterMetric in_first(&first, {"a_total", "Things."});
  CounterMetric in_second(&second, {"a_total", "Things."});
  CounterMetric in_neither(nullptr, {"a_total", "Things."});
  in_first.Add(1);
  in_second.Add(2);
  in_neither.Add(4);

  EXPECT_EQ(first.Format(), "# HELP a_total Things.\n# TYPE a_total counter\na_total 1\n");
  EXPECT_EQ(second.Format(), "# HELP a_total Things.\n# TYPE a_total counter\na_total 2\n");
}

}  // namespace
}  // namespace millrace::inline base
