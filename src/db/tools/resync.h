#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

#include "base/metrics.h"
#include "db/db.h"

namespace millrace {

struct RefillOptions {
  bool start = false;         // --refilling
  bool start_if_new = false;  // --refilling-if-new
};

// Whether a data folder is still being copied from a replica, so that a read would miss samples
// without a sign. A file in the folder says so, and outlasts restarts. Thread-safe.
class Refill {
 public:
  // Call before Db::Open(), which makes a folder no longer new. `fs` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Refill>> Open(FileSystem& fs, const std::string& dir,
                                                      RefillOptions options);

  // Unavailable until Finish().
  absl::Status CheckWhole() const;

  // `source`, but each read first needs CheckWhole(). This and `source` must outlive the result.
  std::unique_ptr<Source> Guard(const Source& source) const;

  // Makes all that `db` has taken durable, and then calls the folder whole. Blocks.
  absl::Status Finish(Db& db);

  Refill(FileSystem& fs, std::string dir, bool is_refilling);  // Only for Open().

 private:
  FileSystem& fs_;
  const std::string dir_;
  std::mutex finish_mutex_;
  std::atomic<bool> is_refilling_;
  const SampledMetric metric_;
};

}  // namespace millrace
