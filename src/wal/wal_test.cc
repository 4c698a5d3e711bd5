#include "wal/wal.h"

#include <absl/strings/escaping.h>

#include "base/log.h"
#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "io/testing/temp_dir.h"
#include "wal/testing/open_and_replay.h"

namespace millrace::wal {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::IsEmpty;
using Records = std::vector<std::string>;

constexpr uint64_t kPage = 4096;
constexpr auto kDataLoss = absl::StatusCode::kDataLoss;
constexpr std::string_view kFirst = "0000000001.wal";
constexpr std::string_view kSecond = "0000000002.wal";

// A WAL in the root of a simulated disk. Each segment has room for three pages of records.
class TestLog {
 public:
  explicit TestLog(uint64_t seed = 1) : fs(seed) { ConfigureLog(LogLevel::kError, {}); }

  absl::Status Open(WalPosition from = {}) {
    wal.reset();
    replayed.clear();
    ends.clear();
    MR_ASSIGN(wal,
              OpenAndReplay(fs, dir, from, options, [&](std::string_view record, WalPosition end) {
                replayed.emplace_back(record);
                ends.push_back(end);
                return absl::OkStatus();
              }));
    return absl::OkStatus();
  }

  Records AfterPowerLoss(WalPosition from = {}) {
    fs.PowerLoss();
    EXPECT_OK(Open(from));
    return replayed;
  }

  absl::StatusOr<WalPosition> Append(const Records& records, bool sync = true) {
    if (wal == nullptr) MR_TRY(Open());
    return wal->Append(std::vector<std::string_view>(records.begin(), records.end()), sync);
  }

  void AppendEach(const Records& records) {
    for (const std::string& record : records) Must(Append({record}));
  }

  // The records, with a description in place of each damaged range.
  Records Scan() {
    Records seen;
    const auto intact = [&](std::string_view record, WalPosition) {
      seen.emplace_back(record);
      return absl::OkStatus();
    };
    EXPECT_OK(ScanWal(fs, dir, {}, intact, [&](const WalDamage& damage) {
      seen.push_back(Cat(damage.is_torn_tail ? "torn " : "damaged ", damage.path.substr(dir.size()),
                         " ", damage.offset, "+", damage.bytes));
    }));
    return seen;
  }

  Records Files() {
    Records names;
    for (const io::DirEntry& entry : Must(fs.List(dir))) names.push_back(entry.name);
    return names;
  }

