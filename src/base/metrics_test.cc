#include "base/metrics.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

using testing::HasSubstr;

TEST(OwnMetrics, AFamilyHasOneHeadingAndEscapedValues) {
  CounterMetric second({"a_total", "Things.", {{"cause", "z"}}});
  const SampledMetric gauge({"b", "A level."}, [] { return 1.5; });
  CounterMetric first({"a_total", "Things.", {{"cause", "\"\\\n"}}});
  second.Add(3);

  EXPECT_THAT(FormatOwnMetrics(), HasSubstr("# HELP a_total Things.\n# TYPE a_total counter\n"
                                            R"(a_total{cause="\"\\\n"} 0)"
                                            "\na_total{cause=\"z\"} 3\n"
                                            "# HELP b A level.\n# TYPE b gauge\nb 1.5\n"));
}

TEST(OwnMetrics, BucketsAddUpAndIncludeTheirBound) {
  LatencyMetric latency({"wait_seconds", "Waits."});
  latency.Observe(std::chrono::seconds(1));
  latency.Observe(std::chrono::hours(1));

  const std::string page = FormatOwnMetrics();
  EXPECT_THAT(page, HasSubstr("{le=\"0.5\"} 0\nwait_seconds_bucket{le=\"1\"} 1\n"));
  EXPECT_THAT(page, HasSubstr("{le=\"+Inf\"} 2\nwait_seconds_sum 3601\nwait_seconds_count 2\n"));
}

TEST(OwnMetrics, AnInstrumentLeavesThePageWhenItEnds) {
  { const CounterMetric brief({"brief_total", "Brief."}); }
  EXPECT_THAT(FormatOwnMetrics(), testing::Not(HasSubstr("brief_total")));
}

}  // namespace
}  // namespace millrace::inline base
