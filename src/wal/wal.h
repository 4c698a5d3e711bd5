#pragma once

// The write-ahead log (WAL): checksummed records in the numbered segment files of one directory.
// wal/format.h explains the segments, and docs/formats/wal.md specifies their bytes.

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "io/file_system.h"

namespace millrace::wal {

// A position between two records. The default is the start of the WAL, even if it has no segment
// yet.
struct WalPosition {
  uint64_t segment = 0;
  uint64_t offset = 0;

  friend auto operator<=>(const WalPosition&, const WalPosition&) = default;
};

struct WalOptions {
  // Segments start small and double, so that an idle store takes little room.
  uint64_t first_segment_bytes = 1 << 20;
  uint64_t max_segment_bytes = 16 << 20;  // A start reads one whole before it takes a write.

  // No segment tells of a later one, so the owner keeps the newest one's number elsewhere. The hook
  // hears of a segment once its name is durable, and before it takes a record. Its error is that of
  // the append. Open() returns DataLoss unless it finds `known_segment` or a later one.
  std::function<absl::Status(uint64_t number)> on_segment;
  uint64_t known_segment = 0;
};

// Gets a record, valid during the call, and the position just past it. An error ends the reading.
using WalVisitor = absl::FunctionRef<absl::Status(std::string_view record, WalPosition end)>;

// For one thread at a time.
class Wal {
 public:
  // Visits the records after `from` in the last segment that has any, makes all durable, and is
  // then ready for appends. Of earlier segments it checks only the headers: see ReplayWal().
  // A torn tail, which is a write that a crash interrupted, is logged and dropped. Damage to data
  // that is known to have been synced, or a missing segment, is DataLoss with the file and the
  // offset. Needs no free space, so it also works on a full disk. `dir` must exist, and `fs` must
  // outlive the WAL.
  static absl::StatusOr<std::unique_ptr<Wal>> Open(io::FileSystem& fs, std::string_view dir,
                                                   WalPosition from, const WalOptions& options,
                                                   WalVisitor last_records);

  // Tries to sync the WAL and to seal its last segment, so that later damage to the last record is
  // not mistaken for a torn tail.
  virtual ~Wal() = default;

  // Writes `records` together, padded to a multiple of 4 KiB, and returns the position just past
  // the last one. With `sync`, they and all earlier records are then durable. Without it, they
  // survive a killed process but not a power loss. To sync only, pass no records.
  //
  // After an error, a replay returns each of `records` either complete or not at all. Once a later
  // Append() has been synced, it returns none of them. The WAL stays usable: it rewrites earlier
  // unsynced records, which a failed sync may have lost, and moves to a new segment.
  virtual absl::StatusOr<WalPosition> Append(std::span<const std::string_view> records,
                                             bool sync) = 0;

  // Declares that no replay will start before `position`, so earlier segments are reused or
  // removed. Without `recycle` none is kept for reuse, which frees the most space.
  virtual absl::Status Release(WalPosition position, bool recycle) = 0;

  // The files that Release() would remove whatever `recycle` is. Removing them is slow, so the
  // caller may do it first, during other calls. It must then call Release() before this again.
  virtual std::vector<std::string> ReleasedFiles(WalPosition position) const = 0;

  // Starts a segment in a new file, and returns the position of its start. Earlier segments are no
  // longer recycled, so once they are released no file holds any byte of their records.
  virtual absl::StatusOr<WalPosition> StartFreshSegment() = 0;

  virtual uint64_t disk_bytes() const = 0;
};

// Visits the records from `from` up to `to`, which an open Wal has made durable. That may take
// appends meanwhile. Damage is DataLoss, as in Wal::Open().
absl::Status ReplayWal(io::FileSystem& fs, std::string_view dir, WalPosition from, WalPosition to,
                       WalVisitor replay);

struct WalDamage {
  std::string path;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // 0 for a missing segment.
  // A tail that is not known to have been synced, which Open() would drop.
  bool is_torn_tail = false;
};

// Reads every intact record after `from`, including those after damage, and changes nothing. Calls
// `intact` and `damaged` in the order of the WAL. `known_segment` is as in WalOptions.
absl::Status ScanWal(io::FileSystem& fs, std::string_view dir, WalPosition from, WalVisitor intact,
                     absl::FunctionRef<void(const WalDamage&)> damaged, uint64_t known_segment = 0);

}  // namespace millrace::wal