  io::SimFileSystem fs;
  std::string dir = "/";
  WalOptions options = {.first_segment_bytes = 5 * kPage, .max_segment_bytes = 5 * kPage};
  std::unique_ptr<Wal> wal;
  Records replayed;
  std::vector<WalPosition> ends;
};

TEST(Wal, WritesTheDocumentedBytes) {
  TestLog log;
  Must(log.Append({"up", ""}));
  log.wal.reset();

  std::string expected(5 * kPage, '\0');
  const auto put = [&](uint64_t offset, const char* hex) {
    const std::string bytes = absl::HexStringToBytes(hex);
    expected.replace(offset, bytes.size(), bytes);
  };
  put(0,
      "4d52574c010000000100000000000000050000000000000000000000000000000000000000000000b30134c6");
  put(kPage, "01000000000000005b497ac401000000060002c0757000c0");
  put(2 * kPage, "0100000000000000de92e71d020000000000");
  EXPECT_TRUE(Must(io::ReadFile(log.fs, kFirst)) == expected);
}

TEST(Wal, KeepsRecordsOfEverySizeAroundAPageBoundary) {
  TestLog log;
  Records written;
  for (size_t size = kPage - 30; size < kPage - 10; ++size) {
    const Records group = {std::string(size, 'a'), "", "b", std::string(2 * size, 'c')};
    Must(log.Append(group));
    written.insert(written.end(), group.begin(), group.end());
  }
  EXPECT_TRUE(log.AfterPowerLoss() == written);
}

TEST(Wal, KeepsARecordLargerThanASegmentOnARealDisk) {
  const io::TempDir dir;
  const Records written = {"small", std::string(3 << 20, 'x'), "unsynced", "last"};
  Records replayed;
  const auto keep = [&](std::string_view record, WalPosition) {
    replayed.emplace_back(record);
    return absl::OkStatus();
  };
  auto wal = Must(Wal::Open(io::PosixFileSystem(), dir.path(), {}, {1 << 16, 1 << 20}, keep));
  for (const std::string_view record : written) Must(wal->Append({&record, 1}, record[0] != 'u'));
  wal.reset();
  Must(OpenAndReplay(io::PosixFileSystem(), dir.path(), {}, {}, keep));
  EXPECT_TRUE(replayed == written);
}

TEST(Wal, ReplaysFromAnyPositionThatItGave) {
  TestLog log;
  const Records all = {"a", "b", std::string(5000, 'c'), "d", "e", "f"};
  Must(log.Append({all[0], all[1], all[2], all[3]}));
  Must(log.Append({all[4]}));
  const WalPosition last = Must(log.Append({all[5]}));
  log.AfterPowerLoss();
  const std::vector<WalPosition> ends = log.ends;
  ASSERT_EQ(ends.back(), last);

  for (size_t i = 0; i < all.size(); ++i) {
    EXPECT_THAT(log.AfterPowerLoss(ends[i]), ElementsAreArray(all.begin() + i + 1, all.end()));
  }
  EXPECT_EQ(Must(log.Append({})), last);
  Must(log.Append({"g"}));
  EXPECT_THAT(log.AfterPowerLoss(last), ElementsAre("g"));
}

TEST(Wal, StopsReplayAtTheVisitorsError) {
  TestLog log;
  log.AppendEach({"a"});
  log.wal.reset();
  const auto refuse = [](std::string_view, WalPosition) { return absl::CancelledError("enough"); };
  EXPECT_THAT(Wal::Open(log.fs, "/", {}, {}, refuse),
              FailsWith(absl::StatusCode::kCancelled, "enough"));
}

TEST(Wal, DoesNotReplayWhatARecycledSegmentHeldBefore) {
  TestLog log;
  log.AppendEach({"a", "b", "c"});
  const WalPosition from = Must(log.Append({"d"}));
  ASSERT_OK(log.wal->Release(from, /*recycle=*/true));
  EXPECT_THAT(log.Files(), ElementsAre(kSecond, "spare"));
  log.AppendEach({"e", "f", "g"});
  EXPECT_THAT(log.Files(), ElementsAre(kSecond, "0000000003.wal"));
  EXPECT_EQ(log.wal->disk_bytes(), log.fs.used_bytes());

  EXPECT_THAT(log.AfterPowerLoss(from), ElementsAre("e", "f", "g"));
}

TEST(Wal, FreesTheNextSegmentWhenAsked) {
  TestLog log;
  log.AppendEach({"a", "b", "c", "d"});
  const WalPosition end = Must(log.Append({}));
  ASSERT_OK(log.wal->Release(end, /*recycle=*/true));
  ASSERT_OK(log.wal->Release(end, /*recycle=*/false));
  EXPECT_THAT(log.Files(), ElementsAre(kSecond));
  EXPECT_EQ(log.fs.used_bytes(), 5 * kPage);
}

TEST(Wal, DropsATornTailForGood) {
  TestLog log;
  log.AppendEach({"a"});
  Must(log.Append({"b"}, /*sync=*/false));
  Must(log.Append({"c"}, /*sync=*/false));
  log.fs.KillProcess();
  ASSERT_OK(log.fs.FlipByte(kFirst, 2 * kPage + 20));
  EXPECT_THAT(log.Scan(), ElementsAre("a", "torn 0000000001.wal 8192+8192"));

  ASSERT_OK(log.Open());
  log.AppendEach({"d"});
  EXPECT_THAT(log.AfterPowerLoss(), ElementsAre("a", "d"));
}

TEST(Wal, RefusesDamageBeforeASyncedOffsetAndScansPastIt) {
  TestLog log;
  log.AppendEach({"a", "b", "c"});
  log.fs.PowerLoss();
  ASSERT_OK(log.fs.FlipByte(kFirst, 2 * kPage + 18));  // The record's length.
  EXPECT_THAT(log.Open(), FailsWith(kDataLoss, "0000000001.wal is damaged at offset 8192"));
  EXPECT_THAT(log.Scan(), ElementsAre("a", "damaged 0000000001.wal 8192+4096", "c"));
}

TEST(Wal, ScansPastADamagedHeader) {
  TestLog log;
  log.AppendEach({"a", "b", "c", "d"});
  ASSERT_OK(log.fs.FlipByte(kSecond, 0));
  EXPECT_THAT(log.Scan(), ElementsAre("a", "b", "c", "damaged 0000000002.wal 0+4096", "d"));
}

TEST(Wal, ReadsAMuchDamagedSegmentAtMostTwice) {
  TestLog log;
  log.options = {};
  log.AppendEach(Records(200, "r"));
  for (uint64_t page = 1; page < 200; page += 2) ASSERT_OK(log.fs.FlipByte(kFirst, page * kPage));
  EXPECT_EQ(std::ranges::count(log.Scan(), "r"), 100);
  EXPECT_LE(log.fs.counters().bytes_read, 2 * log.options.first_segment_bytes);
}

TEST(Wal, RefusesAMissingSegment) {
  for (const std::string_view name : {kFirst, kSecond}) {
    TestLog log;
    log.AppendEach(Records(7, "r"));
    ASSERT_OK(log.fs.Remove(name));
    EXPECT_THAT(log.Open(), FailsWith(kDataLoss, Cat(name, " is missing")));
    EXPECT_EQ(std::ranges::count(log.Scan(), "r"), 4);
  }
  EXPECT_THAT(TestLog().Open({2, kPage}), FailsWith(kDataLoss, Cat(kSecond, " is missing")));
}

TEST(Wal, RefusesASegmentThatWasCutShort) {
  TestLog log;
  log.AppendEach({"a", "b"});
  log.fs.PowerLoss();
  ASSERT_OK(io::ReplaceFile(log.fs, "/", kFirst,
                            Must(io::ReadFile(log.fs, kFirst)).substr(0, 2 * kPage)));
  EXPECT_THAT(log.Open(), FailsWith(kDataLoss, "offset 8192"));
}

TEST(Wal, RefusesANewerFormatAndChangesNothing) {
  TestLog log;
  log.AppendEach({"a"});
  log.fs.PowerLoss();
  ASSERT_OK(log.fs.FlipByte(kFirst, 4, 0x03));
  const uint64_t written = log.fs.counters().bytes_written;
  EXPECT_THAT(log.Open(), FailsWith(absl::StatusCode::kFailedPrecondition, "version 2"));
  EXPECT_EQ(log.fs.counters().bytes_written, written);
}

TEST(Wal, SavesUnsyncedRecordsAfterAFailedSync) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    TestLog log(seed);
    Must(log.Append({"a"}, /*sync=*/false));
    log.fs.FailCall(1);
    ASSERT_FALSE(log.Append({}).ok());
    if (seed % 2 == 0) {
      log.fs.KillProcess();
      ASSERT_OK(log.Open());
    }
    log.AppendEach({"b"});
    EXPECT_THAT(log.AfterPowerLoss(), ElementsAre("a", "b")) << "seed " << seed;
  }
}

