#pragma once

// The write-ahead log: checksummed records in the numbered segments of one folder. The format is in
// docs/formats/wal.md.

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

#include "io/file_system.h"

namespace millrace::wal {

// A place between two records. The default is the start of a log that may not exist yet.
struct WalPosition {
  uint64_t segment = 0;
  uint64_t offset = 0;

  friend auto operator<=>(const WalPosition&, const WalPosition&) = default;
};

struct WalOptions {
  // Segments start small and double, so that an idle store takes little room.
  uint64_t first_segment_bytes = 1 << 20;
  uint64_t max_segment_bytes = 64 << 20;
};

// Gets a record, valid during the call, and the position just past it. An error ends the reading.
using WalVisitor = absl::FunctionRef<absl::Status(std::string_view record, WalPosition end)>;

// For one thread at a time.
class Wal {
 public:
  // Replays every record after `from`, makes them durable, and returns the log, ready to append.
  // A torn tail is logged and dropped. Damage before what is known to have been synced, or a
  // missing segment, is DataLoss with the file and the offset. Needs no free space, so a store on
  // a full disk still opens. `dir` must exist, and `fs` must outlive the log.
  static absl::StatusOr<std::unique_ptr<Wal>> Open(io::FileSystem& fs, std::string_view dir,
                                                   WalPosition from, const WalOptions& options,
                                                   WalVisitor replay);

  // Tries to sync the log and to mark its end, so that damage to the last record is not taken for
  // a torn tail.
  virtual ~Wal() = default;

  // Writes `records` together, padded to a multiple of 4 KiB, and with `sync` makes them and all
  // before them durable. Returns the position just past the last. Without `sync` they survive a
  // killed process only. No records with `sync` is a plain sync.
  //
  // After an error, replay gives each of `records` whole or not at all, and once a later Append()
  // has been synced it gives none of them. The log can be used again: it writes earlier unsynced
  // records anew, since a failed sync may have lost them, and moves to a new segment.
  virtual absl::StatusOr<WalPosition> Append(std::span<const std::string_view> records,
                                             bool sync) = 0;

  // Declares that no replay will start before `position`, so earlier segments are reused or
  // removed. Without `recycle` none is kept for reuse, which frees the most space.
  virtual absl::Status Release(WalPosition position, bool recycle) = 0;

  // Goes on in a new file, and returns the position of its start. No earlier segment is reused any
  // more, so once they are released no file holds a byte of their records.
  virtual absl::StatusOr<WalPosition> StartFreshSegment() = 0;

  virtual uint64_t disk_bytes() const = 0;
};

struct WalDamage {
  std::string path;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // 0 for a missing segment.
  // A tail that is not known to have been synced, which Open() would drop.
  bool is_torn_tail = false;
};

// Reads every intact record after `from`, also those behind damage, and changes nothing.
// `damaged` is called in log order, between the records.
absl::Status ScanWal(io::FileSystem& fs, std::string_view dir, WalPosition from, WalVisitor intact,
                     absl::FunctionRef<void(const WalDamage&)> damaged);

}  // namespace millrace::wal
