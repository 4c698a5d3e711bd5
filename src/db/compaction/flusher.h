#pragma once

#include "base/mutex.h"
#include "db/catalog/catalog.h"
#include "db/compaction/background_work.h"
#include "db/compaction/block_maker.h"
#include "db/write/committer.h"

namespace millrace::db {

// Turns sealed heads into blocks, oldest first, and frees their part of the log. One change of the
// manifest swaps a head for its blocks, so a crash leaves the one or the others. Thread-safe.
class Flusher {
 public:
  // All must outlive it.
  Flusher(const Clock& clock, const DbOptions& options, Catalog& catalog, Committer& committer,
          BlockMaker& maker)
      : clock_(clock), options_(options), catalog_(catalog), committer_(committer), maker_(maker) {}

  absl::Status FlushSealedHeads();
  // The same, unless it failed a short while ago. For one thread at a time.
  absl::Status FlushIfDue();
  // Flushes all that has been written, and leaves no byte of it in the WAL's files.
  absl::Status FlushAndEraseWal();

  struct FlushPlan {
    size_t open_blocks;
    uint64_t bytes;  // About the memory that it takes beside the head.
  };
  FlushPlan PlanFlush(const head::Head& head) const;

 private:
  static constexpr int64_t kRetryMs = 3 * kSecondMs;

  absl::Status FlushHead(const Version& version);

  const Clock& clock_;
  const DbOptions& options_;
  Catalog& catalog_;
  Committer& committer_;
  BlockMaker& maker_;

  Backoff backoff_{clock_, kRetryMs};
  Mutex mutex_;
};

}  // namespace millrace::db
