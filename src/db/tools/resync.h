#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/metrics.h"
#include "base/mutex.h"
#include "db/db.h"

namespace millrace::db {

struct ResyncOptions {
  bool start = false;         // --refilling
  bool start_if_new = false;  // --refilling-if-new
  MetricRegistry* metrics = nullptr;
  // May be empty. Reads are refused while it returns an error, as when another server has the
  // store.
  std::function<absl::Status()> check_is_current;
};

// The marker file of a resync. A store's bucket carries it to each copy of the store.
absl::StatusOr<bool> HasResyncMarker(io::FileSystem& fs, const std::string& dir);
absl::Status WriteResyncMarker(io::FileSystem& fs, const std::string& dir);

// Tracks whether a data directory is still being copied from a replica. Until it is in sync, reads
// are rejected, because they would silently miss samples. A marker file keeps the state across
// restarts. Thread-safe.
class Resync {
 public:
  // Call this before Db::Open(), after which the data directory no longer counts as new. `fs` must
  // outlive the result.
  static absl::StatusOr<std::unique_ptr<Resync>> Open(io::FileSystem& fs, const std::string& dir,
                                                      ResyncOptions options);

  // Call this after Db::Open(), and before any read: the store may have come from a bucket.
  absl::Status FindInheritedMarker();

  // Unavailable until Finish(), and while there is a gap.
  absl::Status CheckInSync() const;
  bool awaits_operator() const { return is_resyncing_; }
  // Whether the node may lack samples that it is fetching from a peer. A restart forgets it.
  void SetGap(bool has_gap) { has_gap_ = has_gap; }

  // `source`, but each read first needs CheckInSync(). This and `source` must outlive the result.
  std::unique_ptr<storage::Queryable> Guard(const storage::Queryable& source) const;

  // Makes all of `db`'s writes durable, and then marks the data directory as in sync. Blocks.
  absl::Status Finish(Db& db);

  Resync(io::FileSystem& fs, std::string dir, bool is_resyncing,
         MetricRegistry* registry);  // Only for Open().

 private:
  io::FileSystem& fs_;
  const std::string dir_;
  std::function<absl::Status()> check_is_current_;
  Mutex finish_mutex_;  // Guards no member: it lets one Finish() run at a time.
  std::atomic<bool> is_resyncing_;
  std::atomic<bool> has_gap_ = false;
  const SampledMetric metric_;
};

}  // namespace millrace::db
