#pragma once

#include <span>

#include "base/buffer.h"
#include "block/summary/summary_rows.h"
#include "storage/read.h"

namespace millrace::block {

// Makes the summaries of one series after another. A level is left out where it would save little
// work: for a series that is short, sparse, or interrupted all the time.
class Summarizer {
 public:
  // The samples must be later than the series' earlier ones.
  void Add(const storage::SampleBatchView& samples);
  void EndSeries();
  // Of the series that has just ended. They may be none.
  const SummaryRecords& records(SummaryLevel level) const { return levels_[level].records(); }

  size_t memory_bytes() const;

 private:
  // Samples of one hour that nothing but a gap or a reset of a float may divide.
  struct Piece {
    std::span<const Timestamp> times;
    std::span<const FloatBits> values;
  };

  void StartSeries();
  bool IsLong() const;
  void AddFloats(const storage::SampleBatchView& samples);
  // Summarizes the held floats: all, or only whole hours.
  void TakeHeldFloats(bool all);
  void TakeHour(const storage::SampleBatchView& hour);
  void TakePiece(Piece piece, Timestamp start_time);
  void AddFloatSummary(Piece piece, Timestamp start_time, int64_t interval_ms);
  void AddHistogram(Timestamp time, const Histogram& histogram, Timestamp start_time);
  void AppendHour(const Summary& summary, const Histogram* sample = nullptr);
  // Takes the held hours, which are complete.
  void AddToDays();

  SummaryRows& hours() { return levels_[kHours]; }
  SummaryRows& days() { return levels_[kDays]; }

  std::array<SummaryRows, kSummaryLevels.size()> levels_;
  TimeRange times_seen_;
  bool is_finished_ = true;
  bool has_given_up_ = false;
  uint64_t samples_ = 0;
  uint64_t splits_ = 0;      // Summaries that are not the first of their hour.
  int64_t interval_ms_ = 0;  // The last that fitted.
  // Floats that are not summarized yet.
  Buffer<Timestamp> times_;
  Buffer<FloatBits> values_;
  Buffer<Timestamp> start_times_;  // Empty if none has one.
};

}  // namespace millrace::block
