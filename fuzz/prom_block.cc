// Prometheus's blocks. The first byte of each part of the input says what the rest is:
//
//   S  the symbol table    E  a series' entry    C  a chunk, after its encoding
//   T  tombstones          M  meta.json          O  bits to flip in the index's table of contents
//   e  bytes for the index as they are           c  bytes for the chunks' file as they are
//
// Sizes and checksums are added here. A chunk starts at a multiple of kChunkSlotBytes, so that
// references to it outlive changes to the chunks before it.

#include "base/text.h"
#include "formats/chunks/prom_block_framer.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/target.h"
#include "io/files.h"
#include "io/testing/sim_file_system.h"

namespace millrace {
namespace {

constexpr size_t kChunkSlotBytes = 1024;
constexpr size_t kFirstSeriesOffset = formats::kPromSeriesAlignment;

void PadTo(size_t multiple, ByteBuffer& out) {
  out.resize((out.size() + multiple - 1) / multiple * multiple, 0);
}

// The series come first, so that their ids do not move with the symbols.
class PromBlockFiles {
 public:
  PromBlockFiles() {
    index_.append(formats::kPromIndexHeader);
    PadTo(kFirstSeriesOffset, index_);
    chunks_.append(formats::kPromSegmentHeader);
  }

  void Add(char kind, std::string_view bytes) {
    if (kind == 'S') symbols_ = bytes;
    if (kind == 'T') tombstones_ = bytes;
    if (kind == 'O') flips_ = bytes;
    if (kind == 'e') index_.append(bytes);
    if (kind == 'c') chunks_.append(bytes);
    if (kind == 'E') {
      PadTo(formats::kPromSeriesAlignment, index_);
      PutVarint(index_, bytes.size());
      formats::PutChecked(index_, bytes);
    }
    if (kind == 'C' && !bytes.empty()) {
      PadTo(kChunkSlotBytes, chunks_);
      PutVarint(chunks_, bytes.size() - 1);
      formats::PutChecked(chunks_, bytes);
    }
  }

  void Write(io::FileSystem& fs) {
    const uint64_t series_end = index_.size();
    formats::PutBig32(index_, symbols_.size());
    formats::PutChecked(index_, symbols_);
    ByteBuffer table;
    for (int section = 0; section < formats::kPromIndexSections; ++section)
      PutFixed(table, __builtin_bswap64(section == formats::kSeriesSection ? kFirstSeriesOffset
                                                                           : series_end));
    for (size_t i = 0; i < std::min(flips_.size(), table.size()); ++i) table[i] ^= flips_[i];
    formats::PutChecked(index_, table.view());
    ByteBuffer tombstones;
    tombstones.append(formats::kPromTombstonesHeader);
    formats::PutChecked(tombstones, tombstones_);

    Require(io::MakeDirs(fs, "block/chunks"));
    PutFile(fs, "block/index", index_.view());
    PutFile(fs, "block/tombstones", tombstones.view());
    PutFile(fs, formats::PromSegmentPath("block", 0), chunks_.view());
  }

