#include <thread>

#include "base/metrics.h"
#include "base/text.h"
#include "db/limits/active_series.h"
#include "db/limits/memory_guard.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

class SeriesRulesTest : public DbTest {
 protected:
  storage::WriteResult Send(const storage::StoreContents& contents, bool is_backfill = false) {
    storage::BatchBuilder builder;
    AddContents(contents, builder);
    builder.batch().is_backfill = is_backfill;
    storage::WriteResult answer;
    db->Write(builder.batch(), [&](storage::WriteResult result) { answer = std::move(result); });
    EXPECT_TRUE(answer.status.ok()) << answer.status;
    return answer;
  }

  // Writes a sample at the current time. Returns the rejection's message, or "" if it is accepted.
  std::string Rejection(std::string_view labels) {
    const storage::Rejections rejections =
        Send(ContentsOf(labels, {{db.clock.NowMs(), 1}})).rejections;
    EXPECT_EQ(rejections.count(storage::RejectionCause::kSeriesLimit), rejections.total());
    return rejections.Describe();
  }
  bool Takes(std::string_view labels) { return Rejection(labels).empty(); }

  // Advances the clock by `count` quarters of the default idle time.
  void PassQuarters(int count, std::string_view still_written = "") {
    for (int quarter = 0; quarter < count; ++quarter) {
      db.RunPeriodicTasks(15 * kMinuteMs);
      EXPECT_TRUE(still_written.empty() || Takes(still_written));
    }
  }

  SeriesRules& rules = db.options.series_rules;
};

TEST_F(SeriesRulesTest, ANewSeriesPastTheLimitCostsOnlyItself) {
  rules.limits.series = 2;
  ASSERT_OK(db.Open());
  db.Put("b", {{kNow, 1}});
  storage::StoreContents contents;
  for (const char* name : {"a", "b", "c"}) contents.merge(ContentsOf(name, {{kNow + 1, 2}}));
  const storage::WriteResult result = Send(contents);
  EXPECT_EQ(result.floats, 2);
  EXPECT_EQ(result.rejections.Describe(),
            "series c: is new, and the store has reached its limit of 2 active series "
            "(limits.series in --config.file)\n");
  EXPECT_EQ(db.Read("b"), Points({{kNow, 1}, {kNow + 1, 2}}));
  EXPECT_EQ(db->stats().head_series, 2);
  EXPECT_EQ(db->stats().active_series, 2);
}

TEST_F(SeriesRulesTest, EachMetricAndValueHasItsOwnLimit) {
  static MetricRegistry registry;  // Outlives the database.
  db.options.metrics = std::make_shared<DbMetrics>(&registry);
  rules.limits.per_label = {{"__name__", {2, {{"free", 0}}}}, {"cluster", {1, {{"big", 2}}}}};
  ASSERT_OK(db.Open());
  EXPECT_TRUE(Takes(R"(up{cluster="small"})"));
  EXPECT_THAT(Rejection(R"(down{cluster="small"})"),
              testing::HasSubstr(R"(cluster="small" has reached its limit of 1 active series)"));
  EXPECT_TRUE(Takes(R"(up{cluster="big"})"));
  EXPECT_THAT(Rejection(R"(up{cluster="other"})"),
              testing::HasSubstr(R"(metric "up" has reached its limit of 2 active series)"));
  EXPECT_TRUE(Takes(R"(down{cluster="big"})"));
  EXPECT_FALSE(Takes(R"(free{cluster="big"})"));
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(Takes(Cat(R"(free{i=")", i, R"("})")));
  EXPECT_THAT(registry.Format(),
              testing::HasSubstr("millrace_series_limit_fill_ratio{label=\"cluster\"} 1\n"));
}

TEST_F(SeriesRulesTest, ASeriesKeepsItsPlaceThroughFlushesAndRestarts) {
  rules.limits.series = 2;
  ASSERT_OK(db.Open());
  db.PutAndFlush("flushed", {{kNow, 1}});
  db.PutAndFlush("logged", {{kNow, 1}});
  EXPECT_FALSE(Takes("new"));
  EXPECT_TRUE(Takes("logged"));
  db.LosePower();
  ASSERT_OK(db.Open());
  EXPECT_FALSE(Takes("new"));
  EXPECT_TRUE(Takes("flushed"));
  EXPECT_TRUE(Takes("logged"));
  EXPECT_EQ(db->stats().active_series, 2);
  EXPECT_EQ(db.Read("new"), Points());
}

