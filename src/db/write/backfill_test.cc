#include "base/text.h"
#include "db/limits/memory_guard.h"
#include "db/testing/db_fixture.h"
#include "db/write/admission.h"
#include "storage/write_stats.h"

namespace millrace::db {
namespace {

class Backfill : public DbTest {
 protected:
  static constexpr uint64_t kLimit = 64 << 20;

  ~Backfill() override { db.Close(); }

  // Sends the next series' history, which ends now. It takes about 14 KB of the WAL.
  absl::Status SendHistory() {
    const Points history = Noise(kNow - 999 * kHourMs, kHourMs, 1000);
    const std::string labels = Cat("old{id=\"", expected.contents.size(), "\"}");
    MR_TRY(db.Write(labels, history).status);
    expected.Write(ContentsOf(labels, history));
    return absl::OkStatus();
  }

  // Returns how many requests were taken before one was told to wait.
  int SendHistoryUntilRefused() {
    int taken = 0;
    absl::Status status;
    while (taken < 1000 && (status = SendHistory()).ok()) ++taken;
    EXPECT_THAT(status, FailsWith(absl::StatusCode::kUnavailable, "old samples must wait"));
    return taken;
  }

  void SendLive(int samples = 1) {
    const Points points = Noise(next_live, 1, samples);
    next_live += samples;
    db.Put("live", points);
    expected.Write(ContentsOf("live", points));
  }

  void CheckContents() { EXPECT_TRUE(Must(storage::ReadContents(*db)) == expected.contents); }

