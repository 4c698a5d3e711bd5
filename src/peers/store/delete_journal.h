#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/mutex.h"
#include "io/file_system.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

using DeleteId = uint64_t;

// A delete, on whichever node it was made. It takes what was written up to `time`.
struct DeleteRecord {
  DeleteId id = 0;
  Timestamp time = 0;
  TimeRange range;
  // They may hold a secret, so they are erased once every peer has applied the delete.
  std::vector<Selector> selectors;
  // The sorted hashes of the series that it met. They stay, for a node that is restored from an
  // older backup.
  std::vector<uint64_t> series;

  bool AppliesTo(LabelsView labels) const;
  bool Takes(Timestamp sample_time, Timestamp written) const {
    return written <= time && range.Contains(sample_time);
  }
};

void PutDeleteRecord(const DeleteRecord& record, ByteBuffer& out);
DeleteRecord ReadDeleteRecord(ByteReader& in);

// Every delete that a node has heard of, a file each. Thread-safe, but for one writer at a time.
class DeleteJournal {
 public:
  struct Entry {
    std::shared_ptr<const DeleteRecord> record;
    bool is_applied = false;
  };

  // `fs` must outlive it.
  DeleteJournal(io::FileSystem& fs, std::string dir) : fs_(fs), dir_(std::move(dir)) {}

  // Call it first. Drops a damaged file, whose delete a peer will send again.
  absl::Status Load();
  // Adds or replaces an entry, durably.
  absl::Status Save(const DeleteRecord& record, bool is_applied);

  std::map<DeleteId, Entry> entries() const;
  // Sorted.
  std::vector<DeleteId> AppliedIds() const;
  // Those that still have their selectors.
  size_t CountUnconfirmed() const;

 private:
  io::FileSystem& fs_;
  const std::string dir_;
  mutable Mutex mutex_;
  std::map<DeleteId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

Digest DigestOfIds(std::span<const DeleteId> ids);

}  // namespace millrace::peers
