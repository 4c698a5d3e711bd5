#include "db/catalog/stray_blocks.h"
#include "db/testing/db_fixture.h"
#include "db/testing/expectation.h"
#include "db/testing/sample_folder.h"
#include "io/files.h"

namespace millrace::db {
namespace {

class FlippedByte : public DbTest {
 protected:
  void SetUp() override {
    ASSERT_OK(WriteSampleFolder(db));
    db.options.dir = "copy";
  }

  // The WAL is mostly padding, and testing a few bytes of that is enough.
  static bool IsDeepInZeros(std::string_view bytes, size_t offset) {
    constexpr size_t kNear = 16;
    const std::string_view near = bytes.substr(offset - std::min(offset, kNear), 2 * kNear);
    return offset % 1021 != 0 && near.find_first_not_of('\0') == std::string_view::npos;
  }

  // Returns whether the flip was found by Verify().
  bool ExpectHarmlessOrReported(const std::string& path, size_t offset) {
    const uint8_t mask = offset % 9 == 8 ? 0xff : 1 << offset % 9;
    EXPECT_OK(db.fs.CopyTree("data", "copy"));
    EXPECT_OK(db.fs.FlipByte(path, offset, mask));
    const absl::StatusOr<VerifyReport> report = db.Verify();
    const bool is_reported = report.ok()
                                 ? !report->damaged.empty() && report->damaged[0].path == path
                                 : absl::IsFailedPrecondition(report.status());

    const absl::Status opened = db.Open();
    const absl::StatusOr<storage::ModelStore> found = opened.ok() ? ReadEverything(*db) : opened;
    if (found.ok()) {
      EXPECT_TRUE(found->contents == expected.contents && found->metadata == expected.metadata)
          << "a wrong answer after a flip at " << offset << " of " << path;
    } else {
      EXPECT_TRUE(is_reported && found.status().ToString().find(path) != std::string::npos)
          << "at " << offset << " of " << path << ": " << found.status();
    }
    db.Close();
    EXPECT_OK(io::RemoveTree(db.fs, "copy"));
    return is_reported;
  }

  void FlipEveryByte(const std::string& file, bool all_is_checked) {
    // Slow builds take a part of the positions; the release build takes them all.
#ifdef NDEBUG
    constexpr size_t kStep = 1;
#else
    constexpr size_t kStep = 17;
#endif
    const std::string bytes = Must(io::ReadFile(db.fs, "data/" + file));
    for (size_t offset = 0; offset < bytes.size() && !HasFailure(); offset += kStep) {
      if (!all_is_checked && IsDeepInZeros(bytes, offset)) continue;
      const bool is_reported = ExpectHarmlessOrReported("copy/" + file, offset);
      EXPECT_TRUE(is_reported || !all_is_checked) << "verify misses " << offset << " of " << file;
    }
  }

  void FlipEveryFileOf(const std::string& part, bool all_is_checked) {
    const std::vector<io::DirEntry> files = Must(db.fs.List("data/" + part));
    ASSERT_FALSE(files.empty());
    for (const io::DirEntry& file : files)
      FlipEveryByte(io::JoinPath(part, file.name), all_is_checked);
  }

  const storage::ModelStore expected = SampleFolderContents();
};

TEST_F(FlippedByte, InTheManifestIsReported) { FlipEveryByte("MANIFEST", true); }
TEST_F(FlippedByte, InTheIdentityIsReported) { FlipEveryByte("IDENTITY", true); }
TEST_F(FlippedByte, InABlockIsReported) { FlipEveryFileOf("blocks", true); }
TEST_F(FlippedByte, InTheLogIsHarmlessOrReported) { FlipEveryFileOf("wal", false); }
TEST_F(FlippedByte, InTheReserveIsHarmless) { FlipEveryByte("RESERVE", false); }

// Without a seal, damage to the last record looks like a write that a crash has torn.
TEST_F(FlippedByte, InTheLastRecordBeforeACrashIsSetAside) {
  constexpr size_t kRecordPage = 2 * 4096;
  for (size_t offset = kRecordPage; offset < kRecordPage + 48; ++offset) {
    TestDb crashed;
    ASSERT_OK(crashed.Open());
    crashed.Put("up", {{1, 1}});
    crashed.Put("up", {{2, 2}});
    crashed.Kill();
    ASSERT_OK(crashed.fs.FlipByte(crashed.Files("wal").front(), offset));
    const bool is_dropped = Must(crashed.Verify()).torn_tail_bytes > 0;
    const std::string segment = Must(io::ReadFile(crashed.fs, crashed.Files("wal").front()));
    ASSERT_OK(crashed.Open());
    crashed.LosePower();
    ASSERT_OK(crashed.Open());
    ASSERT_EQ(CountCutTails(crashed.fs, "data"), is_dropped ? 1 : 0) << offset;
    if (is_dropped) {
      EXPECT_EQ(Must(io::ReadFile(crashed.fs, crashed.Files("set-aside").front())),
                segment.substr(kRecordPage, 4096));
    }
    EXPECT_EQ(crashed.Read("up"), is_dropped ? Points({{1, 1}}) : Points({{1, 1}, {2, 2}}))
        << offset;
  }
}

}  // namespace
}  // namespace millrace::db
