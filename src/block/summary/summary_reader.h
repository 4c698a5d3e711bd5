#pragma once

// Folds a series from its summaries. It takes days where no window's edge lies inside them, hours
// where one does, and samples in an hour that an edge divides. It reads those itself if a few will
// do (edge_reader.h), and otherwise leaves the hour to the caller:
//
//   window                (--------------------------------------]
//   days       [          ][          ][          ][          ][          ]
//   read                  ..hhh[ day  ][   day    ][   day    ]hh..            . is samples

#include <array>
#include <vector>

#include "block/summary/edge_reader.h"
#include "block/summary/summary_cursor.h"
#include "storage/read.h"

namespace millrace::block {

class SummaryReader {
 public:
  // The arguments must outlive the reader.
  SummaryReader(const BlockReader& block, KnownCuts& known) : block_(block), edges_(block, known) {}

  // `page` must outlive the reader's use. The series has summaries.
  void Start(const SeriesPage& page, size_t series, CacheAs cache_samples_as);

  // As SeriesIterator::Fold().
  absl::StatusOr<TimeRange> Fold(const storage::Folding& folding, TimeRange range,
                                 storage::FoldSink sink);
  // Appends the runs that overlap `range`. Call Start() again afterwards.
  absl::Status ReadRuns(TimeRange range, std::vector<storage::SampleRun>& out);

  size_t memory_bytes() const;

  // The folded samples that wait to be given to a sink. They are of one group.
  struct Folded {
    Buffer<Timestamp> times;
    Buffer<FloatBits> values;
    Buffer<Timestamp> start_times;
    Buffer<uint64_t> hidden;
    std::vector<Histogram> histograms;  // As many as `times` are in use; the rest await reuse.
  };

 private:
  // Returns the range that this level cannot fold, or an empty one if `range` is done.
  absl::StatusOr<TimeRange> FoldLevel(SummaryCursor& cursor, const storage::Folding& folding,
                                      TimeRange range, storage::FoldSink sink);

  const BlockReader& block_;
  EdgeReader edges_;
  std::array<SummaryCursor, kSummaryLevels.size()> cursors_;
  Folded folded_;
};

}  // namespace millrace::block
