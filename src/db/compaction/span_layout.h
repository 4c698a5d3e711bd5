#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "db/catalog/manifest.h"

namespace millrace::db {

struct SpanRules {
  int64_t partition_ms = 0;
  // Time before this is cold. By default none is, so each span is one partition.
  Timestamp cold_before = kMinTime;
  // How long the retention keeps series, and the time from which it counts.
  std::vector<int64_t> ages_ms;
  Timestamp reference = 0;
  // What one span may hold. Series are counted once for each block.
  uint64_t max_bytes = UINT64_MAX;
  uint64_t max_series = UINT64_MAX;
};

// Cuts time into spans, which are what a block may cover. For one thread.
//
// A long query pays for each series in each block, so cold partitions join into spans. A span is 2,
// 4, ... or 64 partitions, and starts at a multiple of its width. It is the widest of which all
// this holds:
//
//   - Its whole tier is cold: the 8 partitions around it or, if it is wider, the 64. So a sample is
//     rewritten at most twice as it ages, and not at each doubling.
//   - It is small enough to rewrite for a delete: 8 GiB in the first tier, 256 MiB in the second.
//   - It is at most a tenth of each age of the retention that has yet to pass it. Space then comes
//     back on time.
class SpanLayout {
 public:
  // `stored` is what the store holds, and is about to.
  explicit SpanLayout(SpanRules rules, std::vector<block::BlockStats> stored = {})
      : rules_(std::move(rules)), stored_(std::move(stored)) {}

  TimeRange SpanOf(Timestamp time) const;
  bool IsPartition(TimeRange span) const {
    return span == PartitionOf(span.min, rules_.partition_ms);
  }
  // How many spans `range` touches, or `limit` if that is less.
  size_t CountSpans(TimeRange range, size_t limit) const;
  // Whether the cutoff of one of the retention's ages has passed a part of `range`, but not all.
  bool IsPartlyExpired(TimeRange range) const;

 private:
  TimeRange ChooseSpan(Timestamp time) const;
  bool SuitsRetention(TimeRange span) const;
  bool Fits(TimeRange span, uint64_t max_bytes) const;

  SpanRules rules_;
  std::vector<block::BlockStats> stored_;
  mutable std::map<Timestamp, TimeRange> chosen_;  // By their ends.
};

// The layout for the blocks of `manifest`, and for `more` that is not in blocks yet.
SpanLayout LayOutSpans(const DbOptions& options, const Manifest& manifest, int64_t now_ms,
                       const block::BlockStats& more = {});

// The widest span that the longest age of the retention allows.
int64_t WidestSpanMs(const DbOptions& options, const RetentionState& retention);

// Size-based retention drops whole blocks, so a merge may produce only a part of its limit.
uint64_t MaxBlockBytes(const RetentionPolicy& policy);

}  // namespace millrace::db
