#include "shipping/restore_point.h"

#include "shipping/testing/bucket_fixture.h"

namespace millrace::shipping {
namespace {

class Restoring : public BucketFixture {
 protected:
  void SetUp() override {
    ASSERT_OK(first.Start());
    ASSERT_OK(first.RunFor(2 * kSecondMs));
  }

  int64_t Now() const { return first.db.clock.NowMs(); }
  absl::StatusOr<db::Points> ReadAt(int64_t time_ms) {
    db::TestDb restored;
    MR_TRY(RestoreInto(bucket, time_ms, restored).status());
    EXPECT_NE(restored->store_id(), first.db->store_id());
    return restored.TryRead(R"({__name__=~".+"})");
  }
};

TEST_F(Restoring, AnyMomentBetweenTwoPointsComesBack) {
  std::vector<std::pair<int64_t, db::Points>> moments;
  db::Points held;
  for (int i = 0; i < 8; ++i) {
    first.db.Put("up", {held.emplace_back(kStart + i, i)});
    if (i % 3 == 2) {
      ASSERT_OK(first.db->Flush());
    }
    moments.emplace_back(Now(), held);
    ASSERT_OK(first.RunFor(4 * kSecondMs));
  }
  ASSERT_OK(first.db->Delete({SelectorOf("up")}, {}));
  ASSERT_OK(first.RunFor(kSecondMs));
  moments.emplace_back(Now(), db::Points());

  for (const auto& [time_ms, points] : moments)
    EXPECT_EQ(Must(ReadAt(time_ms)), points) << time_ms - kStart;
}

TEST_F(Restoring, APurgeGivesUpEarlierMomentsOnlyIfSomethingWasDeleted) {
  first.db.PutAndFlush("secret", {{kStart, 1}});
  first.db.Put("up", {{kStart, 2}});
  ASSERT_OK(first.RunFor(20 * kSecondMs));
  const int64_t before = Now();
  ASSERT_OK(first.RunFor(kSecondMs));
  ASSERT_OK(first.db->CleanTombstones());
  EXPECT_EQ(Must(ReadAt(before)).size(), 2);

  ASSERT_OK(first.db->Delete({SelectorOf("secret")}, {}));
  first.route.is_cut = true;
  EXPECT_FALSE(first.db->CleanTombstones().ok());
  first.route.is_cut = false;
  ASSERT_OK(first.db->CleanTombstones());
  EXPECT_THAT(ReadAt(before),
              FailsWith(absl::StatusCode::kFailedPrecondition, "can be restored from"));
  EXPECT_EQ(Must(ReadAt(Now())), (db::Points{{kStart, 2}}));
  for (const auto& [key, bytes] : bucket.objects())
    EXPECT_EQ(bytes.find("secret"), bytes.npos) << key;
}

TEST_F(Restoring, ADamagedPointStopsAStartAndSparesEarlierMoments) {
  first.db.Put("up", {{kStart, 1}});
  ASSERT_OK(first.RunFor(40 * kSecondMs));
  const int64_t before = Now() - 12 * kSecondMs;
  first.db.Put("up", {{kStart + 1, 2}});
  ASSERT_OK(first.RunFor(15 * kSecondMs));
  const std::string newest = Must(bucket.ListFirst("log/", 1))[0].key;
  bucket.FlipByte(newest, 20);

  EXPECT_THAT(StartSecond(), FailsWith(absl::StatusCode::kDataLoss, newest));
  EXPECT_EQ(Must(ReadAt(before)), (db::Points{{kStart, 1}}));
}

}  // namespace
}  // namespace millrace::shipping
