// The log, its records and the manifest. The first byte of each part of the input says what the
// rest is:
//
//   R  a record, which gets pages of its own
//   P  a page: a byte for the synced pages that it claims, and its fragments
//   X  a page, with no checksum put right
//   S  a new segment: varints for a step in its number, its spare pages, and where the one before
//      it ends. The first segment needs none
//   M  the body of a manifest, which is read apart from the log
//   F  nothing; the folder is also flushed or repaired, which is slow

#include "base/crc32c.h"
#include "base/text.h"
#include "db/catalog/manifest.h"
#include "db/db.h"
#include "db/tools/repair.h"
#include "db/tools/verify.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/stores.h"
#include "fuzz/target.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"
#include "wal/format.h"

namespace millrace {
namespace {

constexpr std::string_view kFuzzFolder = "data";
constexpr std::string_view kFuzzLogFolder = "data/wal";

class LogFiles {
 public:
  explicit LogFiles(io::FileSystem& fs) : fs_(fs) {}

  void Add(char kind, std::string_view bytes) {
    if (kind == 'R') AddRecord(bytes);
    if (kind == 'P') AddPage(bytes);
    if (kind == 'X') bytes.copy(pages_.emplace_back().bytes, wal::kWalPageBytes);
    if (kind != 'S') return;
    if (pages_.size() > wal::kFirstRecordPage) EndSegment();
    ByteReader in(bytes);
    header_.number += 1 + in.Varint() % 3;
    header_.pages = in.Varint();
    header_.previous = {in.Varint(), in.Varint()};
  }

  void EndSegment() {
    header_.pages += pages_.size();
    pages_[0] = wal::EncodeSegmentHeader(header_);
    PutFile(fs_, wal::SegmentPath(kFuzzLogFolder, header_.number), wal::BytesOfPages(pages_));
    pages_.resize(wal::kFirstRecordPage);
  }

 private:
  void AddRecord(std::string_view record) {
    std::vector<wal::WalPage> added;
    wal::AppendPages({&record, 1}, {header_.number, pages_.size()}, added);
    pages_.insert(pages_.end(), added.begin(), added.end());
  }

  // Follows docs/formats/wal.md.
  void AddPage(std::string_view bytes) {
    constexpr size_t kPageHeadBytes = 18;
    ByteBuffer summed;
    PutFixed<uint64_t>(summed, header_.number);
    PutFixed<uint64_t>(summed, pages_.size());
    PutFixed<uint32_t>(summed, TakeByte(bytes));
    bytes = bytes.substr(0, wal::kWalPageBytes - kPageHeadBytes);
    PutFixed<uint16_t>(summed, bytes.size());
    summed.append(bytes);
    char* const rest =
        Store(Store(pages_.emplace_back().bytes, header_.number), Crc32c(summed.view()));
    summed.view().substr(2 * sizeof(uint64_t)).copy(rest, summed.size());
  }

  io::FileSystem& fs_;
  wal::SegmentHeader header_ = {.number = 1};
  std::vector<wal::WalPage> pages_{wal::kFirstRecordPage};
};

void CheckManifest(std::string_view body) {
  ByteBuffer copy;
  copy.append(db::EncodeManifest({}).substr(0, io::FileFormat::kHeaderBytes));
  copy.append(body);
  PutFixed(copy, Crc32c(copy.view()));
  io::SimFileSystem fs(/*seed=*/1);
  PutFile(fs, db::kManifestName, Cat(copy.view(), copy.view()));
  const absl::StatusOr<db::LoadedManifest> loaded = db::LoadManifest(fs, ".");
  if (!Succeeded(loaded.status(), {kDamagedFile})) return;
  Require(db::SaveManifest(fs, ".", loaded->manifest));
  RequireEqual("a saved manifest", db::EncodeManifest(Require(db::LoadManifest(fs, ".")).manifest),
               db::EncodeManifest(loaded->manifest));
}

class FuzzedFolder {
 public:
  explicit FuzzedFolder(std::string_view input) {
    constexpr size_t kMaxParts = 16;
    Require(io::MakeDirs(fs_, kFuzzLogFolder));
    Require(db::SaveManifest(fs_, kFuzzFolder, {}));
    LogFiles files(fs_);
    std::vector<std::string_view> parts = SplitParts(input);
    parts.resize(std::min(parts.size(), kMaxParts));
    for (std::string_view part : parts) {
      const auto kind = static_cast<char>(TakeByte(part));
      is_slow_ |= kind == 'F';
      kind == 'M' ? CheckManifest(part) : files.Add(kind, part);
    }
    files.EndSegment();
  }