TEST(Wal, TakesSmallerSegmentsOnAFullDiskAndResumes) {
  TestLog log;
  log.options = {};
  log.fs.SetCapacity(6 * kPage);
  log.AppendEach({"a"});
  EXPECT_THAT(log.Append({std::string(9000, 'x')}),
              FailsWith(absl::StatusCode::kResourceExhausted, "spare"));
  log.AppendEach({"b"});

  log.fs.SetCapacity(0);
  EXPECT_THAT(log.AfterPowerLoss(), ElementsAre("a", "b"));
  EXPECT_FALSE(log.Append({"refused"}).ok());
  log.fs.SetCapacity(1 << 30);
  log.AppendEach({"c"});
  EXPECT_THAT(log.AfterPowerLoss(), ElementsAre("a", "b", "c"));
}

TEST(Wal, PilesUpNoSegmentsInACrashLoop) {
  TestLog log;
  log.AppendEach({"a"});
  for (int crash = 0; crash < 20; ++crash) {
    ASSERT_THAT(log.AfterPowerLoss(), ElementsAre("a"));
    log.fs.CutPowerAtCall(1 + crash % 8);  // Somewhere in the making of a segment.
    ASSERT_FALSE(log.Append({"b"}).ok());
  }
  log.AfterPowerLoss();
  log.AppendEach({"c"});
  EXPECT_EQ(log.Files().size(), 2);
}

