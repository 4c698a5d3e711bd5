#include <cstdlib>

#include <absl/strings/escaping.h>

#include "db/catalog/block_origin.h"
#include "db/catalog/manifest.h"
#include "db/testing/db_fixture.h"
#include "db/testing/expectation.h"
#include "db/testing/sample_folder.h"
#include "io/files.h"

namespace millrace::db {
namespace {

std::string GoldenBytes(std::string hex) {
  std::erase(hex, ' ');
  return absl::HexStringToBytes(hex);
}

TEST(ManifestFormat, EndsWithTheDeletesOfPeers) {
  const PeerDeletes deletes = {{1, "r", "s"}, {2, "q", ""}};
  const std::string file = EncodeManifest({.peer_deletes = std::make_shared<PeerDeletes>(deletes)});
  EXPECT_TRUE(
      file.substr(0, file.size() - 4)
          .ends_with(GoldenBytes("02 0100000000000000 0172 0173 0200000000000000 0171 00")));
  EXPECT_EQ(*Must(DecodeManifest(file, "")).peer_deletes, deletes);
}

TEST(ManifestFormat, HasItsGoldenBytes) {
  const std::string fields =
      "02 8020 03 d00f 01 05 06"
      "01 07622e626c6f636b 14 28 02 09 ac02 3c 04 78563412"
      "01 06 03 01 01 02 036a6f62 03612e2b 00 16 18";
  const std::string version_1 = GoldenBytes("4d524d46 01000000" + fields + "52efa59a");
  const std::string since_2 =
      "07 08 01 01 00 0161 0162 09"
      "01 00 00 00 0a"
      "16 01 18 01 07612e626c6f636b";
  const std::string version_2 = GoldenBytes("4d524d46 02000000" + fields + since_2 + "3cf01a57");
  const std::string copy =
      GoldenBytes("4d524d46 03000000" + fields + since_2 + "0173 02 02 04 14 e389f41f");
  Manifest manifest = {
      .replay_from = {2, 4096},
      .first_generation = 3,
      .newest_sample = 1000,
      .size_cutoff = -1,
      .blocks_named = 5,
      .last_tombstone = 5,
      .blocks = {{"b.block", {{10, 20}, 2, 9, 300}, 30, 4, 0x12345678, 1, {0, 0}}}};
  manifest.AddTombstone({.any_of = {SelectorOf(R"({job=~"a.+"})")}, .range = {11, 12}}, 3);
  io::SimFileSystem fs(1);
  ASSERT_OK(io::ReplaceFile(fs, ".", kManifestName, version_1 + version_1));
  Manifest old = Must(LoadManifest(fs, ".")).manifest;
  EXPECT_EQ(std::exchange(old.size_cutoff, -1), kMinTime);
  EXPECT_EQ(EncodeManifest(old), EncodeManifest(manifest));

  manifest.retention = {{7, 8, {{SelectorOf(R"({a="b"})"), 9}}}, {{{}, 10}}, 11, true};
  manifest.wal_since_ms = 12;
  manifest.obsolete_blocks = {"a.block"};
  ASSERT_OK(io::ReplaceFile(fs, ".", kManifestName, version_2 + version_2));
  EXPECT_EQ(EncodeManifest(Must(LoadManifest(fs, ".")).manifest), EncodeManifest(manifest));

  manifest.store_id = "s";
  manifest.blocks[0].format_version = 2;
  manifest.blocks[0].rank = {2, 10};
  EXPECT_EQ(EncodeManifest(manifest), copy + copy);
  ASSERT_OK(io::ReplaceFile(fs, ".", kManifestName, copy + copy));
  EXPECT_EQ(EncodeManifest(Must(LoadManifest(fs, ".")).manifest), copy + copy);
}

TEST(ManifestFormat, ABlocksNameHasItsPartitionTheClockAndItsNumber) {
  EXPECT_EQ(BlockName(20'000 * kDayMs, 0x19254d38000, 26),
            "20241004T0000-19254d38000-00001a.block");
  EXPECT_EQ(NumberInBlockName("20241004T0000-19254d38000-00001a.block"), 26);
}

TEST(OriginFormat, HasItsGoldenBytes) {
  const std::string golden =
      GoldenBytes("0173 02 04 14 0162 02 3c 04 28 03 d00f 01 0161 05 06 07 01 0163");
  EXPECT_EQ(EncodeOrigin({"s", {2, 10}, "b", 2, 30, 4, 20, 3, 1000, {"a"}, 5, {6, 7}, {"c"}}),
            golden);
  EXPECT_EQ(EncodeOrigin(DecodeOrigin(golden).value()), golden);
  for (size_t size = 0; size < golden.size(); ++size)
    EXPECT_FALSE(DecodeOrigin(golden.substr(0, size))) << size;
}

// Series 0 is known to the head; 1 and 2 are new.
const char* const kGoldenRecord =
    "03 22f03f d00f 0180 30 03 02"      // Rows.
    "01 880e"                           // Start times.
    "01 02 0168"                        // Histograms.
    "01 02 d00f 000000000000f03f 0165"  // Exemplars.
    "01 016d"                           // Metadata.
    "07 01 02 01 0161 0178 00 01 02 0162 0179 00";

TEST(WalRecordFormat, HasItsGoldenBytes) {
  index::SeriesIndex index;
  for (const char* text : {R"({known="1"})", R"({a="x"})", R"({a="x", b="y"})"}) {
    const Labels labels = LabelsOf(text);
    index.Intern(labels.view());
  }
  // Packed values are opaque here, so a letter stands for each.
  storage::SampleRows rows;
  rows.bytes.append(std::string_view("he"));
  rows.AddFloat(0, 1000, ToBits(1), 900);
  rows.AddFloat(1, 1000, ToBits(-0.0));
  rows.AddFloat(0, 1001, 0);
  rows.histograms.push_back({2, {0, 1}});
  rows.exemplars.push_back({2, 1000, ToBits(1), {1, 1}});
  const std::array<SeriesId, 3> ids = {0, 1, 2};
  const std::string_view metadata = "m";
  const std::string golden = GoldenBytes(kGoldenRecord);
  ByteBuffer out;
  EncodeRecordBody(rows, ids, {&metadata, 1}, out);
  EncodeRecordSeries(7, index, 1, 3, out);
  EXPECT_EQ(out.view(), golden);

  WalRecord record;
  ASSERT_OK(record.Decode(golden));
  out.clear();
  EncodeRecordBody(record.rows, ids, record.packed_metadata, out);
  EncodeRecordSeries(record.generation, index, record.first_new_series, record.series_end, out);
  EXPECT_EQ(out.view(), golden);
}

TEST(WalRecordFormat, ARecordThatIsCutShortIsRefused) {
  const std::string golden = GoldenBytes(kGoldenRecord);
  WalRecord record;
  for (size_t size = 0; size <= golden.size(); ++size) {
    index::SeriesIndex index;
    const bool is_read = record.Decode(std::string_view(golden).substr(0, size)).ok() &&
                         record.InternSeries(index, [](SeriesId, SeriesId) {}).ok();
    EXPECT_EQ(is_read, size == golden.size()) << size;
  }
}

class StoredFolder : public DbTest {
 protected:
  void ExpectTheSampleContents() {
    ASSERT_OK(db.Open());
    const storage::ModelStore found = Must(ReadEverything(*db));
    EXPECT_EQ(found.contents, SampleFolderContents().contents);
    EXPECT_EQ(found.metadata, SampleFolderContents().metadata);
  }
};

TEST_F(StoredFolder, OfFormat1OpensWithItsExactContentsAndKeepsThemThroughARewrite) {
  CopyFolder(io::PosixFileSystem(), MILLRACE_FIXTURES_DIR "/format-1", db.fs, "data");
  EXPECT_TRUE(Must(db.Verify()).damaged.empty());
  ExpectTheSampleContents();
  EXPECT_EQ(db->stats().blocks, 3);
  EXPECT_EQ(db->stats().tombstones, 1);
  EXPECT_EQ(db->stats().head_samples, 28);
  ASSERT_OK(db->Flush());
  ASSERT_OK(db->CleanTombstones());
  db.RunPeriodicTasks(kHourMs);
  ExpectTheSampleContents();
}

TEST_F(StoredFolder, OfFormat2OpensWithItsExactContents) {
  CopyFolder(io::PosixFileSystem(), MILLRACE_FIXTURES_DIR "/format-2", db.fs, "data");
  EXPECT_TRUE(Must(db.Verify()).damaged.empty());
  ExpectTheSampleContents();
}

// Also makes a fixture: see tests/fixtures/README.md.
TEST_F(StoredFolder, OfThisVersionHasTheSameContents) {
  ASSERT_OK(WriteSampleFolder(db));
  if (const char* const dir = std::getenv("MILLRACE_NEW_FIXTURE"))
    CopyFolder(db.fs, "data", io::PosixFileSystem(), dir);
  ExpectTheSampleContents();
}

}  // namespace
}  // namespace millrace::db
