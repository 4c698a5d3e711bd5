#include "db/testing/db_fixture.h"

namespace millrace::db {
namespace {

class Retention : public DbTest {
 protected:
  // A sample of each series at noon of each of the last ten days, and one of "up" now.
  void SetUp() override {
    db.options.partition_ms = kDayMs;
    db.options.retention_grace_ms = 0;
    ASSERT_OK(db.Open());
    for (const char* labels : {R"(a{env="dev"})", R"(a{env="prod"})", R"(bill{env="dev"})"})
      db.Put(labels, Noise(kNow - 10 * kDayMs + 12 * kHourMs, kDayMs, 10));
    db.PutAndFlush("up", {{kNow, 1}});
  }

  // What is stored, and not only what the policy shows.
  size_t StoredSamples(std::string_view selector = R"({__name__=~".+"})") {
    return db.CountStored(selector);
  }
};

TEST_F(Retention, NothingGoesUnlessItIsAskedFor) {
  db.RunPeriodicTasks(10'000 * kDayMs);
  EXPECT_EQ(StoredSamples(), 31);
}

TEST_F(Retention, OldSamplesAreHiddenAtOnceAndTheirBlocksDroppedLater) {
  ASSERT_OK(db->SetRetention({.keep_ms = 3 * kDayMs}));
  EXPECT_EQ(db.Read("bill").size(), 3);
  EXPECT_EQ(db.Files("blocks").size(), 11);
  db.RunPeriodicTasks();
  EXPECT_EQ(db.Files("blocks").size(), 4);
}

TEST_F(Retention, AgeCountsFromTheEarlierOfTheClockAndTheNewestSample) {
  ASSERT_OK(db->SetRetention({.keep_ms = 3 * kDayMs}));
  db.clock.Advance(-2 * kDayMs);
  db.RunPeriodicTasks();
  EXPECT_EQ(StoredSamples("bill"), 5);
  db.RunPeriodicTasks(1000 * kDayMs);
  EXPECT_EQ(StoredSamples("bill"), 3);
}

TEST_F(Retention, OfOverlappingRulesTheLongestWinsAndAnyBeatsTheDefault) {
  ASSERT_OK(db->SetRetention(
      {.keep_ms = 5 * kDayMs,
       .rules = {{SelectorOf(R"({env="dev"})"), 2 * kDayMs}, {SelectorOf("bill"), 0}}}));
  EXPECT_EQ(db.Read(R"(a{env="dev"})").size(), 2);
  db.RunPeriodicTasks();
  EXPECT_EQ(StoredSamples(R"(a{env="dev"})"), 2);
  EXPECT_EQ(StoredSamples(R"(a{env="prod"})"), 5);
  EXPECT_EQ(StoredSamples("bill"), 10);

  const uint64_t syncs = db.fs.counters().syncs;
  db.RunPeriodicTasks(kHourMs);
  EXPECT_EQ(db.fs.counters().syncs, syncs) << "a purged block is purged again";
}

TEST_F(Retention, ARuleWithAPriorityWinsOverALongerOne) {
  ASSERT_OK(db->SetRetention(
      {.rules = {{SelectorOf(R"({env="dev"})"), 2 * kDayMs, 1}, {SelectorOf("a"), 5 * kDayMs}}}));
  ASSERT_OK(db->EndRetentionGrace());
  EXPECT_EQ(db.Read(R"(a{env="dev"})").size(), 2);
  EXPECT_EQ(StoredSamples(R"(a{env="dev"})"), 2);
  EXPECT_EQ(StoredSamples(R"(a{env="prod"})"), 5);
}

TEST_F(Retention, TheSizeLimitDropsTheOldestPartitionsAndRefusesWritesToThem) {
  const uint64_t limit = db->stats().block_bytes;
  ASSERT_OK(db->SetRetention({.max_bytes = limit}));
  db.RunPeriodicTasks();
  // The WAL counts too, as a quarter of the limit at most.
  EXPECT_LE(db->stats().block_bytes, limit - limit / 4);
  EXPECT_GT(db->stats().block_bytes, limit / 2);
  const Points kept = db.Read("bill");
  EXPECT_EQ(kept.front().first, kNow + 12 * kHourMs - std::ssize(kept) * kDayMs);

  db.options.retention = db->retention();
  ASSERT_OK(db.Open());
  const storage::WriteResult late =
      db.Write("bill", {{kept.front().first - kDayMs, 1}, kept.front()});
  EXPECT_EQ(late.floats, 1);
  EXPECT_NE(late.rejections.Describe().find("--storage.tsdb.retention.size"), std::string::npos);
}

TEST_F(Retention, TheSizeLimitSparesTheNewestSample) {
  ASSERT_OK(db->SetRetention({.max_bytes = 1}));
  db.RunPeriodicTasks();
  EXPECT_EQ(StoredSamples(), 1);
  EXPECT_EQ(db.Read("up"), Points({{kNow, 1}}));
}

TEST_F(Retention, ADryRunChangesNothingAndAgreesWithWhatThenHappens) {
  const RetentionRule dev = {SelectorOf(R"({env="dev"})"), 4 * kDayMs};
  for (const RetentionPolicy& policy : {RetentionPolicy{.keep_ms = 9 * kDayMs},
                                        {.keep_ms = 8 * kDayMs, .rules = {dev}},
                                        {.max_bytes = db->stats().block_bytes / 2}}) {
    const size_t before = StoredSamples();
    size_t announced = 0;
    for (const RetentionEffect& effect : Must(db->PreviewRetention(policy, {})))
      announced += effect.samples;
    EXPECT_GT(announced, 0);
    EXPECT_EQ(StoredSamples(), before);
    ASSERT_OK(db->SetRetention(policy));
    db.RunPeriodicTasks();
    EXPECT_EQ(StoredSamples(), before - announced);
  }
}

class RelaxedRetention : public DbTest {
 protected:
  RelaxedRetention() { db.options.retention_grace_ms = 0; }
};

TEST_F(RelaxedRetention, AnOverwrittenValueDoesNotComeBack) {
  db.options.partition_ms = 4 * kDayMs;
  ASSERT_OK(db.Open());
  const Timestamp old = kNow - 4 * kDayMs;
  db.PutAndFlush("up", {{old, 1}, {kNow - 1, 1}});
  db.PutAndFlush("up", {{old, 2}});
  ASSERT_OK(db->SetRetention({.keep_ms = kDayMs}));
  db.RunPeriodicTasks();
  ASSERT_OK(db->SetRetention({}));
  EXPECT_EQ(db.Read("up", {old, old}), Points({{old, 2}}));
}

TEST_F(RelaxedRetention, NorDoesOneThatADamagedBlockKeptFromBeingPurged) {
  db.options.partition_ms = kDayMs;
  ASSERT_OK(db.Open());
  // The second block overlaps the first, and is too large to be merged with the third.
  db.PutAndFlush("up", {{10, 1}, {20, 1}});
  db.PutAndFlush("up", Noise(20, 1, 50'000));
  db.PutAndFlush("up", {{100, 2}});
  db.PutAndFlush("new", {{kNow, 1}});
  ASSERT_OK(db.fs.FlipByte(db.Files("blocks").front(), 0));
  ASSERT_OK(db->SetRetention({.rules = {{SelectorOf("up"), kDayMs}}}));
  EXPECT_TRUE(absl::IsDataLoss(db->Maintain()));
  db.RunPeriodicTasks(kHourMs);
  ASSERT_OK(db->SetRetention({}));
  EXPECT_EQ(db.Read("up", {100, 100}), Points({{100, 2}}));
}

}  // namespace
}  // namespace millrace::db
