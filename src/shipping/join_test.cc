#include "shipping/join.h"

#include "io/files.h"
#include "objstore/folder_bucket.h"
#include "shipping/testing/bucket_fixture.h"

namespace millrace::shipping {
namespace {

class Joining : public BucketFixture {
 protected:
  static auto IsRefused(const char* why) {
    return FailsWith(absl::StatusCode::kFailedPrecondition, why);
  }

  void SetUp() override {
    ASSERT_OK(first.Start());
    first.db.PutAndFlush("up", {{kStart, 1}});
    ASSERT_OK(first.RunFor(40 * kSecondMs));
  }
};

TEST_F(Joining, ASecondServerIsRefusedAndChangesNothing) {
  second.options.sleep = [&](int64_t ms) {
    second.db.clock.Advance(ms);
    ASSERT_OK(first.RunFor(ms));
  };
  second.route.before_call = [](BucketRoute::Verb verb, std::string_view) {
    EXPECT_EQ(verb, BucketRoute::Verb::kListFirst);
    return absl::OkStatus();
  };
  EXPECT_THAT(StartSecond(), IsRefused("another server is writing"));
  EXPECT_THAT(second.db.Files(""), testing::IsEmpty());
}

TEST_F(Joining, AnotherStoreIsRefusedAndChangesNothing) {
  ASSERT_OK(first.Stop());
  ASSERT_OK(second.db.Open());
  second.db.Put("other", {{kStart, 1}});
  second.db.Close();
  const auto before = bucket.objects();
  EXPECT_THAT(StartSecond(), IsRefused("holds another"));
  EXPECT_EQ(bucket.objects(), before);
  EXPECT_OK(second.db.Open());
}

TEST_F(Joining, AnOlderCopyOfTheDirectoryIsRefused) {
  ASSERT_OK(first.db.fs.CopyTree("data", "copy"));
  ASSERT_OK(first.RunFor(16 * kSecondMs));
  ASSERT_OK(first.Stop());
  first.options.dir = first.db.options.dir = "copy";
  EXPECT_THAT(first.Start(), IsRefused("was replaced"));
}

TEST_F(Joining, ADirectoryNeedsItsOwnBucket) {
  ASSERT_OK(first.Stop());
  EXPECT_THAT(first.db.Open(), IsRefused("--objstore.config-file"));
  for (const auto& [key, bytes] : bucket.objects()) ASSERT_OK(bucket.Delete(key));
  EXPECT_THAT(first.Start(), IsRefused("Check the bucket and the prefix"));
}

TEST_F(Joining, BlocksWithoutALogAreNotTakenForAnEmptyBucket) {
  first.Kill();
  for (const auto& [key, bytes] : bucket.objects()) {
    if (key.starts_with(kLogPrefix)) {
      ASSERT_OK(bucket.Delete(key));
    }
  }
  EXPECT_THAT(StartSecond(), IsRefused("holds blocks but no store"));
}

TEST_F(Joining, ARestartAfterACrashDoesNotWait) {
  first.LosePower();
  first.options.sleep = [](int64_t) { FAIL(); };
  EXPECT_OK(first.Start());
}

TEST_F(Joining, AReplacedWriterRefusesWritesAndKeepsWhatItDidNotShip) {
  first.route.is_cut = true;
  first.db.PutAndFlush("up", {{kStart + 1, 2}});
  ASSERT_OK(StartSecond());
  first.db.Put("up", {{kStart + 2, 3}});
  first.route.is_cut = false;
  first.RunFor(40 * kSecondMs).IgnoreError();

  EXPECT_THAT(first.db.Write("up", {{kStart + 3, 4}}).status,
              FailsWith(absl::StatusCode::kUnavailable, "was replaced"));
  EXPECT_FALSE(first.Stop().ok());
  first.route.is_cut = true;
  EXPECT_THAT(first.Start(), IsRefused("--unshipped"));
  ASSERT_OK(second.Stop());
  second.LoseDisk();
  ASSERT_OK(second.Start());
  EXPECT_EQ(second.db.Read("up"), (db::Points{{kStart, 1}}));

  InlineExecutor workers;
  const auto old = objstore::OpenFolderBucket(first.db.fs, "data", "");
  ASSERT_OK(RestoreUnshipped({first.db.fs, *old, workers}, "data", "rescued"));
  first.db.options.dir = "rescued";
  ASSERT_OK(first.db.Open());
  EXPECT_EQ(first.db.Read("up"), (db::Points{{kStart + 1, 2}, {kStart + 2, 3}}));
}

TEST_F(Joining, AWriterGoesOnIfItsSuccessorDiesBeforeItsFirstPoint) {
  second.route.before_call = [](BucketRoute::Verb verb, std::string_view) {
    return verb == BucketRoute::Verb::kGet ? absl::UnavailableError("gone") : absl::OkStatus();
  };
  ASSERT_FALSE(StartSecond().ok());
  first.RunFor(31 * kSecondMs).IgnoreError();
  EXPECT_FALSE(first.db.Write("up", {{kStart + 1, 2}}).status.ok());
  first.RunFor(kMinuteMs).IgnoreError();
  EXPECT_OK(first.db.Write("up", {{kStart + 1, 2}}).status);
}

TEST_F(Joining, ALeftoverFlagDoesNotEndTheGracePeriodOfAContinuedStore) {
  first.db.PutAndFlush("old", {{kStart - 100 * kDayMs, 1}});
  ASSERT_OK(first.RunFor(2 * kSecondMs));
  ASSERT_OK(first.Stop());
  second.db.options.retention.keep_ms = kDayMs;
  second.db.options.retention_grace_ms = 7 * kDayMs;
  second.db.options.end_retention_grace = true;
  ASSERT_OK(StartSecond());
  ASSERT_OK(second.RunFor(2 * kSecondMs));
  EXPECT_EQ(second.db.CountStored("old"), 1);
}

TEST_F(Joining, AStartTakesFewRequestsWhateverTheHistory) {
  for (int day = 1; day < 5 * 365; day += 50) first.db.Put("up", {{kStart - day * kDayMs, 1}});
  ASSERT_OK(first.db->Flush());
  for (int point = 0; point < 1100; ++point) {
    first.db.clock.Advance(15 * kSecondMs);
    ASSERT_OK(first.Tick());
  }
  first.LoseDisk();
  ASSERT_OK(StartSecond());
  EXPECT_LE(second.route.requests, 10);
}

}  // namespace
}  // namespace millrace::shipping
