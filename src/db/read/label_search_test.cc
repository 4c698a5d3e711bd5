#include <array>

#include "base/text.h"
#include "db/retention/retention.h"
#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

using LabelTexts = std::vector<std::string>;

LabelTexts JobsIn(TestDb& db, TimeRange range = {}) {
  return Must(db->LookUpLabels({.values_of = "job", .range = range}, {}));
}

TEST(LabelSearch, IndexesAgreeWithReadingEverySeries) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    std::mt19937_64 random(seed);
    // On the hour, so that no range ends within the head's rounding of a sample.
    const auto hour = [&] { return TestDb::kStart - static_cast<int64_t>(random() % 9) * kHourMs; };
    TestDb db;
    ASSERT_OK(db.Open());
    for (int i = 0; i < 60; ++i) {
      const std::string labels =
          Cat("m", random() % 4, "{l", random() % 5, "=\"", random() % 9, "\",id=\"", i, "\"}");
      db.Put(labels, {{hour(), 1}});
      if (i == 20 || i == 40) {
        ASSERT_OK(db->Flush());
      }
    }
    for (const char* text : {"{}", "m1", R"({l2=~"[1-5]"})", R"({l0!="3"})", "absent"}) {
      const Selector selector = SelectorOf(text);
      for (const char* name : {"", "__name__", "l2", "id", "absent"}) {
        const TimeRange some = {hour() - kMinuteMs, hour() + kMinuteMs};
        for (const TimeRange range : {TimeRange(), some}) {
          const storage::LabelLookup lookup = {name, selector, range, seed % 2 == 0 ? SIZE_MAX : 3};
          EXPECT_EQ(Must(db->LookUpLabels(lookup, {})),
                    Must((*db).Queryable::LookUpLabels(lookup, {})))
              << "seed " << seed << ": " << name << " of " << text;
        }
      }
    }
  }
}

// Each series has a sample every minute, in one head or block, so the contract leaves no choice.
TEST(LabelSearch, AgreesWithAModelAfterEachDeleteAndAsRetentionMoves) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    std::mt19937_64 random(seed);
    const auto minute = [&] {
      return TestDb::kStart - static_cast<int64_t>(1 + random() % 180) * kMinuteMs;
    };
    const auto any_range = [&] {
      const Timestamp time = minute();
      const std::array<TimeRange, 4> ranges = {
          {{}, {.min = time}, {.max = time}, {time, time + 20 * kMinuteMs}}};
      return ranges[random() % ranges.size()];
    };
    const auto any_selector = [&] {
      const std::array<std::string, 5> texts = {
          Cat("m", random() % 4), Cat("{id=\"", random() % 90, "\"}"),
          Cat("{id=~\"", random() % 9, ".*\"}"), Cat("{l", random() % 5, "!=\"\"}"),
          Cat("m", random() % 4, "{id=~\".*", random() % 9, "\"}")};
      return SelectorOf(texts[random() % texts.size()]);
    };
    TestDb db;
    const RetentionPolicy policy = {
        .keep_ms = seed % 2 == 0 ? 0 : 150 * kMinuteMs,
        .rules = {{SelectorOf(R"({l1!=""})"), 2 * kHourMs}, {SelectorOf("m3"), 0}}};
    ASSERT_OK(db.Open());
    storage::ModelStore model;
    const auto put = [&](const std::string& labels, const Points& points) {
      db.Put(labels, points);
      model.Write(ContentsOf(labels, points));
    };
    for (int i = 0; i < 90; ++i) {
      Points points;
      for (Timestamp time = minute(); time < TestDb::kStart && random() % 20 != 0;
           time += kMinuteMs)
        points.emplace_back(time, 1);
      if (!points.empty())
        put(Cat("m", random() % 4, "{l", random() % 5, "=\"", random() % 9, "\",id=\"", i, "\"}"),
            points);
      if (i == 30 || i == 60) {
        ASSERT_OK(db->Flush());
      }
    }
    ASSERT_OK(db->SetRetention(policy));
    for (int step = 0; step < 14; ++step) {
      db.clock.Advance(3 * kMinuteMs);
      const Timestamp now = db.clock.NowMs();
      put(Cat("clock{step=\"", step, "\"}"), {{now, 1}});
      for (const auto& expired : RetentionCutoffs(policy, now, now).PerRuleDeletions())
        model.Delete(*expired);
      const storage::DeletePredicate deletion = {.any_of = {any_selector()}, .range = any_range()};
      ASSERT_OK(db->Delete(deletion.any_of, deletion.range));
      model.Delete(deletion);
      for (const char* name : {"", "__name__", "l2", "id"}) {
        for (const Selector& selector : {Selector(), Selector(), any_selector()}) {
          const storage::LabelLookup lookup = {name, selector, any_range(),
                                               random() % 4 == 0 ? 3 : SIZE_MAX};
          ASSERT_EQ(Must(db->LookUpLabels(lookup, {})), Must(model.LookUpLabels(lookup, {})))
              << "seed " << seed << ", step " << step << ": " << name;
        }
      }
    }
  }
}

