#pragma once

#include <string>
#include <vector>

#include "db/limits/series_limiter.h"
#include "db/options.h"
#include "db/retention/retention.h"
#include "head/head.h"
#include "storage/write.h"

namespace millrace::db {

// The write rules about time, at one moment.
class TimeRules {
 public:
  // `options` and `version` must outlive this. The real time is known to be `time_reached` or
  // later.
  TimeRules(const DbOptions& options, const Version& version, int64_t now_ms,
            Timestamp time_reached);

  // Takes the samples and exemplars that are too old or too new out of the batch, as refusals.
  // Those that `check` will drop are left to it. It may be null. Returns Unavailable if a
  // sample is too new for a clock that is evidently behind: the client must keep that batch.
  absl::Status Apply(storage::WriteBatch& batch, const SeriesCheck* check) const;

 private:
  std::string Explain(storage::RejectionCause cause, Timestamp time) const;

  const DbOptions& options_;
  const int64_t now_ms_;
  const Timestamp time_reached_;
  const RetentionCutoffs cutoffs_;
  Timestamp oldest_in_window_ = kMinTime;
  const Timestamp size_cutoff_;
  Timestamp newest_allowed_;
};

// What drop rules took out of a batch.
struct DroppedRows {
  size_t floats = 0;
  size_t histograms = 0;
  size_t exemplars = 0;

  size_t samples() const { return floats + histograms; }
};

// Fills `ids` with the id in `head` of each series number that has rows. Only a series that the
// head does not know, or that has yet to pass `check`, has its labels read. It loses its rows if it
// is dropped, which adds to `dropped`, or refused. `check` may be null.
// Returns false if the head was sealed meanwhile, and InvalidArgument for a broken request.
absl::StatusOr<bool> ResolveSeries(storage::WriteBatch& batch, head::Head& head,
                                   const LabelLimits& limits, const SeriesCheck* check,
                                   Buffer<SeriesId>& ids, DroppedRows& dropped);

}  // namespace millrace::db
