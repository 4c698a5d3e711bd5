#pragma once

#include <atomic>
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
};

// Whether a data folder is still being copied from a replica, so that a read would miss samples
// without a sign. A file in the folder says so, and outlasts restarts. Thread-safe.
class Resync {
 public:
  // Call before Db::Open(), which makes a folder no longer new. `fs` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Resync>> Open(io::FileSystem& fs, const std::string& dir,
                                                      ResyncOptions options);

  // Unavailable until Finish().
  absl::Status CheckInSync() const;

  // `source`, but each read first needs CheckInSync(). This and `source` must outlive the result.
  std::unique_ptr<storage::Queryable> Guard(const storage::Queryable& source) const;

  // Makes all that `db` has taken durable, and then calls the folder whole. Blocks.
  absl::Status Finish(Db& db);

  Resync(io::FileSystem& fs, std::string dir, bool is_resyncing,
         MetricRegistry* registry);  // Only for Open().

 private:
  io::FileSystem& fs_;
  const std::string dir_;
  Mutex finish_mutex_;  // Guards no member: it lets one Finish() run at a time.
  std::atomic<bool> is_resyncing_;
  const SampledMetric metric_;
};

}  // namespace millrace::db