TEST(Wal, OpensAnEmptyFolderWithoutWriting) {
  TestLog log;
  ASSERT_OK(log.Open());
  EXPECT_EQ(Must(log.Append({})), WalPosition());
  EXPECT_THAT(log.Files(), IsEmpty());
}

// Returns whether the flipped byte cost the last record.
bool CheckFlip(TestLog& log, const Records& written) {
  const Records scanned = log.Scan();
  auto next = written.begin();
  for (const std::string& seen : scanned) {
    if (seen.starts_with("torn ") || seen.starts_with("damaged ")) continue;
    next = std::find(next, written.end(), seen);
    EXPECT_NE(next, written.end()) << "a wrong record";
  }
  if (const absl::Status opened = log.Open(); !opened.ok()) {
    EXPECT_THAT(opened, FailsWith(kDataLoss, "is damaged at offset"));
    return false;
  }
  if (log.replayed == written) return false;
  EXPECT_THAT(log.replayed, ElementsAreArray(written.begin(), written.end() - 1));
  EXPECT_TRUE(scanned.back().starts_with("torn "));
  return true;
}

// Returns how many flips cost the last record.
int FlipEveryByte(bool close_cleanly) {
  TestLog original;
  const Records written = {"one", "two", std::string(4100, 'x'), "three", "four"};
  Must(original.Append({written[0], written[1]}));
  original.AppendEach({written[2], written[3], written[4]});
  if (!close_cleanly) original.fs.KillProcess();
  original.wal.reset();
  std::vector<std::pair<std::string_view, std::string>> files;
  for (const auto name : {kFirst, kSecond})
    files.emplace_back(name, *io::ReadFile(original.fs, name));

  int dropped = 0;
  for (const auto& [flipped, bytes] : files) {
    for (uint64_t offset = 0; offset < bytes.size(); ++offset) {
      const bool is_padding = offset % kPage >= 64 && bytes[offset] == 0;
      const bool is_version = offset >= 4 && offset < 8;
      if (is_version || (is_padding && offset % 61 != 0)) continue;
      TestLog log;
      for (const auto& [name, contents] : files)
        EXPECT_OK(io::ReplaceFile(log.fs, "/", name, contents));
      EXPECT_OK(log.fs.FlipByte(flipped, offset, 1 << offset % 8));
      SCOPED_TRACE(Cat(flipped, " at ", offset));
      dropped += CheckFlip(log, written) ? 1 : 0;
    }
  }
  return dropped;
}

TEST(Wal, ReportsAnyHarmfulFlippedByteAfterACleanClose) { EXPECT_EQ(FlipEveryByte(true), 0); }

TEST(Wal, TakesOnlyFlipsInTheLastAppendForATornTailAfterAKill) {
  EXPECT_EQ(FlipEveryByte(false), 18 + 2 + 4);  // The page's header, a tag and "four".
}

}  // namespace
}  // namespace millrace::wal
