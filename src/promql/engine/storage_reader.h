#pragma once

#include <memory>
#include <optional>

#include "promql/engine/range_input.h"
#include "promql/engine/reset_revealer.h"
#include "storage/plain_floats.h"
#include "storage/sample_cursor.h"

namespace millrace::promql {

// Reads the samples that a selector's windows need. Where the windows are wide or far apart, it
// takes what the storage can fold from summaries, and decodes only the ranges that are left.
class StorageReader final : public RangeInputReader, private SampleFeed {
 public:
  StorageReader(const storage::SeriesSet& series, WindowGrid windows, SelectOptions options,
                WorkerContext& worker);
  ~StorageReader() override { ReportRead(); }

  absl::Status Read(size_t index, SeriesSamples& out) override;

 private:
  absl::Status ReadMore(Timestamp used_until, SeriesSamples& out) override;
  absl::Status TakePlain(storage::PlainFloats floats, SeriesSamples& out);
  absl::Status ReadPart(SeriesSamples& out);
  // Folds what it can after the last range, and moves the cursor to the next. False at the end.
  absl::StatusOr<bool> FoldToNextRange(SeriesSamples& out);
  absl::Status AppendFolded(const storage::SampleBatchView& shown, std::span<const uint64_t> hidden,
                            SeriesSamples& out);
  void AppendInWindows(const storage::SampleBatchView& batch, SeriesSamples& out);
  // Returns false, and appends nothing, if there are stale markers to leave out.
  bool AppendValues(const storage::SampleBatchView& floats, SeriesSamples& out) const;
  void Append(const storage::SampleBatchView& batch, SeriesSamples& out);
  FloatHistogram Convert(Timestamp time, const Histogram& stored);
  absl::Status Account(const storage::SampleBatchView& batch, const SeriesSamples& out);
  void ReportRead();

  const std::unique_ptr<storage::SeriesIterator> iter_;
  const WindowGrid windows_;
  const SelectOptions options_;
  const std::optional<storage::Folding> folding_;  // Absent if it would not help.
  storage::PlainFloatIterator* plain_ = nullptr;   // `iter_`, if it is one and that can serve.
  WorkerContext& worker_;
  MemoryReservation memory_;

  storage::SampleCursor cursor_;
  bool is_in_range_ = false;  // Whether the cursor may have more.
  Timestamp range_end_ = 0;
  uint64_t hidden_ = 0;
  size_t histogram_bytes_ = 0;
  std::optional<FloatHistogram> previous_;
  Timestamp previous_time_ = 0;
  ResetRevealer resets_;
  // All workers share the query's counters, so each adds to them in batches.
  uint64_t unreported_samples_ = 0;
  uint64_t unreported_summarized_ = 0;
};

}  // namespace millrace::promql
