#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "wal/format.h"

namespace millrace::wal {

// A file of fixed size that is, or is to become, a segment.
struct SegmentFile {
  std::unique_ptr<io::WritableFile> file;
  uint64_t pages = 0;
  // The pages before this one have been written before, if only with zeros.
  uint64_t zeroed_pages = 0;
};

// Appends to one segment. Keeps each page until a sync has covered it, because a failed sync may
// lose it. For one thread at a time.
class SegmentWriter {
 public:
  // The file's header is durable.
  SegmentWriter(SegmentFile file, uint64_t number)
      : segment_(std::move(file)), unsynced_{number, kFirstRecordPage} {}

  // Takes over the pages from `first_unsynced` up to `end_page`, which an earlier process wrote and
  // may have failed to sync. The result is retired: it can sync and seal, but not append.
  static absl::StatusOr<SegmentWriter> Resume(io::FileSystem& fs, std::string_view path,
                                              PageAddress first_unsynced, uint64_t end_page);

  // A retired writer takes no more records. Any error retires it.
  bool is_retired() const { return is_retired_; }
  void Retire() { is_retired_ = true; }

  // One page is reserved for the seal.
  bool HasRoomFor(uint64_t pages) const {
    return !is_retired_ && end_page() + pages < segment_.pages;
  }
  WalPosition end() const { return {unsynced_.segment, end_page() * kWalPageBytes}; }

  // After an error, end() is as it was before.
  absl::Status Append(std::span<const std::string_view> records, bool sync);
  // Makes all before end() durable. Also works after an error.
  absl::Status Sync();
  // Syncs, and marks end() as the end of the segment. Retires the writer.
  absl::Status Seal();

 private:
  uint64_t end_page() const { return unsynced_.page + pages_.size(); }

  // Writes pages_[first] and those after it.
  absl::Status Write(size_t first, bool sync_follows);
  absl::Status PreZero();

  SegmentFile segment_;
  PageAddress unsynced_;        // The first page that is not known to be durable.
  std::vector<WalPage> pages_;  // From that page on.
  bool is_retired_ = false;
};

}  // namespace millrace::wal
