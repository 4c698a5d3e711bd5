#pragma once

#include <vector>

#include <absl/container/flat_hash_map.h>

#include "head/histogram_reader.h"
#include "head/sample_store.h"
#include "head/times_cache.h"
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
  SeriesReader(const SampleStore& store, TimeRange range, MemoryBudget* memory);

  void Start(const SeriesState& series);
  // As SeriesIterator::Next().
  absl::StatusOr<storage::SampleBatchView> Next();
  // Whether the series has a sample inside the range. Call it instead of Start() and Next().
  absl::StatusOr<bool> HasSample(const SeriesState& series);
  // As PlainFloatIterator::ReadPlainFloats(). Call it before Start().
  absl::StatusOr<bool> ReadPlain(const SeriesState& series, TimesCache& cache,
                                 size_t max_cached_bytes, storage::PlainFloats& out);

 private:
  absl::StatusOr<const TimeOrder*> Expand();
  absl::Status ReserveForPiece();
  absl::Status ReadPiece();
  const TimeOrder& OrderOfPiece(bool is_whole_series);
  void UnpackHistograms();
  storage::SampleBatchView TakeRun();

  const TimeRange range_;
  MemoryBudget* const memory_;
  SeriesState series_ = {};
  TokenReader stream_;
  std::unique_ptr<WindowReader> windows_;  // Null unless the series is read in windows.
  bool is_first_piece_ = false;
  bool finished_ = false;

  StreamPiece piece_;
  TimeOrder own_order_;
  // Keyed by first tick and length, so series that were scraped together decode and sort their
  // timestamps only once.
  absl::flat_hash_map<uint64_t, TimeOrder> shared_orders_;
  size_t shared_times_ = 0;
  bool is_cache_full_ = false;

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
