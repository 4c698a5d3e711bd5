#include "shipping/shipper.h"

#include <future>

#include "db/tools/replica_store.h"
#include "db/tools/resync.h"
#include "io/files.h"
#include "shipping/testing/bucket_fixture.h"

namespace millrace::shipping {
namespace {

using db::Points;
using Phase = ShippingState::Phase;
using Shipping = BucketFixture;

TEST_F(Shipping, ALostDiskLosesOnlyTheLastInterval) {
  ASSERT_OK(first.Start());
  first.db.PutAndFlush("up", {{kStart - 1, 1}});
  ASSERT_OK(first.RunFor(kSecondMs));
  first.db.Put("up", {{kStart, 2}});
  ASSERT_OK(first.RunFor(16 * kSecondMs));
  first.db.Put("up", {{kStart + 1, 3}});
  const std::string store_id = first.db->store_id();
  first.LoseDisk();

  ASSERT_OK(StartSecond());
  EXPECT_THAT(second.db.Files("blocks"), testing::IsEmpty());
  EXPECT_EQ(second.db.Read("up"), (Points{{kStart - 1, 1}, {kStart, 2}}));
  EXPECT_EQ(second.db->store_id(), store_id);
  EXPECT_LE(second.db.clock.NowMs() - first.db.clock.NowMs(), kMinuteMs);
}

// The image is ahead of the bucket's log in one round, and behind it in the other.
TEST_F(Shipping, AStartFromAnImageShipsWhatWaitedAndWhatCameBeforeTheReplay) {
  ASSERT_OK(first.Start());
  Points all;
  const auto put = [&] {
    all.emplace_back(kStart + std::ssize(all), 1);
    first.db.Put("up", {all.back()});
  };
  for (const bool is_shipped : {true, false}) {
    put();
    ASSERT_OK(first.RunFor(16 * kSecondMs));
    put();
    ASSERT_OK(is_shipped ? first.RunFor(16 * kSecondMs) : first.db->SaveHeadImage());
    put();
    first.Kill();
    ASSERT_OK(first.Start(put));
    ASSERT_OK(first.shipper->Ship());
  }
  first.LoseDisk();

  ASSERT_OK(StartSecond());
  EXPECT_THAT(all, testing::SizeIs(8));
  EXPECT_EQ(second.db.Read("up"), all);
}

TEST_F(Shipping, AStoreThatHadNoBucketIsUploadedAndACleanStopLosesNothing) {
  ASSERT_OK(first.db.Open());
  first.db.PutAndFlush("up", {{kStart - 100 * kDayMs, 1}, {kStart - 1, 2}});
  first.db.Put("up", {{kStart, 3}});
  first.db.Close();
  ASSERT_OK(first.Start());
  EXPECT_EQ(first.shipper->state().phase, Phase::kCatchingUp);
  EXPECT_EQ(first.shipper->state().pending_blocks, 2);
  ASSERT_OK(first.Stop());

  ASSERT_OK(StartSecond());
  EXPECT_EQ(second.db.clock.NowMs(), kStart) << "it had to wait";
  EXPECT_EQ(second.db.Read("up"),
            (Points{{kStart - 100 * kDayMs, 1}, {kStart - 1, 2}, {kStart, 3}}));
}

TEST_F(Shipping, WritesAndDeletesDoNotWaitForTheUploadOfABlock) {
  ASSERT_OK(first.Start());
  ASSERT_OK(first.RunFor(2 * kSecondMs));
  first.db.Put("gone", {{kStart, 1}});
  first.db.Put("up", {{kStart, 2}});
  ASSERT_OK(first.db->Delete({SelectorOf("gone")}, {}));
  ASSERT_OK(first.db->Flush());
  first.db.Put("up", {{kStart + 1, 3}});
  ASSERT_OK(first.shipper->Ship());
  ASSERT_EQ(CountObjects("blocks/"), 0);
  first.LoseDisk();

  ASSERT_OK(StartSecond());
  EXPECT_EQ(second.db.Read(R"({__name__=~".+"})"), (Points{{kStart, 2}, {kStart + 1, 3}}));
}

TEST_F(Shipping, WritesAndARestartGoOnWhileTheBucketIsAwayAndItCatchesUp) {
  first.options.max_backlog_bytes = 100;
  ASSERT_OK(first.Start());
  ASSERT_OK(first.RunFor(2 * kSecondMs));
  first.route.is_cut = true;
  Points written;
  for (int i = 0; i < 10; ++i) {
    first.db.Put("up", {written.emplace_back(kStart + i, i)});
    first.RunFor(10 * kSecondMs).IgnoreError();
  }
  EXPECT_THAT(first.Stop(),
              FailsWith(absl::StatusCode::kUnavailable, "only data has the newest data"));
  ASSERT_OK(first.Start());
  first.RunFor(kSecondMs).IgnoreError();
  EXPECT_EQ(first.db.Read("up"), written);
  EXPECT_EQ(first.shipper->state().phase, Phase::kFailing);
  EXPECT_GE(first.shipper->state().lag_ms, 100 * kSecondMs);

  first.route.is_cut = false;
  ASSERT_OK(first.RunFor(6 * kSecondMs));
  EXPECT_EQ(first.shipper->state().lag_ms, 0);
  first.LoseDisk();
  ASSERT_OK(StartSecond());
  EXPECT_EQ(second.db.Read("up"), written);
}

TEST_F(Shipping, AReplacedBlockGoesOnlyAfterTheGracePeriod) {
  first.options.grace_ms = kDayMs;
  ASSERT_OK(first.Start());
  for (int i = 0; i < 4; ++i) {
    first.db.PutAndFlush("up", {{kStart + i, i}});
    ASSERT_OK(first.shipper->Upload(*first.db));
    first.db.clock.Advance(15 * kSecondMs);
    ASSERT_OK(first.shipper->Ship());
  }
  const auto pass_hours = [&](int hours) {
    for (int i = 0; i < hours; ++i) {
      first.db.clock.Advance(kHourMs);
      ASSERT_OK(first.Tick());
    }
  };
  pass_hours(23);
  ASSERT_EQ(first.db->stats().blocks, 1);
  EXPECT_EQ(CountObjects("blocks/"), 5);
  pass_hours(8);
  EXPECT_EQ(CountObjects("blocks/"), 1);
  EXPECT_EQ(CountObjects("manifests/"), 1);
  EXPECT_EQ(first.db.Read("up").size(), 4);
}

TEST_F(Shipping, AClockThatJumpsAheadGivesUpNoRestorePoint) {
  ASSERT_OK(first.Start());
  first.db.PutAndFlush("up", {{kStart, 1}});
  ASSERT_OK(first.RunFor(20 * kSecondMs));
  const int64_t before_ms = first.db.clock.NowMs();
  ASSERT_OK(first.RunFor(20 * kSecondMs));
  ASSERT_OK(first.db->Delete({SelectorOf("up")}, {}));
  ASSERT_OK(first.RunFor(kSecondMs));
  first.db.clock.Advance(365 * kDayMs);
  ASSERT_OK(first.RunFor(kSecondMs));

  db::TestDb restored;
  ASSERT_OK(RestoreInto(bucket, before_ms, restored));
  EXPECT_EQ(restored.Read("up"), (Points{{kStart, 1}}));
}

TEST_F(Shipping, BlocksFromAPeerCountInTheLagAndACleanStopUploadsThem) {
  db::TestDb peer;
  ASSERT_OK(peer.Open());
  peer.PutAndFlush("up", {{kStart - 1, 1}});
  std::vector<std::unique_ptr<io::ReadableFile>> files;
  files.push_back(Must(peer.fs.OpenForReading(peer.Files("blocks").front())));
  ASSERT_OK(first.Start());
  ASSERT_OK(first.RunFor(2 * kSecondMs));
  ASSERT_OK(db::ReplicaStore::Of(*first.db).AdoptBlocks(std::move(files),
                                                        {kStart - kDayMs, kStart - 1}, 0));
  first.db.clock.Advance(kMinuteMs);
  ASSERT_OK(first.shipper->Ship());
  EXPECT_EQ(first.shipper->state().lag_ms, kMinuteMs);

  ASSERT_OK(first.Stop());
  ASSERT_OK(StartSecond());
  EXPECT_EQ(second.db.Read("up"), (Points{{kStart - 1, 1}}));
}

TEST_F(Shipping, AWriterNoticesThatItsBucketWasEmptied) {
  bool is_lost = false;
  first.options.on_bucket_lost = [&](bool lost) { is_lost = lost; };
  ASSERT_OK(first.Start());
  first.db.PutAndFlush("up", {{kStart, 1}});
  ASSERT_OK(first.RunFor(40 * kSecondMs));
  first.route.is_cut = true;
  first.RunFor(20 * kSecondMs).IgnoreError();
  EXPECT_FALSE(is_lost) << "an outage is no loss";
  first.route.is_cut = false;
  const auto lost = bucket.objects();
  for (const auto& [key, bytes] : lost) ASSERT_OK(bucket.Delete(key));
  first.RunFor(2 * kMinuteMs).IgnoreError();
  EXPECT_EQ(first.shipper->state().phase, Phase::kFailing);
  EXPECT_TRUE(is_lost);
  first.route.is_cut = true;
  first.RunFor(20 * kSecondMs).IgnoreError();
  EXPECT_TRUE(is_lost) << "nor does it end one";
  first.route.is_cut = false;
  EXPECT_THAT(first.Stop(), FailsWith(absl::StatusCode::kFailedPrecondition, "lacks what"));
  EXPECT_THAT(first.Start(), FailsWith(absl::StatusCode::kFailedPrecondition, "lacks what"));

  for (const auto& [key, bytes] : lost) ASSERT_OK(bucket.Put(key, bytes));
  ASSERT_OK(first.Start());
  ASSERT_OK(first.RunFor(kSecondMs));
  EXPECT_EQ(first.db.Read("up"), (Points{{kStart, 1}}));
}

// The simulated store is small, so the requests that follow from size are added: 100,000 series
// that are scraped each 15 seconds fill 580 MB of blocks a day at a byte a sample, and those are
// written four times, in parts of 16 MiB. The log is given a week's length, as it has in a steady
// state.
TEST_F(Shipping, ADayTakesUnderTenThousandRequests) {
  constexpr uint64_t kParts = 4 * 580 / 16;
  constexpr uint64_t kPagesOfAWeek = 7 * 5760 / 1000;
  constexpr uint64_t kScrub = 500;
  first.db.options.bucket_cache = {.scrub_interval_ms = 0};
  ASSERT_OK(first.Start());
  ASSERT_OK(first.RunFor(2 * kSecondMs));
  for (int64_t ms = 0; ms < kDayMs; ms += 15 * kSecondMs) {
    first.db.clock.Advance(15 * kSecondMs);
    if (ms % (10 * kMinuteMs) == 0) first.db.Put("up", {{first.db.clock.NowMs(), 1}});
    ASSERT_OK(first.Tick());
    ASSERT_EQ(first.shipper->state().lag_ms, 0);
  }
  std::cout << first.route.requests << " requests\n";
  EXPECT_LT(first.route.requests + kParts + kPagesOfAWeek + kScrub, 10'000);
}

TEST_F(Shipping, ADeleteDuringAnOutageTakesItsMetadataOnceTheBucketIsBack) {
  ASSERT_OK(first.Start());
  ASSERT_OK(db::WriteAndWait(*first.db, db::ContentsOf("secret", {{kStart, 1}}),
                             {{.family = "secret", .help = "secret"}})
                .status);
  first.db.PutAndFlush("up", {{kStart, 1}});
  ASSERT_OK(first.RunFor(40 * kSecondMs));
  ASSERT_THAT(first.db.Files("blocks"), testing::IsEmpty());
  first.route.is_cut = true;
  ASSERT_OK(first.db->Delete({SelectorOf("secret")}, {}));
  EXPECT_TRUE(absl::IsUnavailable(first.db->CleanTombstones()));

  first.route.is_cut = false;
  first.RunFor(6 * kMinuteMs).IgnoreError();
  EXPECT_THAT(Must(first.db->ReadMetadata({})), testing::IsEmpty());
  ASSERT_OK(first.db->CleanTombstones());
  for (const auto& [key, bytes] : bucket.objects())
    EXPECT_THAT(bytes, testing::Not(testing::HasSubstr("secret"))) << key;
}

TEST_F(Shipping, APurgeDoesNotWaitForAnUploadBeyondItsDeadline) {
  ASSERT_OK(first.Start());
  ASSERT_OK(first.RunFor(2 * kSecondMs));
  first.db.PutAndFlush("up", {{kStart, 1}});
  absl::Status purged;
  first.route.before_call = [&](BucketRoute::Verb verb, std::string_view key) {
    if (verb != BucketRoute::Verb::kPut || !key.starts_with("blocks/")) return absl::OkStatus();
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
    purged =
        std::async(std::launch::async, [&] { return first.shipper->Purge(0, {deadline}); }).get();
    return absl::OkStatus();
  };
  ASSERT_OK(first.shipper->Upload(*first.db));
  EXPECT_THAT(purged, FailsWith(absl::StatusCode::kUnavailable, "an upload that is under way"));
}

TEST_F(Shipping, ARefillGoesOnInEachCopyOfTheStoreUntilItIsFinished) {
  const std::string dir = first.options.dir;
  ASSERT_OK(db::Resync::Open(first.db.fs, dir, {.start = true}).status());
  ASSERT_OK(first.Start());
  ASSERT_OK(first.RunFor(2 * kSecondMs));
  ASSERT_OK(first.Stop());
  db::TestDb restored;
  ASSERT_OK(RestoreInto(bucket, first.db.clock.NowMs(), restored).status());
  EXPECT_TRUE(Must(db::HasResyncMarker(restored.fs, dir)));

  const auto resync = Must(db::Resync::Open(second.db.fs, dir, {}));
  ASSERT_OK(StartSecond());
  ASSERT_OK(resync->FindInheritedMarker());
  EXPECT_TRUE(absl::IsUnavailable(resync->CheckInSync()));
  ASSERT_OK(resync->Finish(*second.db));
  ASSERT_OK(second.Stop());
  first.LoseDisk();
  ASSERT_OK(first.Start());
  EXPECT_FALSE(Must(db::HasResyncMarker(first.db.fs, dir)));
}

}  // namespace
}  // namespace millrace::shipping
