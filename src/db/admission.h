#pragma once

#include <string>
#include <vector>

#include "db/options.h"
#include "db/retention.h"
#include "db/series_gate.h"
#include "head/head.h"
#include "storage/write.h"

namespace millrace {

// The write rules about time, at one moment.
class TimeRules {
 public:
  // `options` and `policy` must outlive this.
  TimeRules(const DbOptions& options, const RetentionPolicy& policy, const Version& version,
            int64_t now_ms);

  // Takes the samples and exemplars that are too old or too new out of the batch, as refusals.
  // Those that `check` will drop are left to it. It may be null.
  void Apply(WriteBatch& batch, const SeriesCheck* check) const;

 private:
  std::string Explain(RefusalCause cause, Timestamp time) const;

  const DbOptions& options_;
  const AgeLimits ages_;
  Timestamp oldest_in_window_ = kMinTime;
  Timestamp size_floor_ = kMinTime;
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
absl::StatusOr<bool> ResolveSeries(WriteBatch& batch, Head& head, const LabelLimits& limits,
                                   const SeriesCheck* check, Buffer<SeriesId>& ids,
                                   DroppedRows& dropped);

}  // namespace millrace
