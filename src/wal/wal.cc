#include "wal/wal.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/log.h"
#include "base/text.h"
#include "io/files.h"
#include "wal/cut_tail.h"
#include "wal/segment_writer.h"
#include "wal/wal_reader.h"

// The life of a segment file:
//
//   1. It is allocated under the name "spare".
//   2. It gets its header, is synced, and is renamed, for example to 0000000007.wal.
//   3. It takes records until it is full or a write fails.
//   4. Release() removes it, or recycles it by renaming it back to "spare".
//
// So a file with a segment's name always has its header and its full size, wherever a crash falls.

namespace millrace::wal {
namespace {

// The file name of the next segment, until its header is durable.
constexpr std::string_view kNextSegmentName = "spare";
// The header and the seal.
constexpr uint64_t kOverheadPages = kFirstRecordPage + 1;

absl::Status AllowOnlyTornTail(const WalDamage& damage) {
  if (damage.is_torn_tail) return absl::OkStatus();
  if (damage.bytes == 0) {
    return absl::DataLossError(Cat("WAL segment ", damage.path, " is missing"));
  }
  return absl::DataLossError(Cat("WAL segment ", damage.path, " is damaged at offset ",
                                 damage.offset, ", in the next ", damage.bytes, " bytes"));
}

class SegmentedWal final : public Wal {
 public:
  SegmentedWal(io::FileSystem& fs, std::string_view dir, const WalOptions& options,
               const WalSummary& summary)
      : fs_(fs),
        dir_(dir),
        next_segment_path_(io::JoinPath(dir, kNextSegmentName)),
        options_(options),
        segments_(summary.segments),
        end_(summary.end),
        last_number_(std::max(end_.segment, segments_.empty() ? 0 : segments_.rbegin()->first)) {}

  ~SegmentedWal() override {
    if (!writer_) return;
    if (const absl::Status sealed = writer_->Seal(); !sealed.ok()) {
      Log(LogLevel::kDebug, "cannot seal the WAL", {{"err", sealed}});
    }
  }

  // Makes durable what replay has seen, some of which may be in the page cache only.
  absl::Status Recover(WalPosition from, const SegmentSummary& newest) {
    MR_TRY(RemoveNextSegment());
    MR_TRY(fs_.SyncDir(dir_));
    if (!segments_.empty()) {
      const absl::Status told = Announce(segments_.rbegin()->first);
      if (!absl::IsResourceExhausted(told)) MR_TRY(told);
    }
    if (!newest.end) return absl::OkStatus();
    const uint64_t first_read = from.segment == end_.segment ? from.offset / kWalPageBytes : 0;
    const uint64_t end_page = PagesCovering(end_.offset);
    const uint64_t first_unsynced = std::clamp(newest.synced_pages, first_read, end_page);
    MR_ASSIGN(writer_, SegmentWriter::Resume(fs_, SegmentPath(dir_, end_.segment),
                                             {end_.segment, first_unsynced}, end_page));
    absl::Status sealed = writer_->Seal();
    // A copy-on-write file system needs space even to overwrite. The next append tries again.
    if (absl::IsResourceExhausted(sealed)) return absl::OkStatus();
    writer_.reset();
    return sealed;
  }

  absl::StatusOr<WalPosition> Append(std::span<const std::string_view> records,
                                     bool sync) override {
    if (records.empty() && (!sync || !writer_)) return end_;
    const uint64_t pages = MaxPagesFor(records);
    if (!writer_ || !writer_->HasRoomFor(pages)) MR_TRY(StartSegment(pages + kOverheadPages));
    MR_TRY(writer_->Append(records, sync));
    if (!records.empty()) end_ = writer_->end();
    return end_;
  }

  absl::Status Release(WalPosition position, bool recycle) override {
    if (!recycle && next_segment_.pages > 0) MR_TRY(RemoveNextSegment());
    const uint64_t first_kept = std::min(position, end_).segment;
    bool has_changed = false;
    // Newest first, since that is the largest and so the best one to recycle.
    while (!segments_.empty() && segments_.begin()->first < first_kept) {
      const uint64_t number = std::prev(segments_.lower_bound(first_kept))->first;
      const bool reuses = recycle && !has_changed && IsRecyclable(number);
      absl::Status released = reuses ? Recycle(number) : RemoveSegment(number);
      // An earlier release may have failed after its caller had removed the file.
      if (absl::IsNotFound(released)) released = RemoveSegment(number);
      MR_TRY(released);
      has_changed = true;
    }
    return has_changed ? fs_.SyncDir(dir_) : absl::OkStatus();
  }

  std::vector<std::string> ReleasedFiles(WalPosition position) const override {
    std::vector<std::string> paths;
    const auto first_kept = segments_.lower_bound(std::min(position, end_).segment);
    for (auto at = segments_.begin(); at != first_kept; ++at)
      paths.push_back(SegmentPath(dir_, at->first));
    if (!paths.empty()) paths.pop_back();  // It may be recycled.
    return paths;
  }

  absl::StatusOr<WalPosition> StartFreshSegment() override {
    first_reusable_ = last_number_ + 1;
    MR_TRY(RemoveNextSegment());
    if (writer_) writer_->Retire();  // The new segment is then a small one.
    MR_TRY(StartSegment(1 + kOverheadPages));
    return end_ = writer_->end();
  }

  uint64_t disk_bytes() const override {
    uint64_t total = next_segment_.pages * kWalPageBytes;
    for (const auto& [number, bytes] : segments_) total += bytes;
    return total;
  }

