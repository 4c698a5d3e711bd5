#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "db/db.h"
#include "db/read/read_view.h"
#include "peers/options.h"
#include "peers/store/hours.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

// By the number of a group of hours: the first hour, divided by the groups' width. None is 0.
using DigestsByGroup = std::map<int64_t, Digest>;

// The digest of each hour of a database. Thread-safe.
//
// A digest is computed when it is asked for, and kept until the change log names its hour. A file
// keeps the digests over a restart, with the blocks and tombstones that they were computed from.
// A start trusts those hours that no other block or tombstone touches, and no unflushed write. An
// hour that a retention cutoff is crossing keeps its digest until the cutoff has passed.
class HourDigests {
 public:
  // Loads the file in `dir`, if it is there and sound. The references must outlive this.
  HourDigests(io::FileSystem& fs, std::string dir, const db::Db& db, const PeerOptions& options);

  // Returns DeadlineExceeded if that takes many seconds. The next call goes on from there.
  absl::StatusOr<DigestsByGroup> Sum(HourRange hours, int64_t width,
                                     const storage::ReadContext& context);
  // Call it once exemplars are visible: the database's change log has only the times of samples.
  void NoteExemplars(const storage::WrittenTimes& times) { exemplars_.Record(times.ranges()); }
  // Writes the file, if it is out of date.
  absl::Status Save(const storage::ReadContext& context);

 private:
  // The ages of a retention, and the hour that each has reached.
  struct Expiry {
    uint64_t policy = 0;
    std::vector<Hour> cutoffs;
  };
  using Parts = std::map<std::string, TimeRange>;  // Blocks and tombstones.

  static Expiry ExpiryOf(const db::ReadMark& mark);
  static Parts PartsOf(const db::Manifest& manifest);

  bool Decode(std::string_view contents) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Pins the database, and marks the hours in which it may differ from what the digests were
  // computed from.
  absl::StatusOr<std::shared_ptr<const db::ReadView>> CatchUp(const storage::ReadContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status MarkChangesBeforeStart(const db::Version& version,
                                      const storage::ReadContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void MarkExpiry(Expiry expiry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns whether the hours hold any series.
  absl::StatusOr<bool> Compute(const db::ReadView& view, HourRange hours,
                               const storage::ReadContext& context)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  io::FileSystem& fs_;
  const std::string dir_;
  const db::Db& db_;
  const PeerOptions& options_;
  storage::ChangeLog exemplars_;

  Mutex mutex_;
  std::map<Hour, Digest> digests_ ABSL_GUARDED_BY(mutex_);
  HourSet stale_ ABSL_GUARDED_BY(mutex_);
  // What each head has changed. A crash may lose it, so the file calls those hours stale.
  std::map<db::Generation, HourSet> unflushed_ ABSL_GUARDED_BY(mutex_);
  Expiry expiry_ ABSL_GUARDED_BY(mutex_);
  Parts parts_ ABSL_GUARDED_BY(mutex_);  // Those of the file.
  bool has_caught_up_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_saved_ ABSL_GUARDED_BY(mutex_) = false;
  // Of the database's change log, and of `exemplars_`.
  uint64_t sequence_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t exemplar_sequence_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace millrace::peers
