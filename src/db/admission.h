#pragma once

#include <string>
#include <vector>

#include "db/options.h"
#include "db/retention.h"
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
  void Apply(WriteBatch& batch) const;

 private:
  std::string WhyTooOld(Timestamp time) const;

  const DbOptions& options_;
  const AgeLimits ages_;
  Timestamp oldest_in_window_ = kMinTime;
  Timestamp size_floor_ = kMinTime;
  Timestamp newest_allowed_;
};

// Fills `ids` with the id in `head` of each series number that has rows. Only a series that the
// head does not know has its labels read; if they are bad it becomes a refusal, and loses its rows.
// Returns false if the head was sealed meanwhile, and InvalidArgument for a broken request.
absl::StatusOr<bool> ResolveSeries(WriteBatch& batch, Head& head, const LabelLimits& limits,
                                   Buffer<SeriesId>& ids);

}  // namespace millrace