 private:
  ByteBuffer index_;
  ByteBuffer chunks_;
  std::string_view symbols_;
  std::string_view tombstones_;
  std::string_view flips_;
};

void CheckPromMeta(std::string_view json) {
  const absl::StatusOr<formats::PromBlockMeta> meta = formats::ParsePromBlockMeta(json);
  if (!Succeeded(meta.status(), {kDamagedFile, kNewerFormat})) return;
  const formats::PromBlockMeta again =
      Require(formats::ParsePromBlockMeta(formats::FormatPromBlockMeta(*meta)));
  MR_CHECK(again.ulid == meta->ulid && again.range == meta->range);
}

// Each piece comes from a new framer, as after an interrupted import.
std::string FramesOf(formats::PromBlockReader& reader, uint64_t piece_samples) {
  constexpr size_t kEnoughBytes = 256 << 10;
  std::string frames;
  for (formats::PromBlockPosition position; frames.size() < kEnoughBytes;) {
    const formats::Relabeling relabeling = {.dropped = {"id"}, .added = {{"zone", "a"}}};
    formats::PromBlockFramer framer(reader, formats::Relabeler(relabeling), position);
    const formats::PromBlockFramer::Piece piece = framer.Next(piece_samples);
    Succeeded(piece.damage, {kDamagedFile, kBadInput, absl::StatusCode::kNotFound});
    MR_CHECK(reader.progress() >= 0 && reader.progress() <= 1);
    frames += piece.frames;
    if (piece.is_last) return frames;
    position = piece.next;
  }
  return "";
}

absl::StatusOr<ImportOutcome> ImportPromParts(std::string_view input) {
  PromBlockFiles files;
  for (std::string_view part : SplitParts(input)) {
    const auto kind = static_cast<char>(TakeByte(part));
    kind == 'M' ? CheckPromMeta(part) : files.Add(kind, part);
  }
  io::SimFileSystem fs(/*seed=*/1);
  files.Write(fs);
  MR_ASSIGN(const std::unique_ptr<formats::PromBlockReader> reader,
            formats::PromBlockReader::Open(fs, "block"));
  const std::string whole = FramesOf(*reader, UINT64_MAX);
  ImportOutcome outcome = RunImport(formats::ImportPromFrames, whole, {});
  const std::string resumed = FramesOf(*reader, /*piece_samples=*/1);
  if (outcome.status.ok() && !whole.empty() && !resumed.empty()) {
    // Where a histogram's chunk is cut anew, its hint and its empty buckets may change.
    const ImportOutcome again = RunImport(formats::ImportPromFrames, resumed, {});
    Require(again.status);
    MR_CHECK(again.report.floats == outcome.report.floats);
  }
  return outcome;
}

void FuzzPromBlock(std::string_view input) {
  Succeeded(ImportPromParts(input).status(), {kDamagedFile});
}

std::string PromBlockSeed(const storage::ModelStore& store) {
  std::string input;
  const auto add_part = [&](std::string_view kind, std::string_view bytes) {
    input += Cat(kind, bytes, kPartSeparator);
  };
  uint32_t symbol_count = 0;
  ByteBuffer symbols;
  uint64_t place = 0;
  const std::unique_ptr<storage::SeriesSet> list = Require(store.Select({}, {}, {}));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  for (size_t i = 0; i < list->size(); ++i) {
    Require(iter->Seek(i));
    ByteBuffer entry;
    PutVarint(entry, iter->labels().size());
    for (const LabelView& label : iter->labels()) {
      for (const std::string_view text : {label.name, label.value}) {
        PutString(symbols, text);
        PutVarint(entry, symbol_count++);
      }
    }
    std::vector<TimeRange> ranges;
    const auto emit = [&](const codec::PromChunkView& chunk) {
      add_part("C", static_cast<char>(chunk.encoding) + std::string(chunk.bytes));
      ranges.push_back(chunk.range);
    };
    remote::ChunkCutter cutter(remote::ChunkStarts::kKept);
    for (storage::SampleBatchView batch; !(batch = Require(iter->Next())).empty();)
      cutter.Append(batch, emit);
    cutter.Finish(emit);
    PutVarint(entry, ranges.size());
    for (size_t at = 0; at < ranges.size(); ++at) {
      place += kChunkSlotBytes;
      at == 0 ? PutSigned(entry, ranges[0].min)
              : PutVarint(entry, ranges[at].min - ranges[at - 1].max);
      PutVarint(entry, ranges[at].max - ranges[at].min);
      at == 0 ? PutVarint(entry, place) : PutSigned(entry, kChunkSlotBytes);
    }
    add_part("E", entry.view());
  }
  ByteBuffer count;
  formats::PutBig32(count, symbol_count);
  add_part("S", Cat(count.view(), symbols.view()));
  return input;
}

std::vector<std::string> PromBlockSeeds() {
  ByteBuffer tombstone;
  PutVarint(tombstone, kFirstSeriesOffset / formats::kPromSeriesAlignment);
  PutSigned(tombstone, 0);
  PutSigned(tombstone, 9 * kMinuteMs + 30 * kSecondMs);
  std::vector<std::string> seeds;
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const std::string input = PromBlockSeed(
        storage::ModelStore(storage::WithDerivedHints(SeedStore(seed, 2, 4).contents)));
    const storage::ImportReport report = Require(ImportPromParts(input)).report;
    MR_CHECK(report.floats + report.histograms > 0);
    seeds.push_back(seed % 2 == 0 ? input : Cat(input, "T", tombstone.view()));
  }
  seeds.push_back(
      Cat(seeds[0], "O", std::string(formats::kPromIndexSections * sizeof(uint64_t), '\0')));
  return seeds;
}

}  // namespace

const FuzzTarget kPromBlockTarget = {"prom_block", FuzzPromBlock, PromBlockSeeds, true};

}  // namespace millrace
