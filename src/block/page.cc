#include "block/page.h"

#include <zstd.h>

#include <algorithm>
#include <array>

#include "base/crc32c.h"
#include "base/text.h"
#include "io/files.h"

namespace millrace::block {
namespace {

constexpr io::FileFormat kBlockFormat = {"MRBK", kFormatVersion};
constexpr size_t kTrailerBytes = 12;

enum class Compression : uint8_t { kNone = 0, kZstd = 1 };

constexpr size_t kFrameHeadBytes = 5;
constexpr size_t kFrameBytes = kFrameHeadBytes + sizeof(uint32_t);
constexpr size_t kMaxPageBytes = 1 << 30;
constexpr size_t kMaxHeldFileBytes = 64 << 10;
constexpr int kZstdLevel = 3;
constexpr int kZstdThoroughLevel = 6;
constexpr int kZstdProbingLevel = -1;  // It skips through what does not repeat.
constexpr int kZstdMinMatch = 4;       // What neighbouring chunks share is short.

// The offset is covered too, so that a page in the wrong place does not pass.
uint32_t FrameChecksum(uint64_t offset, std::string_view frame) {
  std::array<char, sizeof(offset)> place;
  Store(place.data(), offset);
  return Crc32c(frame, Crc32c({place.data(), place.size()}));
}

std::string_view AsText(std::span<const char> bytes) { return {bytes.data(), bytes.size()}; }

// Contexts belong to threads, so that an open writer or block holds none.
ZSTD_CCtx* CompressionContext(int level) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  if (context == nullptr) throw std::bad_alloc();
  ZSTD_CCtx_reset(context.get(), ZSTD_reset_session_only);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_minMatch, kZstdMinMatch);
  return context.get();
}

ZSTD_DCtx* DecompressionContext() {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  if (context == nullptr) throw std::bad_alloc();
  return context.get();
}

// Compresses only if the saving is worth the time to decompress.
bool CompressIfSmaller(std::string_view contents, int level, std::span<const size_t> cuts,
                       ByteBuffer& out) {
  ZSTD_CCtx* const context = CompressionContext(level);
  out.resize(ZSTD_compressBound(contents.size()));
  size_t size = 0;
  if (cuts.empty() || cuts[0] == 0) {
    size = ZSTD_compress2(context, out.data(), out.size(), contents.data(), contents.size());
  } else {
    ZSTD_CCtx_setPledgedSrcSize(context, contents.size());
    ZSTD_outBuffer output = {out.data(), out.size(), 0};
    ZSTD_inBuffer input = {contents.data(), 0, 0};
    for (size_t part = 0; part <= cuts.size(); ++part) {
      const bool is_last = part == cuts.size();
      input.size = is_last ? contents.size() : cuts[part];
      if (ZSTD_compressStream2(context, &output, &input, is_last ? ZSTD_e_end : ZSTD_e_flush) != 0)
        return false;
    }
    size = output.pos;
  }
  if (ZSTD_isError(size) != 0 || size + 16 >= contents.size() - contents.size() / 64) return false;
  out.resize(size);
  return true;
}

bool Decompress(std::string_view payload, ByteBuffer& out) {
  // The values that stand for "unknown" and "error" are over the limit as well.
  const uint64_t size = ZSTD_getFrameContentSize(payload.data(), payload.size());
  if (size > kMaxPageBytes) return false;
  out.resize(size);
  return ZSTD_decompressDCtx(DecompressionContext(), out.data(), size, payload.data(),
                             payload.size()) == size;
}

// The version whose header gives the trailer its checksum, or 0.
uint32_t VersionOfTrailer(std::string_view trailer) {
  for (uint32_t version = kFormatVersion; version > 0; --version) {
    ByteBuffer covered;
    io::FileFormat{kBlockFormat.magic, version}.PutHeader(covered);
    covered.append(trailer.substr(0, sizeof(uint64_t)));
    if (Crc32c(covered.view()) == Load<uint32_t>(trailer.data() + sizeof(uint64_t))) return version;
  }
  return 0;
}

absl::Status DamagedAt(std::string_view path, std::string_view what, uint64_t offset) {
  return absl::DataLossError(Cat("block ", path, " is damaged: ", what, " at byte ", offset));
}

}  // namespace

void PutPageTable(std::span<const PageEntry> table, ByteBuffer& out) {
  PutVarint(out, table.size());
  if (table.empty()) return;
  PutVarint(out, table[0].begin);
  PageEntry before;
  for (const PageEntry& entry : table) {
    PutVarint(out, entry.ref.offset - (before.ref.offset + before.ref.size));
    PutVarint(out, entry.ref.size);
    PutVarint(out, entry.end - entry.begin);
    PutSigned(out, WrappingSub(entry.range.min, before.range.min));
    PutSigned(out, WrappingSub(entry.range.max, before.range.max));
    before = entry;
  }
}