  // Returns the samples, unless the log is damaged.
  std::optional<storage::StoreContents> Check() {
    const bool is_sound =
        is_slow_ &&
        Require(db::VerifyDataDir(fs_, kFuzzFolder, [](uint64_t, uint64_t) {})).damaged.empty();
    absl::StatusOr<std::unique_ptr<db::Db>> db = Open();
    if (Succeeded(db.status(), {kDamagedFile, kNewerFormat})) return CheckOpen(*std::move(db));
    MR_CHECK(!is_sound);
    if (is_slow_) {
      Require(db::RepairDataDir(fs_, clock_, kFuzzFolder));
      CheckOpen(Require(Open()));
    }
    return std::nullopt;
  }

 private:
  absl::StatusOr<std::unique_ptr<db::Db>> Open() {
    return db::Db::Open(
        {fs_, clock_, commits_},
        {.dir = std::string(kFuzzFolder), .wal = {.first_segment_bytes = 4 * wal::kWalPageBytes}});
  }

  storage::StoreContents CheckOpen(std::unique_ptr<db::Db> db) {
    constexpr uint64_t kMaxFlushedSamples = 64;  // Each may make a block of its own.
    storage::StoreContents contents = Require(storage::ReadContents(*db));
    RequireStorable(contents);
    for (const MetricMetadata& entry : Require(db->ReadMetadata({})))
      MR_CHECK(entry.type <= MetricType::kStateSet);
    if (!is_slow_ || db->stats().head_samples > kMaxFlushedSamples) return contents;
    Require(db->Flush());
    db.reset();
    RequireSame("the flushed folder", Require(storage::ReadContents(*Require(Open()))), contents);
    return contents;
  }

  // Holds them to what a write is held to.
  static void RequireStorable(const storage::StoreContents& contents) {
    for (const auto& [labels, series] : contents) RequireSortedLabels(labels.view());
    storage::BatchBuilder builder;
    AddToBatch(storage::ModelStore(contents), builder);
    CheckingAppender().Take(builder.batch());
  }

  io::SimFileSystem fs_{/*seed=*/1};
  ManualClock clock_{kDayMs};
  InlineExecutor commits_;
  bool is_slow_ = false;
};

void FuzzLog(std::string_view input) { FuzzedFolder(input).Check(); }

std::string ManifestSeed() {
  db::Manifest manifest = {.replay_from = {1, wal::kWalPageBytes},
                           .blocks = {{"a.block", {{0, 9}, 1, 2, 3}}}};
  manifest.AddTombstone({{SelectorOf(R"(up{a=~"b.*"})")}, {SelectorOf("c")}, {0, 5}}, 1);
  const std::string file = db::EncodeManifest(manifest);
  return file.substr(0, file.size() / 2 - sizeof(uint32_t)).substr(io::FileFormat::kHeaderBytes);
}

// A page with one fragment.
std::string PageSeed(uint8_t synced_pages, uint16_t flags, std::string_view fragment) {
  ByteBuffer page;
  PutFixed(page, synced_pages);
  PutFixed<uint16_t>(page, flags | fragment.size());
  return Cat("P", page.view(), fragment, kPartSeparator);
}

std::vector<std::string> LogSeeds() {
  std::vector<std::string> seeds = {"M" + ManifestSeed()};
  for (uint64_t seed = 0; seed < 20; ++seed) {
    const auto head = std::make_shared<head::Head>();
    std::array<std::string, 2> records;
    for (std::string& record : records) {
      const storage::ModelStore store = SeedStore(2 * seed + (records[0].empty() ? 0 : 1), 2, 2);
      storage::BatchBuilder builder;
      AddToBatch(store, builder);
      record = Require(ApplyToHead(builder.batch(), *head));
    }
    std::string input = Cat("R", records[0], kPartSeparator);
    if (seed % 4 == 1) input += Cat("S", std::string_view("\0\0\1\x80\x40", 5), kPartSeparator);
    if (seed % 4 == 2) {
      constexpr uint16_t kFirstFragment = 0x4000;
      constexpr uint16_t kLastFragment = 0x8000;
      input += PageSeed(2, kFirstFragment, records[1].substr(0, 4)) +
               PageSeed(2, kLastFragment, records[1].substr(4)) + Cat("P\4", kPartSeparator);
    } else {
      input += Cat("R", records[1], kPartSeparator);
    }
    if (seed % 4 == 3) input += Cat("Xtorn", kPartSeparator);
    if (seed % 3 == 0) input += "F";
    RequireSame("a seed", FuzzedFolder(input).Check().value(),
                storage::WithDerivedHints(Require(storage::ReadContents(*head))));
    seeds.push_back(input);
  }
  return seeds;
}

}  // namespace

const FuzzTarget kLogTarget = {"log", FuzzLog, LogSeeds, true};

}  // namespace millrace