TEST_F(SeriesRulesTest, AQuietSeriesFreesItsPlaceAfterTheIdleTime) {
  rules.limits.per_label["job"].series = 2;
  ASSERT_OK(db.Open());
  EXPECT_TRUE(Takes(R"(quiet{job="a"})"));
  PassQuarters(4, R"(busy{job="a"})");
  EXPECT_FALSE(Takes(R"(new{job="a"})"));
  PassQuarters(1, R"(busy{job="a"})");
  EXPECT_TRUE(Takes(R"(new{job="a"})"));
  EXPECT_FALSE(Takes(R"(quiet{job="a"})"));

  ASSERT_OK(db.Open());
  EXPECT_EQ(db->stats().active_series, 2);
  EXPECT_FALSE(Takes(R"(quiet{job="a"})"));
  PassQuarters(12, R"(busy{job="a"})");
  EXPECT_EQ(db->stats().active_series, 1);
}

TEST_F(SeriesRulesTest, AJumpOfTheClockFreesNoPlace) {
  rules.limits.series = 1;
  ASSERT_OK(db.Open());
  EXPECT_TRUE(Takes("old"));
  db.RunPeriodicTasks(kDayMs);
  db.RunPeriodicTasks(kSecondMs);
  EXPECT_FALSE(Takes("new"));
}

TEST_F(SeriesRulesTest, ASeriesIsAdmittedAfterALongOutageEvenIfOthersCameFirst) {
  rules.limits.series = 1;
  ASSERT_OK(db.Open());
  EXPECT_TRUE(Takes("old"));
  db.Close();
  db.clock.Advance(kDayMs);
  ASSERT_OK(db.Open());
  EXPECT_TRUE(Takes("first"));
  EXPECT_FALSE(Takes("second"));
  EXPECT_TRUE(Takes("old"));
  EXPECT_EQ(db->stats().active_series, 2);
}

TEST_F(SeriesRulesTest, HistoryNeitherTakesAPlaceNorNeedsOne) {
  rules.limits.series = 1;
  ASSERT_OK(db.Open());
  for (const char* name : {"a", "b"})
    EXPECT_EQ(Send(ContentsOf(name, {{kNow - kDayMs, 1}}), /*is_backfill=*/true).floats, 1);
  EXPECT_TRUE(Takes("live"));
  EXPECT_EQ(Send(ContentsOf("c", {{kNow - kDayMs, 1}}), /*is_backfill=*/true).floats, 1);
  EXPECT_FALSE(Takes("a"));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db->stats().active_series, 1);
  EXPECT_FALSE(Takes("a"));
}

TEST_F(SeriesRulesTest, WithoutLimitsTheCountIsOfTheHeadAndOutlastsAFlush) {
  ASSERT_OK(db.Open());
  Send(ContentsOf("past", {{kNow - kDayMs, 1}}), /*is_backfill=*/true);
  db.Put("up", {{kNow, 1}});
  db.RunPeriodicTasks();
  ASSERT_OK(db->Flush());
  EXPECT_EQ(db->stats().active_series, 1);
  db.RunPeriodicTasks(kHourMs);
  EXPECT_EQ(db->stats().active_series, 0);
}

TEST_F(SeriesRulesTest, NewLimitsSpareTheSeriesThatAreAlreadyPastThem) {
  ASSERT_OK(db.Open());
  db.PutAndFlush(R"(a{job="x"})", {{kNow, 1}});
  db.Put(R"(b{job="x"})", {{kNow, 1}});
  // From no limit, to another number, to another label.
  for (const SeriesLimits& limits :
       {SeriesLimits{.series = 2}, {.series = 1}, {.per_label = {{"job", {1}}}}}) {
    db->SetSeriesRules({limits});
    EXPECT_FALSE(Takes(R"(c{job="x"})"));
    EXPECT_TRUE(Takes(R"(a{job="x"})"));
    EXPECT_TRUE(Takes(R"(b{job="x"})"));
  }
  db->SetSeriesRules({});
  EXPECT_TRUE(Takes(R"(c{job="x"})"));
}

TEST_F(SeriesRulesTest, ADropRuleTakesEffectOnKnownSeriesAndFreesTheirPlaces) {
  rules.limits.series = 1;
  ASSERT_OK(db.Open());
  db.Put("noise", {{kNow, 1}});
  rules.drop = {SelectorOf("noise")};
  db->SetSeriesRules(rules);
  EXPECT_EQ(db.Write("noise", {{kNow + 1, 2}}).dropped, 1);
  EXPECT_TRUE(Takes("signal"));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("noise"), Points({{kNow, 1}}));
  db->SetSeriesRules({});
  db.Put("noise", {{kNow + 2, 3}});
  EXPECT_EQ(db.Read("noise"), Points({{kNow, 1}, {kNow + 2, 3}}));
}

