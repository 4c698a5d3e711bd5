#include "wal/segment_writer.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace millrace::wal {
namespace {

constexpr uint64_t kMinPreZeroedPages = 16;
constexpr uint64_t kMaxPreZeroedPages = 256;
// Writes of this size are not pre-zeroed: the metadata update is a small part of their cost.
constexpr uint64_t kLargeWritePages = 32;
constexpr size_t kMaxIdlePages = 1024;

std::string_view ZeroPages(uint64_t count) {
  // Not const, so that it takes no space in the binary.
  static std::array<WalPage, kMaxPreZeroedPages> zeros;
  return BytesOfPages(std::span(zeros).first(count));
}

}  // namespace

absl::StatusOr<SegmentWriter> SegmentWriter::Resume(io::FileSystem& fs, std::string_view path,
                                                    PageAddress first_unsynced, uint64_t end_page) {
  MR_ASSIGN(const auto source, fs.OpenForReading(path));
  MR_ASSIGN(auto file, fs.OpenForWriting(path));
  SegmentWriter writer({.file = std::move(file)}, first_unsynced.segment);
  writer.Retire();
  writer.unsynced_ = first_unsynced;
  writer.pages_.resize(end_page - first_unsynced.page);
  MR_TRY(ReadPages(*source, first_unsynced.page, writer.pages_));
  // The kernel may have evicted a page whose sync had failed.
  PageAddress address = first_unsynced;
  for (const WalPage& page : writer.pages_) {
    if (!DecodePage(page, address).is_valid()) {
      return absl::UnavailableError(Cat(path, " changed while it was replayed; start again"));
    }
    ++address.page;
  }
  return writer;
}

absl::Status SegmentWriter::Append(std::span<const std::string_view> records, bool sync) {
  MR_DCHECK(HasRoomFor(MaxPagesFor(records)));
  const size_t first = pages_.size();
  if (first == 0) pages_.reserve(MaxPagesFor(records));
  AppendPages(records, unsynced_, pages_);
  absl::Status status = Write(first, sync);
  if (status.ok() && sync && !records.empty()) status = PreZero();
  if (status.ok() && sync) status = Sync();
  if (!status.ok()) {
    pages_.resize(first);
    Retire();
  }
  return status;
}

absl::Status SegmentWriter::Sync() {
  if (pages_.empty()) return absl::OkStatus();
  // After a failed sync, the kernel marks pages as clean although they are not on the disk. Only
  // writing them again can save them.
  if (is_retired_) MR_TRY(Write(0, /*sync_follows=*/true));
  if (absl::Status synced = segment_.file->Sync(); !synced.ok()) {
    Retire();
    return synced;
  }
  unsynced_.page = end_page();
  pages_.clear();
  if (pages_.capacity() > kMaxIdlePages) pages_.shrink_to_fit();
  return absl::OkStatus();
}

absl::Status SegmentWriter::Seal() {
  MR_TRY(Sync());
  Retire();
  const WalPage seal = EncodeSeal(unsynced_);
  MR_TRY(segment_.file->WriteDirect(end().offset, BytesOfPages({&seal, 1})));
  return segment_.file->Sync();
}

absl::Status SegmentWriter::Write(size_t first, bool sync_follows) {
  const std::string_view bytes = BytesOfPages(std::span(pages_).subspan(first));
  if (bytes.empty()) return absl::OkStatus();
  const uint64_t offset = (unsynced_.page + first) * kWalPageBytes;
  return sync_follows ? segment_.file->WriteDirect(offset, bytes)
                      : segment_.file->Write(offset, bytes);
}

// The first write to allocated space changes the file's metadata, which nearly doubles the cost of
// a sync. Writing zeros ahead pays that once for many appends.
absl::Status SegmentWriter::PreZero() {
  const uint64_t start = end_page();
  if (start <= segment_.zeroed_pages || pages_.size() >= kLargeWritePages) return absl::OkStatus();
  const uint64_t count =
      std::min(std::clamp(start, kMinPreZeroedPages, kMaxPreZeroedPages), segment_.pages - start);
  segment_.zeroed_pages = start + count;
  return segment_.file->WriteDirect(start * kWalPageBytes, ZeroPages(count));
}

}  // namespace millrace::wal
