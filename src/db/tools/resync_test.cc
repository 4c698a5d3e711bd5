#include "db/tools/resync.h"

#include "base/testing/status_matchers.h"
#include "db/testing/test_db.h"

namespace millrace {
namespace {

class RefillTest : public testing::Test {
 protected:
  void Start(RefillOptions options = {}) {
    refill.reset();
    db.Close();
    refill = Must(Refill::Open(db.fs, db.options.dir, options));
    ASSERT_OK(db.Open());
  }
  bool IsWhole() const { return refill->CheckWhole().ok(); }

  TestDb db;
  std::unique_ptr<Refill> refill;
};

TEST_F(RefillTest, RefusesEveryKindOfReadUntilItIsFinished) {
  Start({.start = true});
  db.Put("up", {{TestDb::kStart, 1}});
  const std::unique_ptr<Source> source = refill->Guard(*db);
  EXPECT_TRUE(absl::IsUnavailable(source->Select({}, {}, {}).status()));
  EXPECT_TRUE(absl::IsUnavailable(source->AsCounters().Select({}, {}, {}).status()));
  EXPECT_TRUE(absl::IsUnavailable(source->LookUpLabels({}, {}).status()));
  EXPECT_TRUE(absl::IsUnavailable(source->ReadMetadata().status()));

  ASSERT_OK(refill->Finish(*db));
  EXPECT_EQ(Must(ReadContents(*source)), ContentsOf("up", {{TestDb::kStart, 1}}));
}

TEST_F(RefillTest, GoesOnAfterAPowerLossWithoutItsFlag) {
  Start({.start = true});
  db.LosePower();
  Start();
  EXPECT_FALSE(IsWhole());
}

TEST_F(RefillTest, AFolderThatIsCalledWholeHasSyncedAllItTook) {
  db.options.sync = SyncMode::kInterval;
  Start({.start_if_new = true});
  EXPECT_FALSE(IsWhole());
  db.Put("up", {{TestDb::kStart, 1}});
  ASSERT_OK(refill->Finish(*db));

  db.LosePower();
  Start({.start_if_new = true});
  EXPECT_TRUE(IsWhole());
  EXPECT_EQ(db.Read("up"), (Points{{TestDb::kStart, 1}}));
}

TEST_F(RefillTest, LeavesTheFolderOfARunningServerAlone) {
  Start();
  EXPECT_TRUE(
      absl::IsFailedPrecondition(Refill::Open(db.fs, db.options.dir, {.start = true}).status()));
  Start();
  EXPECT_TRUE(IsWhole());
}

}  // namespace
}  // namespace millrace