// With a cache that holds less than one block's series, so that reading them shows each time.
class LookupCost : public DbTest {
 protected:
  static constexpr int kMetrics = 400;

  LookupCost() { db.options.block_cache_bytes = 400 << 10; }

  void SetUp() override {
    ASSERT_OK(db.Open());
    for (const Timestamp time : {kNow - 6 * kDayMs, kNow - 2 * kDayMs}) {
      storage::StoreContents contents;
      for (int i = 0; i < kMetrics * 30; ++i) {
        contents.merge(ContentsOf(Cat("m", 100 + i / 30, "{pod=\"", i % 30, "\"}"),
                                  {{time, 1}, {time + kDayMs, 1}}));
      }
      ASSERT_OK(WriteAndWait(*db, contents).status);
      ASSERT_OK(db->Flush());
    }
  }

  void ExpectRepeatsToReadNothing(size_t metrics) {
    for (const bool is_repeat : {false, true}) {
      const uint64_t before = db.fs.counters().bytes_read;
      EXPECT_EQ(Must(db->LookUpLabels({}, {})), (LabelTexts{"__name__", "pod"}));
      EXPECT_EQ(Must(db->LookUpLabels({.values_of = "__name__"}, {})).size(), metrics);
      EXPECT_TRUE(!is_repeat || db.fs.counters().bytes_read == before);
    }
  }
};

TEST_F(LookupCost, DoesNotGrowWithHundredsOfDeletes) {
  for (int i = 100; i < 400; ++i) ASSERT_OK(db->Delete({SelectorOf(Cat("m", i))}, {}));
  ASSERT_EQ(db->stats().tombstones, 300);
  ExpectRepeatsToReadNothing(kMetrics - 300);
}

TEST_F(LookupCost, DoesNotGrowWithARetentionRule) {
  ASSERT_OK(
      db->SetRetention({.rules = {{SelectorOf(R"({__name__=~"m[12].*"})"), kHourMs},
                                  {SelectorOf(R"({__name__=~"m3.*"})"), 4 * kDayMs + kHourMs}}}));
  db.Put(R"(m499{pod="0"})", {{kNow, 1}});
  ExpectRepeatsToReadNothing(kMetrics - 200);
}

// This is what keeps the join of replicas free for a store without them.
TEST(LabelSearch, ASelectionKnowsWhichLabelsItsHeadAndBlocksLack) {
  TestDb db;
  ASSERT_OK(db.Open());
  db.Put(R"(m{in_block="1"})", {{TestDb::kStart, 1}});
  ASSERT_OK(db->Flush());
  db.Put(R"(m{in_head="1"})", {{TestDb::kStart, 1}});
  const auto list = Must(db->Select(SelectorOf("m"), {}, {}));
  EXPECT_TRUE(list->MayHaveLabel("in_block"));
  EXPECT_TRUE(list->MayHaveLabel("in_head"));
  EXPECT_FALSE(list->MayHaveLabel("prometheus_replica"));
}

TEST(LabelSearch, HidesASeriesOnceAllItsSamplesInTheRangeAreDeleted) {
  constexpr Timestamp kEarly = TestDb::kStart - kHourMs;
  TestDb db;
  ASSERT_OK(db.Open());
  db.PutAndFlush(R"(up{job="block"})", {{kEarly, 1}, {kEarly + 30 * kMinuteMs, 1}});
  db.Put(R"(up{job="head"})", {{kEarly, 1}});
  db.Put(R"(other{job="kept"})", {{kEarly, 1}});
  ASSERT_OK(db->Delete({SelectorOf("up")}, {.max = kEarly}));
  EXPECT_EQ(JobsIn(db), (LabelTexts{"block", "kept"}));
  EXPECT_EQ(JobsIn(db, {.max = kEarly}), LabelTexts{"kept"});
}

TEST(LabelSearch, HidesExpiredSeries) {
  TestDb db;
  ASSERT_OK(db.Open());
  db.Put(R"(up{job="old"})", {{TestDb::kStart - 3 * kHourMs, 1}});
  db.Put(R"(up{job="brief"})", {{TestDb::kStart - kHourMs, 1}});
  db.Put(R"(up{job="new"})", {{TestDb::kStart, 1}});
  ASSERT_OK(db->SetRetention(
      {.keep_ms = 2 * kHourMs, .rules = {{SelectorOf(R"({job="brief"})"), kMinuteMs}}}));
  EXPECT_EQ(JobsIn(db), LabelTexts{"new"});
}

}  // namespace
}  // namespace millrace::db
