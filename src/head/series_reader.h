#pragma once

#include <optional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "head/histogram_reader.h"
#include "head/read_caches.h"
#include "head/sample_store.h"
#include "head/token_reader.h"
#include "head/window_reader.h"
#include "storage/plain_floats.h"
#include "storage/read.h"

namespace millrace::head {

// Sorts the timestamps of samples that arrived out of order, and records the permutation.
struct TimeOrder {
  Buffer<Timestamp> times;  // Strictly increasing.
  // The original row of each timestamp. Of equal timestamps, the last row wins. Empty if they were
  // already in order.
  Buffer<uint32_t> rows;

  // Orders `times` and fills `rows`. Costs little where they are a few sorted runs.
  void Sort();
};

// Reads the series of a head, one after another, as sorted batches in which the last write for a
// timestamp wins. A series that arrived in order is decoded a few thousand samples (a piece) at a
// time. Any other is sorted all at once or, if it is very long, by a WindowReader. For one thread
// at a time.
class SeriesReader {
 public:
  struct Caches {
    ReadCaches& shared;
    size_t max_times_bytes;
    size_t max_resume_bytes;  // Zero for a read that should leave no points.
  };

  SeriesReader(const SampleStore& store, TimeRange range, Caches caches, MemoryBudget* memory);

  // Call it for the series that will be read next.
  void Prefetch(std::span<const SeriesState> series) const;

  void Start(SeriesId id, const SeriesState& series);
  // As SeriesIterator::Next().
  absl::StatusOr<storage::SampleBatchView> Next();
  // Whether the series has a sample inside the range. Call it instead of Start() and Next().
  absl::StatusOr<bool> HasSample(SeriesId id, const SeriesState& series);
  // As PlainFloatIterator::ReadPlainFloats(). Call it before Start().
  absl::StatusOr<bool> ReadPlain(SeriesId id, const SeriesState& series, storage::PlainFloats& out);

 private:
  void StartStream(SeriesId id, const SeriesState& series);
  void MoveResumePoint(std::span<const Timestamp> times);
  const Timestamp* SharedTimes(TimelinePart timeline, size_t count);
  absl::StatusOr<const TimeOrder*> Expand();
  absl::Status ReserveForPiece();
  absl::Status ReadPiece();
  const TimeOrder& OrderOfPiece(bool is_whole_series);
  void UnpackHistograms();
  storage::SampleBatchView TakeRun();

  const SampleStore& store_;
  const TimeRange range_;
  const Caches caches_;
  MemoryBudget* const memory_;
  SeriesState series_ = {};
  TokenReader stream_;
  std::unique_ptr<WindowReader> windows_;  // Null unless the series is read in windows.
  bool is_first_piece_ = false;
  bool finished_ = false;

  std::optional<ResumeCache::Slot> slot_;  // Until the first piece has been read.
  std::optional<ResumePoint> resumed_;
  bool are_points_full_ = false;
  StreamPiece skipped_;
  Buffer<Timestamp> skipped_times_;

  StreamPiece piece_;
  TimeOrder own_order_;
  // Keyed by first tick and length, so series that were scraped together decode and sort their
  // timestamps only once.
  absl::flat_hash_map<uint64_t, TimeOrder> shared_orders_;
  size_t shared_times_ = 0;
  bool are_times_full_ = false;

  HistogramReader runs_;
  std::vector<Histogram> histograms_;  // Of the piece, in time order; never shrinks.
  Buffer<uint32_t> histogram_of_row_;  // Empty if the piece has none.
  Buffer<FloatBits> sorted_values_;
  Buffer<Timestamp> sorted_start_times_;

  storage::SampleBatchView sorted_;  // All rows of the piece, as if they were floats.
  size_t next_row_ = 0;
  size_t end_row_ = 0;

  MemoryReservation reservation_;
};

}  // namespace millrace::head
