#include "db/tools/repair.h"

#include "base/text.h"
#include "db/testing/db_fixture.h"
#include "io/files.h"

namespace millrace::db {
namespace {

constexpr size_t kLogPageBytes = 4096;

class Repair : public DbTest {
 protected:
  // A flushed sample, then a record on each of the WAL's pages 2 to 5.
  static std::string WriteFourRecords(TestDb& to) {
    EXPECT_OK(to.Open());
    to.PutAndFlush("a", {{0, 0}});
    to.Put("a", {{1, 1}});
    to.Put("b", {{2, 2}});
    to.Put("b", {{3, 3}});
    to.Put("a", {{4, 4}});
    to.Close();
    return to.Files("wal").front();
  }

  static absl::StatusOr<RepairReport> RunRepair(TestDb& on) {
    on.clock.Advance(1);
    return RepairDataDir(on.fs, on.clock, on.options.dir);
  }

  // Rewrites the WAL with valid checksums, after `edit` has changed its records.
  void RewriteLog(const std::function<void(std::vector<std::string>&)>& edit) {
    std::vector<std::string> records;
    const auto keep = [&](std::string_view record, wal::WalPosition) {
      records.emplace_back(record);
      return absl::OkStatus();
    };
    ASSERT_OK(wal::ScanWal(db.fs, "data/wal", {}, keep, [](const wal::WalDamage&) {}));
    edit(records);
    ASSERT_OK(db.fs.Remove(db.Files("wal").front()));
    const auto wal = Must(wal::Wal::Open(db.fs, "data/wal", {}, db.options.wal, keep));
    for (const std::string_view record : records) ASSERT_OK(wal->Append({&record, 1}, true));
  }
};

TEST_F(Repair, ASoundFolderIsLeftAsItIs) {
  WriteFourRecords(db);
  const uint64_t written = db.fs.counters().bytes_written;
  EXPECT_EQ(Must(RunRepair(db)).kept_in, "");
  EXPECT_TRUE(Must(db.Verify()).damaged.empty());
  EXPECT_EQ(db.fs.counters().bytes_written, written);
}

TEST_F(Repair, DamageInTheLogStopsTheStartUntilTheIntactRecordsAreSaved) {
  const std::string segment = WriteFourRecords(db);
  ASSERT_OK(db.fs.FlipByte(segment, 3 * kLogPageBytes + 20));
  const std::string damaged = Must(io::ReadFile(db.fs, segment));
  for (const std::string& part : {segment, Cat("offset 12288"), Cat("millrace repair data")})
    EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, part));
  EXPECT_EQ(Must(db.Verify()).damaged.at(0).range, TimeRange({1, 3}));

  const RepairReport report = Must(RunRepair(db));
  ASSERT_EQ(report.lost_wal_parts.size(), 1);
  EXPECT_EQ(report.lost_wal_parts[0].offset, 3 * kLogPageBytes);
  EXPECT_EQ(report.saved_records, 3);
  EXPECT_EQ(report.saved_samples, 2);
  EXPECT_EQ(report.samples_without_labels, 1);
  EXPECT_TRUE(Must(io::ReadFile(db.fs, report.kept_in + segment.substr(4))) == damaged);
  EXPECT_TRUE(Must(db.Verify()).damaged.empty());
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read(R"({__name__=~"a|b"})"), Points({{0, 0}, {1, 1}, {4, 4}}));
}

TEST_F(Repair, ACrashAtAnyCallLeavesAFolderThatASecondRunMends) {
  for (uint64_t call = 1;; ++call) {
    TestDb cut(call);
    ASSERT_OK(cut.fs.FlipByte(WriteFourRecords(cut), 3 * kLogPageBytes + 20));
    cut.fs.CutPowerAtCall(call);
    if (RunRepair(cut).ok()) break;
    cut.LosePower();
    ASSERT_OK(RunRepair(cut)) << "call " << call;
    cut.LosePower();
    ASSERT_OK(cut.Open()) << "call " << call;
    ASSERT_EQ(cut.Read("a"), Points({{0, 0}, {1, 1}, {4, 4}})) << "call " << call;
  }
}

TEST_F(Repair, ARecordThatDoesNotFollowHasAWayOut) {
  const std::string segment = WriteFourRecords(db);
  RewriteLog([](std::vector<std::string>& records) { records.erase(records.begin() + 2); });
  for (const std::string& part : {segment, Cat("does not follow"), Cat("millrace repair")})
    EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, part));
  EXPECT_EQ(Must(db.Verify()).damaged.at(0).path, segment);
  EXPECT_EQ(Must(RunRepair(db)).samples_without_labels, 1);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points({{0, 0}, {1, 1}, {4, 4}}));
}

TEST_F(Repair, AMalformedRecordHasAWayOut) {
  WriteFourRecords(db);
  RewriteLog([](std::vector<std::string>& records) { records[3] = "\xff"; });
  EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, "malformed"));
  EXPECT_EQ(Must(db.Verify()).damaged.size(), 1);
  EXPECT_EQ(Must(RunRepair(db)).malformed_records, 1);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("b"), Points({{2, 2}}));
}