PageTable ReadPageTable(ByteReader& in) {
  PageTable table(in.Count());
  if (table.empty()) return table;
  PageEntry before = {.end = in.Varint()};
  for (PageEntry& entry : table) {
    entry.ref.offset = before.ref.offset + before.ref.size + in.Varint();
    entry.ref.size = in.Varint();
    entry.begin = before.end;
    entry.end = entry.begin + in.Varint();
    entry.range.min = WrappingAdd(before.range.min, in.Signed());
    entry.range.max = WrappingAdd(before.range.max, in.Signed());
    if (entry.end <= entry.begin) in.Fail();
    before = entry;
  }
  return table;
}

const PageEntry* FindPage(std::span<const PageEntry> table, uint64_t item) {
  const auto found = std::ranges::upper_bound(table, item, {}, &PageEntry::end);
  return found != table.end() && found->Holds(item) ? &*found : nullptr;
}

absl::StatusOr<PackedPage> PackedPage::Of(std::string_view contents, Packing packing) {
  if (contents.size() > kMaxPageBytes) {
    return absl::InvalidArgumentError(
        Cat("a page of ", contents.size(), " bytes is over the format's limit of ", kMaxPageBytes));
  }
  ByteBuffer compressed;
  const int level = packing.effort == Packing::kThorough ? kZstdThoroughLevel : kZstdLevel;
  const bool is_compressed = (packing.effort != Packing::kNoise ||
                              CompressIfSmaller(contents, kZstdProbingLevel, {}, compressed)) &&
                             CompressIfSmaller(contents, level, packing.cuts, compressed);
  const std::string_view payload = is_compressed ? compressed.view() : contents;
  PackedPage page;
  page.frame.reserve(kFrameBytes + payload.size());
  PutFixed<uint32_t>(page.frame, payload.size());
  PutFixed(page.frame, is_compressed ? Compression::kZstd : Compression::kNone);
  page.frame.append(payload);
  return page;
}

absl::StatusOr<PageWriter> PageWriter::Create(io::FileSystem& fs, const std::string& path) {
  MR_ASSIGN(auto file, fs.Create(path));
  PageWriter writer(std::move(file), path);
  ByteBuffer header;
  kBlockFormat.PutHeader(header);
  MR_TRY(writer.Append(header.view()));
  return writer;
}

absl::StatusOr<PageRef> PageWriter::Write(absl::StatusOr<PackedPage> page) {
  if (!page.ok()) return Annotate(page.status(), path_);
  ByteBuffer& frame = page->frame;
  PutFixed(frame, FrameChecksum(size_, frame.view()));
  const PageRef ref = {size_, frame.size()};
  MR_TRY(Append(frame.view()));
  return ref;
}