  MemoryGuard guard{kLimit};
  storage::ModelStore expected;
  Timestamp next_live = kNow;
};

TEST_F(Backfill, ItIsToldByMostOfItsTimestamps) {
  const auto is_backfill = [](int old, int recent) {
    storage::WriteBatch batch;
    for (int i = 0; i < old; ++i) batch.rows.AddFloat(0, kNow - kHourMs - 1, 0);
    for (int i = 0; i < recent; ++i) batch.rows.AddFloat(0, kNow - kHourMs, 0);
    return IsBackfill(batch, kNow);
  };
  EXPECT_TRUE(is_backfill(1, 0));
  EXPECT_TRUE(is_backfill(10'000, 240));
  EXPECT_FALSE(is_backfill(0, 0));
  EXPECT_FALSE(is_backfill(1, 1));
  EXPECT_FALSE(is_backfill(240, 10'000));

  storage::WriteBatch exemplars;
  exemplars.rows.AddExemplar(0, kNow - kDayMs, 0, {});
  EXPECT_TRUE(IsBackfill(exemplars, kNow));
  storage::WriteBatch copied;
  copied.rows.AddFloat(0, kNow, 0);
  copied.is_backfill = true;
  EXPECT_TRUE(IsBackfill(copied, kNow));
}

TEST_F(Backfill, ATenantsBurstOfSeriesWaitsTooWhileOthersGoOn) {
  db.options.head_max_wal_bytes = 200 << 10;
  ASSERT_OK(db.Open());
  const auto send = [&](const char* tenant, int id, int samples) {
    return db.Write(Cat("m{tenant_id=\"", tenant, "\",id=\"", id, "\"}"), Noise(kNow, 1, samples))
        .status;
  };
  ASSERT_OK(send("quiet", 0, 1));
  absl::Status status;
  int taken = 0;
  while (taken < 1000 && (status = send("loud", taken, 300)).ok()) ++taken;
  EXPECT_THAT(status,
              FailsWith(absl::StatusCode::kUnavailable, "of the tenant \"loud\" must wait"));
  EXPECT_OK(send("quiet", 1, 1));
  EXPECT_OK(send("loud", taken - 1, 1)) << "a series that it has already";
  db.RunPeriodicTasks();
  EXPECT_OK(send("loud", taken, 300));
}

TEST_F(Backfill, ItWaitsForTheFlushWhileLiveWritesGoOn) {
  for (const auto limit : {&DbOptions::head_max_bytes, &DbOptions::head_max_wal_bytes}) {
    db.options.head_max_bytes = db.options.head_max_wal_bytes = 1 << 30;
    // Even a head of one sample takes half a megabyte.
    db.options.*limit = limit == &DbOptions::head_max_bytes ? 1536 << 10 : 200 << 10;
    ASSERT_OK(db.Open());
    for (int flush = 0; flush < 2; ++flush) {
      EXPECT_GT(SendHistoryUntilRefused(), 0);
      SendLive(1000);
      for (int i = 0; i < 10; ++i) SendLive();
      EXPECT_EQ(db->stats().closed_heads, 1);
      db.RunPeriodicTasks();
    }
  }
  EXPECT_EQ(db.options.metrics->memory_rejections.value(), 0);
  db.LosePower();
  ASSERT_OK(db.Open());
  CheckContents();
}

TEST_F(Backfill, ItWaitsForMemoryLongBeforeLiveWritesDo) {
  db.options.memory = &guard;
  db.options.head_max_wal_bytes = 3 << 20;
  ASSERT_OK(db.Open());
  // Labels make the head worth an early flush.
  for (int i = 0; i < 140; ++i) {
    const std::string labels = Cat("wide{id=\"", i, std::string(16 << 10, 'x'), "\"}");
    db.Put(labels, {{kNow, 1}});
    expected.Write(ContentsOf(labels, {{kNow, 1}}));
  }
  guard.Update(kLimit / 16 * 7, {});
  ASSERT_FALSE(guard.is_tight());
  EXPECT_LT(SendHistoryUntilRefused(), 100) << "more than the rations of two heads";
  EXPECT_EQ(db.options.metrics->early_flushes.value(), 1);
  SendLive();
  db.RunPeriodicTasks();
  EXPECT_OK(SendHistory());
  CheckContents();
}

TEST_F(Backfill, ItAdvancesWithEachHeadWhileLiveWritesOutrunTheFlushes) {
  db.options.head_max_wal_bytes = 64 << 10;
  ASSERT_OK(db.Open());
  SendLive(7000);
  SendLive(3300);  // Over half of the second head.
  EXPECT_EQ(SendHistoryUntilRefused(), 1);
  SendLive(2000);
  SendLive();
  ASSERT_EQ(db->stats().closed_heads, 2);
  EXPECT_EQ(SendHistoryUntilRefused(), 1);
  CheckContents();
}

TEST_F(Backfill, ItLeavesHalfOfTheQueueToLiveWrites) {
  db.options.memory = &guard;
  ASSERT_OK(db.Open());
  storage::WriteStats stats(nullptr);
  storage::RecordingAppender recording(*db, stats, {storage::IngestProtocol::kImport, "client"});
  const auto start = [&](Timestamp first) {
    storage::BatchBuilder builder;
    AddContents(ContentsOf("up", Noise(first, 1, 10'000)), builder);
    recording.Write(builder.batch(), [](const storage::WriteResult&) {});
  };
  db.commits.Hold();
  for (int i = 0; i < 30; ++i) start(kNow - kDayMs);
  for (int i = 0; i < 5; ++i) start(kNow + i * 10'000);
  db.commits.Release();
  ASSERT_EQ(stats.LatestRejections().size(), 1);
  EXPECT_EQ(stats.LatestRejections()[0].cause, "backfill");
  EXPECT_EQ(db.Read("up", {kNow, kMaxTime}).size(), 50'000);
}

TEST_F(Backfill, AHeadOfManyPartitionsTakesNoHeadroomFromLiveWrites) {
  db.options.memory = &guard;
  ASSERT_OK(db.Open());
  SendLive();
  const uint64_t before = db->MeasureMemory().flush_bytes;
  ASSERT_OK(SendHistory());
  EXPECT_LT(db->MeasureMemory().flush_bytes, before + (64 << 10));

  guard.Update(kLimit / 16 * 5, {});
  EXPECT_EQ(guard.ReserveSpare(kLimit).bytes(), kLimit / 16);
}

}  // namespace
}  // namespace millrace::db