 private:
  absl::Status Announce(uint64_t number) const {
    return options_.on_segment ? options_.on_segment(number) : absl::OkStatus();
  }

  absl::Status StartSegment(uint64_t min_pages) {
    const bool is_full = writer_ && !writer_->is_retired();
    const uint64_t planned_bytes = std::min(
        is_full ? 2 * planned_bytes_ : options_.first_segment_bytes, options_.max_segment_bytes);
    // Allocate first: if the disk is full, the current segment can still take smaller records.
    MR_TRY(AllocateNextSegment(min_pages, PagesCovering(planned_bytes)));
    if (writer_) {
      MR_TRY(writer_->Sync());
      writer_->Retire();
    }
    MR_TRY(ActivateNextSegment());
    planned_bytes_ = planned_bytes;
    RemoveEmptySegments();
    return absl::OkStatus();
  }

  // On a full disk, settles for less than `wanted_pages`.
  absl::Status AllocateNextSegment(uint64_t min_pages, uint64_t wanted_pages) {
    if (next_segment_.pages == 0) {
      MR_TRY(RemoveNextSegment());
      MR_ASSIGN(next_segment_.file, fs_.Create(next_segment_path_));
    } else if (next_segment_.file == nullptr) {
      MR_ASSIGN(next_segment_.file, fs_.OpenForWriting(next_segment_path_));
    }
    for (uint64_t pages = wanted_pages;; pages /= 2) {
      pages = std::max({pages, min_pages, next_segment_.pages});
      absl::Status allocated = next_segment_.file->Allocate(pages * kWalPageBytes);
      if (allocated.ok()) next_segment_.pages = pages;
      if (!absl::IsResourceExhausted(allocated) ||
          pages <= std::max(min_pages, next_segment_.pages)) {
        return allocated;
      }
    }
  }

  // The rename comes last, so a segment always has its header and its full size.
  absl::Status ActivateNextSegment() {
    SegmentFile segment = std::exchange(next_segment_, {});
    const uint64_t number = ++last_number_;
    const WalPage header = EncodeSegmentHeader({number, segment.pages, end_});
    MR_TRY(segment.file->WriteDirect(0, BytesOfPages({&header, 1})));
    MR_TRY(segment.file->Sync());
    const std::string path = SegmentPath(dir_, number);
    MR_TRY(fs_.Rename(next_segment_path_, path));
    segments_[number] = segment.pages * kWalPageBytes;
    MR_TRY(fs_.SyncDir(dir_));
    MR_TRY(Announce(number));
    MR_ASSIGN(segment.file, fs_.OpenForWriting(path));  // So that errors give the new name.
    writer_.emplace(std::move(segment), number);
    return absl::OkStatus();
  }

  // Removes the segments that got no record, which the newest header skips. If that fails,
  // Release() removes them later.
  void RemoveEmptySegments() {
    for (auto next = segments_.upper_bound(end_.segment); next->first < last_number_;) {
      RemoveSegment((next++)->first).IgnoreError();
    }
  }

  bool IsRecyclable(uint64_t number) const {
    const uint64_t bytes = segments_.at(number);
    return number >= first_reusable_ && next_segment_.pages == 0 && bytes >= kWalPageBytes &&
           bytes <= options_.max_segment_bytes;
  }

  absl::Status Recycle(uint64_t number) {
    next_segment_ = {};
    MR_TRY(fs_.Rename(SegmentPath(dir_, number), next_segment_path_));
    next_segment_.pages = segments_.extract(number).mapped() / kWalPageBytes;
    // A segment that was abandoned early is not written to its end. Assuming that it is only makes
    // some syncs slower, and only once.
    next_segment_.zeroed_pages = next_segment_.pages;
    return absl::OkStatus();
  }

  absl::Status RemoveNextSegment() {
    next_segment_ = {};
    return io::RemoveIfPresent(fs_, next_segment_path_);
  }

  absl::Status RemoveSegment(uint64_t number) {
    MR_TRY(io::RemoveIfPresent(fs_, SegmentPath(dir_, number)));
    segments_.erase(number);
    return absl::OkStatus();
  }

  io::FileSystem& fs_;
  const std::string dir_;
  const std::string next_segment_path_;
  const WalOptions options_;

  std::map<uint64_t, uint64_t> segments_;  // Bytes by number.
  SegmentFile next_segment_;               // If it has no pages, any file of that name is stale.
  std::optional<SegmentWriter> writer_;
  WalPosition end_;  // Just past the last record.
  uint64_t last_number_;
  uint64_t first_reusable_ = 0;
  // The size planned for the newest segment. Its real size may differ.
  uint64_t planned_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Wal>> Wal::Open(io::FileSystem& fs, std::string_view dir,
                                               WalPosition from, const WalOptions& options,
                                               WalVisitor last_records) {
  std::optional<WalDamage> tail;
  const auto on_damage = [&](const WalDamage& damage) {
    return AllowOnlyTornTail(*(tail = damage));
  };
  MR_ASSIGN(const WalSummary summary,
            ReadWalEnd(fs, dir, from, last_records, on_damage, options.known_segment));
  if (tail) MR_TRY(SaveCutTail(fs, dir, *tail));  // The seal overwrites its first page.
  auto wal = std::make_unique<SegmentedWal>(fs, dir, options, summary);
  MR_TRY(wal->Recover(from, summary.newest));
  return wal;
}

absl::Status ReplayWal(io::FileSystem& fs, std::string_view dir, WalPosition from, WalPosition to,
                       WalVisitor replay) {
  return ReadWalUpTo(fs, dir, from, to, replay, AllowOnlyTornTail);
}

}  // namespace millrace::wal