absl::Status PageWriter::CopyPages(const io::ReadableFile& block, uint64_t end) {
  constexpr uint64_t kStepBytes = 1 << 20;
  for (ByteBuffer bytes; size_ < end;) {
    bytes.resize(std::min(kStepBytes, end - size_));
    MR_TRY(block.Read(size_, bytes));
    MR_TRY(Append(bytes.view()));
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> PageWriter::Finish(std::string_view last_page) {
  MR_ASSIGN(const PageRef page, Write(PackedPage::Of(last_page)));
  ByteBuffer covered;
  kBlockFormat.PutHeader(covered);
  PutFixed(covered, page.offset);
  PutFixed(covered, Crc32c(covered.view()));
  MR_TRY(Append(covered.view().substr(io::FileFormat::kHeaderBytes)));
  MR_TRY(WriteHeld());
  MR_TRY(file_->Sync());
  return size_;
}

absl::Status PageWriter::Append(std::string_view bytes) {
  if (held_.size() + bytes.size() > kMaxHeldFileBytes) MR_TRY(WriteHeld());
  if (bytes.size() > kMaxHeldFileBytes) {
    MR_TRY(file_->Write(size_, bytes));
  } else {
    held_.append(bytes);
  }
  size_ += bytes.size();
  return absl::OkStatus();
}

absl::Status PageWriter::WriteHeld() {
  if (!held_.empty()) MR_TRY(file_->Write(size_ - held_.size(), held_.view()));
  held_.clear();
  return absl::OkStatus();
}

absl::StatusOr<PageReader> PageReader::Open(io::FileSystem& fs, const std::string& path) {
  MR_ASSIGN(auto file, fs.OpenForReading(path));
  return Open(std::move(file), path);
}

absl::StatusOr<PageReader> PageReader::Open(std::unique_ptr<io::ReadableFile> file,
                                            const std::string& path) {
  const uint64_t size = file->size();
  PageReader reader(std::move(file), path);
  std::array<char, io::FileFormat::kHeaderBytes + kTrailerBytes> ends;
  const auto header = std::span(ends).first<io::FileFormat::kHeaderBytes>();
  const auto trailer = std::span(ends).last<kTrailerBytes>();
  if (size < ends.size()) return reader.Damaged("it ends", size);
  MR_TRY(reader.file_->Read(0, header));
  MR_TRY(kBlockFormat.CheckHeader(AsText(header), path));

  const uint64_t pages_end = size - kTrailerBytes;
  MR_TRY(reader.file_->Read(pages_end, trailer));
  const auto offset = Load<uint64_t>(trailer.data());
  const std::string_view covered = AsText(ends).substr(0, ends.size() - sizeof(uint32_t));
  if (Crc32c(covered) != Load<uint32_t>(&trailer[sizeof(offset)]) || offset > pages_end) {
    return reader.Damaged("the trailer fails its checksum", pages_end);
  }
  reader.version_ = Load<uint32_t>(&header[kBlockFormat.magic.size()]);
  reader.last_page_ = {offset, pages_end - offset};
  return reader;
}

absl::StatusOr<PageReader> PageReader::OpenAtEnd(const io::ReadableFile& file,
                                                 const std::string& path) {
  PageReader reader(nullptr, path);
  std::array<char, io::FileFormat::kHeaderBytes> header;
  std::array<char, kTrailerBytes> trailer;
  if (file.size() < header.size() + trailer.size()) return reader.Damaged("it ends", file.size());
  const uint64_t pages_end = file.size() - kTrailerBytes;
  MR_TRY(file.Read(pages_end, trailer));
  const auto offset = Load<uint64_t>(trailer.data());
  reader.version_ = VersionOfTrailer(AsText(trailer));
  reader.last_page_ = {offset, pages_end - offset};
  if (reader.version_ != 0 && offset <= pages_end) return reader;
  MR_TRY(file.Read(0, header));
  MR_TRY(kBlockFormat.CheckHeader(AsText(header), path));
  return reader.Damaged("the trailer fails its checksum", pages_end);
}

uint64_t PageReader::file_bytes() const { return pages_end() + kTrailerBytes; }

absl::StatusOr<ByteBuffer> PageReader::ReadFrame(const io::ReadableFile& file, PageRef page) const {
  if (page.size < kFrameBytes || page.size > kFrameBytes + kMaxPageBytes ||
      page.offset > pages_end() || page.size > pages_end() - page.offset) {
    return Damaged("a page has an impossible size", page.offset);
  }
  ByteBuffer frame;
  frame.resize(page.size);
  MR_TRY(file.Read(page.offset, frame));
  const std::string_view covered = frame.view().substr(0, page.size - sizeof(uint32_t));
  if (FrameChecksum(page.offset, covered) != Load<uint32_t>(frame.data() + covered.size())) {
    return Damaged("a page fails its checksum", page.offset);
  }
  return frame;
}

absl::StatusOr<ByteBuffer> PageReader::ReadFrom(const io::ReadableFile& file, PageRef page) const {
  MR_ASSIGN(const ByteBuffer frame, ReadFrame(file, page));
  const std::string_view payload = frame.view().substr(kFrameHeadBytes, page.size - kFrameBytes);
  const auto compression = Load<Compression>(frame.data() + sizeof(uint32_t));
  ByteBuffer contents;
  if (compression == Compression::kNone) {
    contents.append(payload);
  } else if (compression != Compression::kZstd || !Decompress(payload, contents)) {
    return Damaged("a page does not decompress", page.offset);
  }
  return contents;
}

absl::Status PageReader::Verify(absl::FunctionRef<void(uint64_t bytes)> progress) const {
  progress(io::FileFormat::kHeaderBytes + kTrailerBytes);
  for (PageRef page = {io::FileFormat::kHeaderBytes}; page.offset < pages_end();) {
    std::array<char, sizeof(uint32_t)> payload_size;
    MR_TRY(file_->Read(page.offset, payload_size));
    page.size = kFrameBytes + Load<uint32_t>(payload_size.data());
    MR_TRY(ReadFrame(*file_, page).status());
    progress(page.size);
    page.offset += page.size;
  }
  return absl::OkStatus();
}

absl::Status PageReader::Damaged(std::string_view what, uint64_t offset) const {
  return DamagedAt(path_, what, offset);
}

absl::StatusOr<PageRef> VerifyPiece(std::string_view piece, uint64_t offset, uint64_t file_bytes,
                                    const std::string& path) {
  const auto pass = [&](uint64_t bytes) {
    piece.remove_prefix(bytes);
    offset += bytes;
  };
  if (offset == 0) {
    MR_TRY(kBlockFormat.CheckHeader(piece, path));
    pass(io::FileFormat::kHeaderBytes);
  }
  while (piece.size() >= kTrailerBytes) {
    const uint64_t room = file_bytes - kTrailerBytes - offset;
    if (room == 0) {
      if (VersionOfTrailer(piece) != 0) return PageRef{file_bytes, 0};
      return DamagedAt(path, "the trailer fails its checksum", offset);
    }
    const uint64_t size = kFrameBytes + Load<uint32_t>(piece.data());
    if (size > std::min<uint64_t>(room, kFrameBytes + kMaxPageBytes))
      return DamagedAt(path, "a page has an impossible size", offset);
    if (size > piece.size()) return PageRef{offset, size};
    const std::string_view covered = piece.substr(0, size - sizeof(uint32_t));
    if (FrameChecksum(offset, covered) != Load<uint32_t>(piece.data() + covered.size()))
      return DamagedAt(path, "a page fails its checksum", offset);
    pass(size);
  }
  if (file_bytes - offset < kTrailerBytes) return DamagedAt(path, "it ends", file_bytes);
  return PageRef{offset, kTrailerBytes};
}

}  // namespace millrace::block
