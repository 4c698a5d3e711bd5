#include "db/retention/retention_grace.h"

#include "db/testing/db_fixture.h"
#include "db/testing/workload.h"

namespace millrace::db {
namespace {

// "bill" is kept forever, and the rest for three days.
class RetentionGrace : public DbTest {
 protected:
  static RetentionPolicy Keeping(const char* metric) {
    return {.keep_ms = 3 * kDayMs, .rules = {{SelectorOf(metric), 0}}};
  }

  void SetUp() override {
    db.options.partition_ms = kDayMs;
    db.options.retention = Keeping("bill");
    ASSERT_OK(db.Open());
    db.Put("bill", Noise(kNow - 10 * kDayMs + 12 * kHourMs, kDayMs, 10));
    db.PutAndFlush("up", {{kNow - 2 * kDayMs, 1}, {kNow, 1}});
  }

  void Restart(RetentionPolicy policy) {
    db.options.retention = std::move(policy);
    db.Kill();
    ASSERT_OK(db.Open());
    db.RunPeriodicTasks();
  }
  void RunFor(int hours) {
    for (int hour = 0; hour < hours; ++hour) db.RunPeriodicTasks(kHourMs);
  }
};

TEST_F(RetentionGrace, EachKindOfMistakeCanBeUndone) {
  for (const RetentionPolicy& mistake :
       {Keeping("bil"), {.keep_ms = 3 * kDayMs}, {.keep_ms = kMinuteMs}, {.max_bytes = 1}}) {
    Restart(mistake);
    RunFor(30);
    ASSERT_OK(db->CleanTombstones());
    Restart(mistake);
    EXPECT_TRUE(db->pending_expiry());
    Restart(Keeping("bill"));
    EXPECT_EQ(db.Read("bill").size(), 10);
    EXPECT_FALSE(db->pending_expiry());
  }
}

TEST_F(RetentionGrace, ReadsFollowTheNewPolicyAndWritesEitherOne) {
  ASSERT_OK(db->SetRetention(Keeping("other")));
  EXPECT_EQ(db.Read("bill").size(), 3);
  db.Put("bill", {{kNow - 20 * kDayMs, 1}});
  db.Put("other", {{kNow - 20 * kDayMs, 1}});
  EXPECT_EQ(
      db.Write("up", {{kNow - 20 * kDayMs, 1}}).rejections.count(storage::RejectionCause::kExpired),
      1);
  ASSERT_OK(db->SetRetention(Keeping("bill")));
  EXPECT_EQ(db.Read("bill").size(), 11);
}

TEST_F(RetentionGrace, SaysWhatWillGoAndWhenAndThenItGoes) {
  ASSERT_OK(db->SetRetention(Keeping("bil")));
  db.RunPeriodicTasks();
  const PendingExpiry pending = db->pending_expiry().value();
  EXPECT_EQ(pending.deletion_ms, kNow + 7 * kDayMs);
  EXPECT_EQ(pending.samples, 7);
  EXPECT_EQ(pending.range.min, kNow - 10 * kDayMs + 12 * kHourMs);
  EXPECT_THAT(pending.metric_names, testing::ElementsAre("bill"));
  RunFor(7 * 24 - 1);
  EXPECT_EQ(db.CountStored("bill"), 10);
  RunFor(1);
  EXPECT_EQ(db.CountStored("bill"), 3);
  EXPECT_FALSE(db->pending_expiry());
}

TEST_F(RetentionGrace, TheEstimateOfASmallSeriesIgnoresItsLargeNeighbour) {
  db.Put(R"(bill{id="large"})", Noise(kNow - 20 * kDayMs, kMinuteMs, 1000));
  db.Put(R"(bill{id="small"})", Noise(kNow - 20 * kDayMs, kHourMs, 10));
  const RetentionRule shorter = {SelectorOf(R"({id="small"})"), kDayMs, /*priority=*/1};
  for (const char* place : {"the head", "a block"}) {
    RetentionPolicy policy = Keeping("bill");
    policy.rules.push_back(shorter);
    ASSERT_OK(db->SetRetention(policy));
    db.RunPeriodicTasks();
    EXPECT_EQ(db->pending_expiry().value().samples, 10) << place;
    EXPECT_LT(db->pending_expiry().value().bytes, 1000) << place;
    ASSERT_OK(db->SetRetention(Keeping("bill")));
    ASSERT_OK(db->Flush());
  }
}

TEST_F(RetentionGrace, ASecondMistakeDoesNotShortenTheFirstOnesPeriod) {
  ASSERT_OK(db->SetRetention(Keeping("bil")));
  ASSERT_OK(db->SetRetention(Keeping("bi")));
  RunFor(24);
  EXPECT_EQ(db.CountStored("bill"), 10);
}

TEST_F(RetentionGrace, NeitherAStoppedServerNorAJumpOfTheClockUsesItUp) {
  Restart(Keeping("bil"));
  db.clock.Advance(30 * kDayMs);
  Restart(Keeping("bil"));
  db.RunPeriodicTasks(365 * kDayMs);
  EXPECT_EQ(db.CountStored("bill"), 10);
}

TEST_F(RetentionGrace, WhatNoPolicyKeepsStillGoes) {
  db.Put("bill", {{kNow + kMinuteMs, 1}});
  ASSERT_OK(db->SetRetention(Keeping("bil")));
  RunFor(48);
  db.PutAndFlush("bill", {{db.clock.NowMs(), 1}});
  db.RunPeriodicTasks();
  EXPECT_EQ(db.CountStored("up"), 1);
  EXPECT_EQ(db.CountStored("bill"), 12);
}

TEST_F(RetentionGrace, CanBeEndedOnPurpose) {
  ASSERT_OK(db->SetRetention(Keeping("bil")));
  ASSERT_OK(db->EndRetentionGrace());
  EXPECT_EQ(db.CountStored("bill"), 3);
}

TEST_F(RetentionGrace, TheFlagThatEndsItWorksOnceAndNotAtEachStart) {
  db.options.end_retention_grace = true;
  Restart({.keep_ms = 5 * kDayMs});
  EXPECT_EQ(db.CountStored("bill"), 5);
  Restart({.keep_ms = kMinuteMs});
  EXPECT_EQ(db.CountStored("bill"), 5);
}

TEST_F(RetentionGrace, TheFlagThatEndsItDoesNotWorkAgainAfterARestore) {
  const std::string name = Must(db->CreateSnapshot(/*skip_head=*/false));
  ASSERT_OK(db.fs.CopyTree("data/snapshots/" + name, "restored"));
  db.options.end_retention_grace = true;
  Restart({.keep_ms = 5 * kDayMs});
  ASSERT_EQ(db.CountStored("bill"), 5);
  db.options.dir = "restored";
  Restart({.keep_ms = 5 * kDayMs});
  EXPECT_EQ(db.CountStored("bill"), 10);
}

TEST_F(RetentionGrace, ARaisedSizeLimitTakesOldSamplesAgain) {
  ASSERT_OK(db->SetRetention({.max_bytes = db->stats().block_bytes / 2}));
  ASSERT_OK(db->EndRetentionGrace());
  const Points old = {{kNow - 10 * kDayMs, 1}};
  EXPECT_EQ(db.Write("bill", old).rejections.count(storage::RejectionCause::kExpired), 1);
  Restart({.max_bytes = 1 << 30});
  db.Put("bill", old);
}

TEST_F(RetentionGrace, UnderASizeLimitALostRuleDoesNotPushOutTheHistory) {
  const uint64_t limit = 4 * db->stats().block_bytes + (64 << 10);
  ASSERT_OK(db->SetRetention({.max_bytes = limit, .rules = {{SelectorOf("debug"), kHourMs}}}));
  ASSERT_OK(db->EndRetentionGrace());
  ASSERT_OK(db->SetRetention({.max_bytes = limit}));
  db.PutAndFlush("debug", Noise(kNow - 3 * kDayMs, 1, static_cast<int>(limit / 4)));
  db.RunPeriodicTasks();
  EXPECT_EQ(db.CountStored("bill"), 10);
  EXPECT_TRUE(db->pending_expiry());
}

TEST(KeepsAllOf, NeverClaimsMoreThanIsSo) {
  std::mt19937_64 random(1);
  Workload work(random);
  int claims = 0;
  for (int round = 0; round < 2000; ++round) {
    const RetentionPolicy a = work.Policy();
    const RetentionPolicy b = work.Policy();
    EXPECT_TRUE(KeepsAllOf(a, a));
    if (!KeepsAllOf(a, b)) continue;
    claims += a.rules.empty() ? 0 : 1;
    for (const WorkloadRow& row : work.Rows(kDayMs, {}))
      EXPECT_LE(OldestKept(a, *row.labels, kDayMs), OldestKept(b, *row.labels, kDayMs));
  }
  EXPECT_GT(claims, 5);
}

}  // namespace
}  // namespace millrace::db