TEST_F(SeriesRulesTest, AllOfADroppedSeriesIsAcknowledgedWhateverIsWrongWithIt) {
  rules.drop = {SelectorOf(R"({env="dev"})")};
  db.options.label_limits.max_labels = 2;
  ASSERT_OK(db.Open());
  std::mt19937_64 random(1);
  storage::StoreContents contents =
      ContentsOf(R"(up{env="dev", x="y"})", {{kNow, 1}, {kNow + kDayMs, 2}});
  contents.begin()->second.samples[kNow + 1].histogram = RandomHistogram(random);
  contents.begin()->second.exemplars.insert({kNow, 0, LabelsOf(R"({trace="1"})")});
  contents.merge(ContentsOf(R"(up{env="prod"})", {{kNow, 3}}));
  for (const bool is_backfill : {false, true}) {
    const storage::WriteResult result = Send(contents, is_backfill);
    EXPECT_EQ(result.rejections.Describe(), "");
    EXPECT_EQ(std::tie(result.floats, result.histograms, result.exemplars, result.dropped),
              std::tuple(3, 1, 1, 3));
  }
  EXPECT_EQ(db.Read("up"), Points({{kNow, 3}}));
}

TEST_F(SeriesRulesTest, AFullTableAsksTheClientToRetryAndTakesItsSeriesOnceThereIsRoom) {
  MemoryGuard memory(32 << 20);
  db.options.memory = &memory;
  // Each value of a limited label takes memory, so a few thousand series fill the table.
  constexpr int kLabels = 24;
  for (int i = 0; i < kLabels; ++i) db.options.series_rules.limits.per_label[Cat("l", i)] = {5};
  ASSERT_OK(db.Open());
  const auto write = [&](int id) {
    std::string labels = "m{";
    for (int i = 0; i < kLabels; ++i) labels += Cat(i == 0 ? "l" : ",l", i, "=\"", id, "\"");
    return db.Write(labels + "}", {{db.clock.NowMs(), 1}});
  };
  int id = 0;
  storage::WriteResult result;
  while ((result = write(id)).status.ok() && result.rejections.total() == 0 && id < 2000) ++id;
  EXPECT_THAT(result.status, FailsWith(absl::StatusCode::kUnavailable, "no memory to count"));
  EXPECT_EQ(write(0).floats, 1);
  PassQuarters(6);
  EXPECT_EQ(write(id).floats, 1);
  db.Close();
}

TEST(ActiveSeries, RefusesNewSeriesOnceItsMemoryIsUsed) {
  ActiveSeries active({.per_label = {{"id", {1}}}}, /*max_bytes=*/1000);
  const auto labels = [](int id) { return LabelsOf(Cat(R"(m{id=")", id, R"("})")); };
  std::string rejection;
  for (int id = 0; id < 100 && rejection.empty(); ++id) {
    const Labels one = labels(id);
    if (const auto barrier = active.Admit(one.view())) rejection = barrier->Describe(one.view());
  }
  EXPECT_THAT(rejection, testing::HasSubstr("--memory.limit"));
  const Labels first = labels(0);
  EXPECT_FALSE(active.Admit(first.view()).has_value());
}

TEST(SeriesRulesConcurrency, WritersShareALimitExactlyThroughFlushesAndReloads) {
  constexpr size_t kLimit = 50;
  io::SimFileSystem fs(1);
  const ManualClock clock(TestDb::kStart);
  const std::unique_ptr<Executor> commits = NewThreadPool("commit", 2);
  const SeriesRules rules = {{.series = kLimit}};
  const auto db = Must(Db::Open({fs, clock, *commits}, {.dir = "data", .series_rules = rules}));
  std::atomic<size_t> stored = 0;
  const auto write = [&](int writer) {
    for (int i = 0; i < 80; ++i) {
      const std::string labels = Cat("m", writer, R"({i=")", i % 40, R"("})");
      stored += WriteAndWait(*db, ContentsOf(labels, {{TestDb::kStart + i, 1}})).floats;
    }
  };
  {
    const std::jthread writers[] = {std::jthread(write, 0), std::jthread(write, 1)};
    for (int round = 0; round < 3; ++round) {
      db->SetSeriesRules(rules);
      ASSERT_OK(db->Flush());
    }
  }
  EXPECT_EQ(Must(storage::ReadContents(*db, {})).size(), kLimit);
  EXPECT_EQ(stored, 2 * kLimit);
}

}  // namespace
}  // namespace millrace::db
