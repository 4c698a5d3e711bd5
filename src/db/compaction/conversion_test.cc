#include "block/block.h"
#include "db/catalog/manifest.h"
#include "db/testing/db_fixture.h"
#include "db/testing/expectation.h"
#include "db/testing/sample_folder.h"
#include "db/tools/repair.h"
#include "io/files.h"

namespace millrace::db {
namespace {

// On each data directory that has blocks of format version 1.
class Conversion : public ::testing::TestWithParam<const char*> {
 protected:
  static void OpenFixture(TestDb& db) {
    CopyFolder(io::PosixFileSystem(), io::JoinPath(MILLRACE_FIXTURES_DIR, GetParam()), db.fs,
               "data");
    db.options.partition_ms = 4 * kDayMs;  // So that no merge into a span does the work.
    db.clock.Advance(20 * kDayMs);
    ASSERT_OK(db.Open());
  }
  static size_t CountOldBlocks(TestDb& db) {
    return std::ranges::count_if(db.Files("blocks"), [&db](const std::string& path) {
      return Must(block::OpenBlock(db.fs, path, block::NewBlockCache(0))->Describe()).version == 1;
    });
  }
  static void ExpectContents(TestDb& db, const storage::ModelStore& expected) {
    const storage::ModelStore found = Must(ReadEverything(*db));
    EXPECT_EQ(found.contents, expected.contents);
    EXPECT_EQ(found.metadata, expected.metadata);
  }
};

TEST_P(Conversion, ChangesNoAnswerThroughACrashAtAnyCall) {
  bool is_done = false;
  for (uint64_t call = 1; !is_done && !HasFailure(); ++call) {
    SCOPED_TRACE(call);
    TestDb db(call);
    OpenFixture(db);
    ASSERT_EQ(CountOldBlocks(db), 3);
    const storage::ModelStore expected = Must(ReadEverything(*db));
    db.fs.CutPowerAtCall(call);
    is_done = db->Maintain().ok() && !db.fs.power_is_cut();
    db.LosePower();
    ASSERT_OK(db.Open());
    ExpectContents(db, expected);
    db.RunPeriodicTasks();
    EXPECT_EQ(CountOldBlocks(db), 0);
    ExpectContents(db, expected);
  }
}

TEST_P(Conversion, WaitsForRoomAboveTheReserve) {
  TestDb db;
  OpenFixture(db);
  // The first start makes a smaller reserve file, which frees some room.
  for (int start = 0; start < 2; ++start) {
    db.fs.SetCapacity(db.fs.used_bytes() * 20 / 19 + 500);
    ASSERT_OK(db.Open());
  }
  ASSERT_OK(db->Maintain());
  EXPECT_EQ(CountOldBlocks(db), 3);
  db.fs.SetCapacity(uint64_t{1} << 30);
  db.RunPeriodicTasks();
  EXPECT_EQ(CountOldBlocks(db), 0);
}

TEST_P(Conversion, LetsRepairRebuildTheManifest) {
  TestDb db;
  OpenFixture(db);
  ASSERT_OK(db->CleanTombstones());
  db.RunPeriodicTasks();
  const storage::ModelStore expected = Must(ReadEverything(*db));
  db.Close();
  ASSERT_OK(db.fs.Remove("data/MANIFEST"));
  EXPECT_EQ(Must(RepairDataDir(db.fs, db.clock, "data")).rebuilt->blocks_without_origin, 0);
  ASSERT_OK(db.Open());
  ExpectContents(db, expected);
}

TEST_P(Conversion, IsNotNeededToGetEverySampleBack) {
  TestDb db;
  OpenFixture(db);
  const storage::ModelStore expected = Must(ReadEverything(*db));
  db.Close();
  ASSERT_OK(db.fs.Remove("data/MANIFEST"));
  EXPECT_EQ(Must(RepairDataDir(db.fs, db.clock, "data")).rebuilt->blocks_without_origin, 3);
  ASSERT_OK(db.Open());
  db.RunPeriodicTasks();
  EXPECT_EQ(CountOldBlocks(db), 0);
  storage::ModelStore found = Must(ReadEverything(*db));
  const storage::StoreContents with_deleted = found.contents;
  found.Write(expected.contents);
  EXPECT_EQ(found.contents, with_deleted);
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Conversion, ::testing::Values("format-1", "release-2783d17"),
                         [](const auto& test) { return test.index == 0 ? "Sample" : "Release"; });

}  // namespace
}  // namespace millrace::db
