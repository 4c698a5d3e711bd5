#include "db/tools/resync.h"

#include "base/testing/status_matchers.h"
#include "db/testing/test_db.h"

namespace millrace::db {
namespace {

class ResyncTest : public testing::Test {
 protected:
  void Start(ResyncOptions options = {}) {
    resync.reset();
    db.Close();
    resync = Must(Resync::Open(db.fs, db.options.dir, std::move(options)));
    ASSERT_OK(db.Open());
  }
  bool IsWhole() const { return resync->CheckInSync().ok(); }

  TestDb db;
  std::unique_ptr<Resync> resync;
};

TEST_F(ResyncTest, RefusesEveryKindOfReadUntilItIsFinished) {
  Start({.start = true});
  db.Put("up", {{TestDb::kStart, 1}});
  const std::unique_ptr<storage::Queryable> source = resync->Guard(*db);
  EXPECT_TRUE(absl::IsUnavailable(source->Select({}, {}, {}).status()));
  EXPECT_TRUE(absl::IsUnavailable(source->AsCounters().Select({}, {}, {}).status()));
  EXPECT_TRUE(absl::IsUnavailable(source->LookUpLabels({}, {}).status()));
  EXPECT_TRUE(absl::IsUnavailable(source->ReadMetadata({}).status()));

  ASSERT_OK(resync->Finish(*db));
  EXPECT_EQ(Must(storage::ReadContents(*source)), ContentsOf("up", {{TestDb::kStart, 1}}));
}

TEST_F(ResyncTest, GoesOnAfterAPowerLossWithoutItsFlag) {
  Start({.start = true});
  db.LosePower();
  Start();
  EXPECT_FALSE(IsWhole());
}

TEST_F(ResyncTest, AFolderThatIsCalledWholeHasSyncedAllItTook) {
  db.options.sync = SyncMode::kInterval;
  Start({.start_if_new = true});
  EXPECT_FALSE(IsWhole());
  db.Put("up", {{TestDb::kStart, 1}});
  ASSERT_OK(resync->Finish(*db));

  db.LosePower();
  Start({.start_if_new = true});
  EXPECT_TRUE(IsWhole());
  EXPECT_EQ(db.Read("up"), (Points{{TestDb::kStart, 1}}));
}

TEST_F(ResyncTest, LeavesTheFolderOfARunningServerAlone) {
  Start();
  EXPECT_TRUE(
      absl::IsFailedPrecondition(Resync::Open(db.fs, db.options.dir, {.start = true}).status()));
  Start();
  EXPECT_TRUE(IsWhole());
}

}  // namespace
}  // namespace millrace::db
