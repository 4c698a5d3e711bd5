#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "db/testing/test_db.h"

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
