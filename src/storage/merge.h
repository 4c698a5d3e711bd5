#pragma once

// Merges the series of several blocks and heads. Queries, flushes and compactions all read through
// it, so they agree on which write wins and on what is deleted.
//
// SeriesJoin first matches up the inputs' series by their labels, without reading samples. For each
// series, a MergeStream per input then yields that input's samples minus the deleted ones, and the
// streams are merged by time. At equal times the newest input wins. With samples as time=value:
//
//   older input   10=a  20=b  30=c      a tombstone deletes 30 from this input
//   newer input         20=x        40=y
//   result        10=a  20=x        40=y
//
// A long run of samples that no other input overlaps is passed on without a copy. Likewise, an
// input's summaries serve only where it alone has samples, and none is deleted (merge_layout.h).

#include <memory>
#include <vector>

#include "storage/read.h"

namespace millrace::storage {

// Removes the samples and exemplars inside `range` from each series that matches one of `any_of`
// and none of `none_of`.
struct DeletePredicate {
  std::vector<Selector> any_of;
  std::vector<Selector> none_of;
  TimeRange range;

  bool AppliesTo(LabelsView labels) const;
};

struct MergeInput {
  std::unique_ptr<SeriesSet> series;
  // Covers every sample of the input. Its samples are not read until the merge reaches this range.
  TimeRange range;
  std::vector<std::shared_ptr<const DeletePredicate>> deletions;
};

enum class ResetHints {
  kAsStored,
  // Gauge stays gauge; "no reset" where a sample continues the one before it; otherwise unknown.
  kDerived,
};

// Joins series with equal labels. `inputs` are ordered from the oldest write to the newest, and of
// samples at one time the newest that is not deleted wins.
absl::StatusOr<std::unique_ptr<SeriesSet>> Merge(std::vector<MergeInput> inputs, ResetHints hints,
                                                 const ReadContext& context);

}  // namespace millrace::storage
