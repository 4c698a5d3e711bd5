#pragma once

#include <string>
#include <vector>

#include "db/limits/series_limiter.h"
#include "db/options.h"
#include "db/retention/retention.h"
#include "head/head.h"
#include "storage/write.h"

namespace millrace::db {

// Checks the timestamps of a write against the clock, the out-of-order window and the retention.
class TimeRules {
 public:
  // `options` and `version` must outlive this. The real time is known to be `time_reached` or
  // later.
  TimeRules(const DbOptions& options, const Version& version, Timestamp newest_sample,
            int64_t now_ms, Timestamp time_reached);

  // Whether no series could have one of the batch's times rejected.
  bool AllowsAll(const storage::WriteBatch& batch) const;

  // Removes the samples and exemplars that are too old or too new from the batch, and counts them
  // as rejections. Rows that `check` will drop are left for it; `check` may be null. Returns
  // Unavailable if a sample is too new only because this server's clock is behind, so that the
  // client retries.
  absl::Status Apply(storage::WriteBatch& batch, const SeriesCheck* check) const;

 private:
  std::string Explain(storage::RejectionCause cause, Timestamp time) const;

  const DbOptions& options_;
  const int64_t now_ms_;
  const Timestamp time_reached_;
  const RetentionCutoffs cutoffs_;
  Timestamp oldest_in_window_ = kMinTime;
  const Timestamp size_cutoff_;
  const Timestamp longest_cutoff_;   // No series keeps an older sample.
  const Timestamp shortest_cutoff_;  // Every series keeps this one.
  Timestamp newest_allowed_;
};

// The error for a write that cannot be judged, or has no room, until the WAL is replayed.
inline absl::Status MustWaitForReplay() {
  return absl::UnavailableError("this write must wait until the WAL is replayed");
}

// Whether the batch is imported history, or most of it is over an hour old. Its newest sample says
// nothing, since a series' whole history may end now. Nor does its oldest, since one target of a
// live client may have a wrong clock. Looks at a few dozen rows.
bool IsBackfill(const storage::WriteBatch& batch, int64_t now_ms);

// What drop rules took out of a batch.
struct DroppedRows {
  size_t floats = 0;
  size_t histograms = 0;
  size_t exemplars = 0;

  size_t samples() const { return floats + histograms; }
};

// Fills `ids` with the id in `head` of each series number that has rows. Labels are parsed only for
// a series that is new to the head, or has not yet passed `check`, which may be null. The rows of a
// rejected or dropped series are removed, and dropped ones are counted in `dropped`. Returns false
// if the head was sealed meanwhile, and InvalidArgument for a malformed request.
absl::StatusOr<bool> ResolveSeries(storage::WriteBatch& batch, head::Head& head,
                                   const LabelLimits& limits, const SeriesCheck* check,
                                   Buffer<SeriesId>& ids, DroppedRows& dropped);

}  // namespace millrace::db
