#include "db/inspect/cardinality.h"

#include <map>
#include <random>
#include <set>

#include "base/text.h"
#include "db/testing/db_fixture.h"
#include "promql/parser/parser.h"

namespace millrace::db {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

class CardinalityTest : public DbTest {
 protected:
  static constexpr TimeRange kLastDay = {kNow - kDayMs + 1, kNow};

  void SetUp() override { ASSERT_OK(db.Open()); }

  CardinalityStats Count(const CardinalityRequest& request = {.period = kLastDay}) {
    return db->CountSeries(request, {}).value();
  }
  static Selector Selecting(std::string_view text) { return promql::ParseSelector(text).value(); }
  // name=value, and its series.
  static std::vector<std::pair<std::string, uint64_t>> SeriesOf(const CardinalityList& list) {
    std::vector<std::pair<std::string, uint64_t>> rows;
    for (const CardinalityRow& row : list.rows)
      rows.emplace_back(Cat(row.name, "=", row.value), row.counts.series);
    return rows;
  }
};

TEST_F(CardinalityTest, CountsASeriesOnceHoweverManyBlocksHoldIt) {
  db.PutAndFlush(R"(up{job="a"})", {{kNow - 3 * kHourMs, 1}});
  db.PutAndFlush(R"(up{job="a"})", {{kNow - 2 * kHourMs, 1}});
  db.Put(R"(up{job="a"})", {{kNow - kHourMs, 1}});
  db.Put(R"(up{job="b"})", {{kNow - kHourMs, 1}});

  const CardinalityStats cardinality = Count();
  EXPECT_EQ(cardinality.total.series, 2);
  EXPECT_EQ(cardinality.unflushed_series, 1);
  EXPECT_THAT(SeriesOf(cardinality.metrics), ElementsAre(Pair("__name__=up", 2)));
  EXPECT_THAT(SeriesOf(cardinality.values), ElementsAre(Pair("job=a", 1), Pair("job=b", 1)));
}

TEST_F(CardinalityTest, SharesOutTheBytesOfTheFiles) {
  db.Put("noisy", Noise(kNow - 10 * kHourMs, kSecondMs, 20'000));
  db.Put("half", Noise(kNow - 9 * kHourMs, kSecondMs, 10'000));
  ASSERT_OK(db->Flush());

  const CardinalityStats cardinality =
      Count({.period = kLastDay, .order = CardinalityOrder::kBytes});
  constexpr int kHeaderAndTrailer = 20;
  EXPECT_NEAR(cardinality.total.bytes, db->stats().block_bytes - kHeaderAndTrailer, 0.01);
  ASSERT_EQ(cardinality.metrics.rows.size(), 2);
  EXPECT_EQ(cardinality.metrics.rows[0].value, "noisy");
  EXPECT_NEAR(cardinality.metrics.rows[0].counts.bytes / cardinality.metrics.rows[1].counts.bytes,
              2, 0.05);
}

TEST_F(CardinalityTest, SplitsASeriesBytesBetweenThePeriodsByTime) {
  db.PutAndFlush("noisy", Noise(kNow - 30 * kHourMs, kMinuteMs, 24 * 60 + 1));

  const CardinalityStats cardinality = Count();
  EXPECT_EQ(cardinality.total.previous_series, 1);
  EXPECT_NEAR(cardinality.total.bytes / cardinality.total.previous_bytes, 3, 0.001);
}

TEST_F(CardinalityTest, ASeriesCountsOnlyWhereItHasSamples) {
  db.Put("paused", {{kNow - 5 * kHourMs, 1}, {kNow - kMinuteMs, 1}});
  db.Put("steady", Noise(kNow - 5 * kHourMs, kMinuteMs, 300));
  for (const bool flushed : {false, true}) {
    if (flushed) {
      ASSERT_OK(db->Flush());
    }
    const CardinalityCounts last = Count({.period = {kNow - kHourMs, kNow}}).total;
    EXPECT_EQ(last.series, 2);
    EXPECT_EQ(last.previous_series, 1);
    EXPECT_THAT(SeriesOf(Count({.period = {kNow - 2 * kHourMs, kNow - kHourMs}}).metrics),
                ElementsAre(Pair("__name__=steady", 1)));
  }
}

TEST_F(CardinalityTest, UnflushedSamplesHaveAboutTheBytesThatTheyWillTake) {
  db.PutAndFlush("flushed", Noise(kNow - 9 * kHourMs, kSecondMs, 1000));
  db.Put("noisy", Noise(kNow - 2 * kHourMs, kSecondMs, 5000));
  Points constant = Noise(kNow - 2 * kHourMs, kSecondMs, 7000);
  for (auto& point : constant) point.second = 1;
  db.Put("constant", constant);

  const CardinalityRequest by_bytes = {.period = kLastDay, .order = CardinalityOrder::kBytes};
  const CardinalityStats before = Count(by_bytes);
  EXPECT_THAT(SeriesOf(before.metrics),
              ElementsAre(Pair("__name__=noisy", 1), Pair("__name__=flushed", 1),
                          Pair("__name__=constant", 1)));
  ASSERT_OK(db->Flush());
  EXPECT_NEAR(before.total.bytes / Count(by_bytes).total.bytes, 1, 0.05);
}

TEST_F(CardinalityTest, LeavesOutWhatWasDeletedButNotWhatCameAfter) {
  db.PutAndFlush(R"(gone{job="a"})", {{kNow - kHourMs, 1}});
  db.PutAndFlush(R"(trimmed{job="a"})", {{kNow - 30 * kHourMs, 1}, {kNow - kHourMs, 1}});
  db.Put(R"(gone{job="b"})", {{kNow - kHourMs, 1}});
  ASSERT_OK(db->Delete({Selecting("gone")}, {}));
  ASSERT_OK(db->Delete({Selecting("trimmed")}, kLastDay));
  db.Put(R"(gone{job="c"})", {{kNow - kHourMs, 1}});

  const CardinalityStats cardinality = Count();
  EXPECT_THAT(SeriesOf(cardinality.values), ElementsAre(Pair("job=c", 1)));
  EXPECT_EQ(cardinality.total.previous_series, 1);
}

TEST_F(CardinalityTest, LeavesOutWhatHasExpired) {
  db.Put("short", {{kNow - 5 * kHourMs, 1}});
  db.Put("long", {{kNow - 5 * kHourMs, 1}, {kNow - kMinuteMs, 1}});
  ASSERT_OK(db->SetRetention({.rules = {{Selecting("short"), kHourMs}}}));

  EXPECT_THAT(SeriesOf(Count().metrics), ElementsAre(Pair("__name__=long", 1)));
}

TEST_F(CardinalityTest, TakesAllOfTime) {
  db.PutAndFlush("ancient", {{kMinTime, 1}, {-1, 1}});
  db.Put("old", {{-kDayMs, 1}});

  const CardinalityStats cardinality = Count({.period = {}});
  EXPECT_EQ(cardinality.total.series, 2);
  EXPECT_EQ(cardinality.total.previous_series, 0);
  EXPECT_EQ(Count({.period = {0, kMaxTime}}).total.previous_series, 2);
}

TEST_F(CardinalityTest, KeepsToTheDeadlineAndTheBudget) {
  db.Put("up", {{kNow - kHourMs, 1}});
  for (const bool flushed : {false, true}) {
    if (flushed) {
      ASSERT_OK(db->Flush());
    }
    const CardinalityRequest request = {.period = kLastDay};
    const storage::ReadContext expired = {.deadline = std::chrono::steady_clock::now() -
                                                      std::chrono::hours(1)};
    EXPECT_TRUE(absl::IsDeadlineExceeded(db->CountSeries(request, expired).status()));
    MemoryBudget budget(1000, "--query.max-memory");
    EXPECT_TRUE(absl::IsOutOfRange(db->CountSeries(request, {.memory = &budget}).status()));
    EXPECT_EQ(budget.used(), 0);
  }
}

// Several pages of series and of labels, in blocks and in the head, with label sets of many shapes.
TEST_F(CardinalityTest, AgreesWithCountingByHand) {
  std::mt19937 random(5);
  std::map<Labels, std::set<bool>> days;  // True is the last day.
  for (int part = 0; part < 4; ++part) {
    storage::BatchBuilder builder;
    const bool last_day = part % 2 == 1;
    for (int i = 0; i < 2500; ++i) {
      const std::string name = Cat("m", random() % 3);
      const std::string id = Cat(random() % 1500);
      const std::string zone = Cat("z", random() % 2);
      std::vector<LabelView> labels = {{"__name__", name}};
      if (random() % 8 != 0) labels.push_back({"id", id});
      if (random() % 2 == 0) labels.push_back({"zone", zone});
      builder.batch().rows.AddFloat(builder.AddSeries(labels),
                                    kNow - (last_day ? 0 : kDayMs) - (part + 1) * kHourMs, 0);
      days[Labels(labels)].insert(last_day);
    }
    db->Write(builder.batch(),
              [](const storage::WriteResult& result) { EXPECT_OK(result.status); });
    if (part < 3) {
      ASSERT_OK(db->Flush());
    }
  }

  const std::vector<Selector> overlapping = {Selecting("m1"), Selecting(R"({id=~"1.*"})")};
  for (const std::vector<Selector>& any_of : {std::vector<Selector>(), overlapping}) {
    using Tally = std::map<std::string, std::array<uint64_t, 2>>;
    Tally expected;
    for (const auto& [labels, seen] : days) {
      const LabelsView view = labels.view();
      const auto matches = [&](const Selector& selector) { return Matches(selector, view); };
      if (!any_of.empty() && std::ranges::none_of(any_of, matches)) continue;
      for (const LabelView& label : view) {
        for (const bool last_day : seen) ++expected[Cat(label.name, "=", label.value)][last_day];
      }
    }
    std::erase_if(expected, [](const auto& row) { return row.second[1] == 0; });

    const CardinalityStats cardinality =
        Count({.any_of = any_of, .period = kLastDay, .limit = 10'000});
    Tally counted;
    for (const CardinalityList* list : {&cardinality.metrics, &cardinality.values}) {
      for (const CardinalityRow& row : list->rows)
        counted[Cat(row.name, "=", row.value)] = {row.counts.previous_series, row.counts.series};
    }
    EXPECT_EQ(counted, expected);

    const CardinalityStats top = Count({.any_of = any_of, .period = kLastDay, .limit = 7});
    auto first_rows = SeriesOf(cardinality.values);
    first_rows.resize(7);
    EXPECT_EQ(SeriesOf(top.values), first_rows);
    EXPECT_EQ(top.values.size, cardinality.values.rows.size());
  }
  const Selector all = Selecting(R"({__name__=~"m."})");
  EXPECT_DOUBLE_EQ(Count({.any_of = {all, all}, .period = kLastDay}).total.bytes,
                   Count().total.bytes);
}

}  // namespace
}  // namespace millrace::db