TEST_F(Repair, DeletesHoldForWhatIsSaved) {
  ASSERT_OK(db.Open());
  db.Put("a", {{1, 1}});
  db.Put("lost", {{1, 1}});
  ASSERT_OK(db->Delete({SelectorOf("a")}, {}));
  db.Put("a", {{2, 2}});
  db.Close();
  ASSERT_OK(db.fs.FlipByte(db.Files("wal").front(), 2 * kLogPageBytes + 20));
  ASSERT_OK(RunRepair(db));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points({{2, 2}}));
}

TEST_F(Repair, ADamagedBlockIsTakenOutAndKept) {
  WriteFourRecords(db);
  const std::string block = db.Files("blocks").front();
  ASSERT_OK(db.fs.FlipByte(block, 10));
  EXPECT_EQ(Must(db.Verify()).damaged.at(0).path, block);
  const RepairReport report = Must(RunRepair(db));
  EXPECT_EQ(report.removed_blocks.at(0).range, TimeRange({0, 0}));
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points({{1, 1}, {4, 4}}));
  EXPECT_OK(io::ReadFile(db.fs, report.kept_in + block.substr(4)));
}

TEST_F(Repair, TheSoundSeriesOfADamagedBlockAreSaved) {
  ASSERT_OK(db.Open());
  std::mt19937_64 random(1);
  Points noise;  // More than a page.
  for (Timestamp time = 0; time < 8000; ++time)
    noise.emplace_back(time, static_cast<double>(random() >> 11));
  db.Put("a", noise);
  db.Put("b", noise);
  db.PutAndFlush("c", {{1, 1}, {2, 2}, {3, 3}});
  db.PutAndFlush("c", {{1, 4}});
  ASSERT_OK(db->Delete({SelectorOf("c")}, {2, 2}));
  db.Close();
  ASSERT_OK(db.fs.FlipByte(db.Files("blocks").front(), 1000));

  const RepairReport report = Must(RunRepair(db));
  EXPECT_EQ(report.saved_series.at(0).saved, 2);
  ASSERT_OK(db.Open());
  EXPECT_EQ(db.Read("a"), Points());
  EXPECT_EQ(db.Read("b"), noise);
  EXPECT_EQ(db.Read("c"), Points({{1, 4}, {3, 3}}));
}

TEST_F(Repair, ANewerFormatIsRefusedAndNeverRepaired) {
  constexpr uint64_t kVersionOffset = 4;
  const auto newer = FailsWith(absl::StatusCode::kFailedPrecondition, "format version 6");
  const std::string segment = WriteFourRecords(db);
  const auto toggle = [&](const std::string& path, uint64_t offset) {
    ASSERT_OK(db.fs.FlipByte(path, offset + kVersionOffset, 64));  // To 65 or 66.
  };
  const size_t second_copy = Must(io::ReadFile(db.fs, "data/MANIFEST")).size() / 2;
  for (const size_t copy : {size_t{0}, second_copy}) toggle("data/MANIFEST", copy);
  EXPECT_THAT(db.Open(), newer);
  EXPECT_THAT(RunRepair(db), newer);
  for (const size_t copy : {size_t{0}, second_copy}) toggle("data/MANIFEST", copy);

  toggle(segment, 0);
  EXPECT_THAT(db.Open(), newer);
  EXPECT_THAT(RunRepair(db), newer);
  toggle(segment, 0);

  toggle(db.Files("blocks").front(), 0);
  EXPECT_THAT(RunRepair(db), newer);
  ASSERT_OK(db.Open());
  EXPECT_THAT(db.TryRead("a"), newer);
}

TEST_F(Repair, ALostNewestSegmentStopsTheStartUntilItIsRepaired) {
  WriteFourRecords(db);
  ASSERT_OK(db.Open());  // Each start begins a segment.
  db.Put("a", {{5, 5}});
  db.Kill();
  const std::string newest = db.Files("wal").back();
  ASSERT_OK(db.fs.Remove(newest));
  for (const std::string& part : {Cat(newest, " is missing"), Cat("millrace repair data")})
    EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, part));
  EXPECT_EQ(Must(db.Verify()).damaged.at(0).path, newest);
  EXPECT_EQ(Must(RunRepair(db)).lost_wal_parts.at(0).path, newest);
  for (int start = 0; start < 2; ++start) {
    ASSERT_OK(db.Open());
    EXPECT_EQ(db.Read("a"), Points({{0, 0}, {1, 1}, {4, 4}}));
    db.Put("b", {{6, 6}});
  }
}

TEST_F(Repair, SoDoesTheLossOfTheWholeWalBeforeTheFirstFlush) {
  ASSERT_OK(db.Open());
  db.Put("a", {{1, 1}});
  db.Close();
  ASSERT_OK(io::RemoveTree(db.fs, "data/wal"));
  EXPECT_EQ(Must(db.Verify()).damaged.size(), 1);
  EXPECT_THAT(db.Open(), FailsWith(absl::StatusCode::kDataLoss, "0000000001.wal is missing"));
  EXPECT_EQ(Must(RunRepair(db)).lost_wal_parts.size(), 1);
  EXPECT_OK(db.Open());
}

}  // namespace
}  // namespace millrace::db
