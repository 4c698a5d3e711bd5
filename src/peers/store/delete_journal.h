#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/mutex.h"
#include "db/catalog/manifest.h"
#include "io/file_system.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

using DeleteId = uint64_t;

inline constexpr std::string_view kJournalDir = "deletes";  // Inside kPeersDir.

// A delete, on whichever node it was made. It takes what was written up to `time`.
struct DeleteRecord {
  // The manifest may lack the selectors, or a long list of series. A restored node must then get
  // them from a peer.
  enum class Listing : uint8_t {
    kWhole,
    kLeftBehind,  // This node has applied the delete, but lacks one of those.
    kNeverHad,    // It has the record from such a node, and has applied what it could.
  };

  DeleteId id = 0;
  Timestamp time = 0;
  TimeRange range;
  // They may hold a secret, so they are erased once every peer has applied the delete.
  std::vector<Selector> selectors;
  // The sorted hashes of the series that it met. They stay, for a node that is restored from an
  // older backup.
  std::vector<uint64_t> series;
  Listing listing = Listing::kWhole;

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

  // Call it first. `applied` is from the store's manifest, and says which deletes its data has been
  // through. It also stands in for a file that is missing or damaged.
  absl::Status Load(const db::PeerDeletes& applied);
  // Adds or replaces an entry, durably.
  absl::Status Save(const DeleteRecord& record, bool is_applied);

  std::map<DeleteId, Entry> entries() const;
  // The applied deletes, for the manifest. A confirmed one with over `most_hashes` goes without
  // them.
  db::PeerDeletes Describe(size_t most_hashes) const;
  // Rises with each Save().
  uint64_t changes() const { return changes_; }
  // Sorted.
  std::vector<DeleteId> AppliedIds() const;
  // Those that still have their selectors.
  size_t CountUnconfirmed() const;

 private:
  absl::Status LoadFiles();

  io::FileSystem& fs_;
  const std::string dir_;
  std::atomic<uint64_t> changes_ = 0;
  mutable Mutex mutex_;
  std::map<DeleteId, Entry> entries_ ABSL_GUARDED_BY(mutex_);
};

Digest DigestOfIds(std::span<const DeleteId> ids);

}  // namespace millrace::peers
