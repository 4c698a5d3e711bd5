#pragma once

#include <cstdint>
#include <span>

#include "base/buffer.h"
#include "head/sample_stream.h"

namespace millrace::head {

// A decoded part of one series' stream, in arrival order.
struct StreamPiece {
  // From `row` on, timestamps follow the timeline from `tick`, or the private clock if that is
  // kNoTime.
  struct TimeChange {
    uint32_t row;
    TickId tick;
    int64_t interval_change;
  };
  struct HistogramAt {
    uint32_t row;
    SliceId new_run;  // kNoSlice if it continues the run of the histogram before it.
  };

  Buffer<FloatBits> values;       // One for each row; unused in the row of a histogram.
  Buffer<Timestamp> start_times;  // Empty if no row has one.
  Buffer<TimeChange> time_changes;
  Buffer<HistogramAt> histograms;

  size_t size() const { return values.size(); }
  void Clear() {
    values.clear();
    start_times.clear();
    time_changes.clear();
    histograms.clear();
  }
};

// The ticks of one timeline from `first` on, less the `skipped` earliest.
struct TimelinePart {
  TickId first = kNoTime;
  uint32_t skipped = 0;
};

// The state of a TokenReader after some float of a stream.
struct ResumePoint {
  Timestamp time;  // That float's.
  FloatBits value;
  Timestamp start_time;
  int64_t interval;
  TickId tick;
  TimelinePart timeline;
  SliceId slice_end;
  uint16_t repeats;
  uint8_t bytes_left;  // From the next token to `slice_end`.
  uint8_t slices;
  uint8_t scale;
};

// Decodes the stream of a series, as it was when its state was copied. head/sample_stream.h
// describes the tokens.
class TokenReader {
 public:
  TokenReader(const char* arena, const Timelines& timelines)
      : arena_(arena), timelines_(timelines) {}

  void Start(const SeriesState& series);
  // Call it after Start(), with a point of that series. Skips the samples up to the point. Returns
  // false, and skips none, if the series' state is older than the point.
  bool Resume(const ResumePoint& point);
  // Call it after ExpandTimes(), for a piece that ended with a float. The piece may not reach into
  // the samples that are pending, since no token holds those yet.
  ResumePoint Here() const;
  bool done() const { return at_ == end_ && repeats_ == 0 && last_repeats_ == 0; }

  // Replaces `piece` with the next samples, up to either limit, neither of which is zero.
  void Read(size_t max_samples, size_t max_histograms, StreamPiece& piece);
  // Gives the piece's times. Must be called for every piece but the last, in order.
  void ExpandTimes(const StreamPiece& piece, Buffer<Timestamp>& times);
  // Call it before ExpandTimes(). Its `first` is kNoTime unless one timeline has all of the piece.
  TimelinePart TimelineOf(const StreamPiece& piece) const;

  // Fetches the first slices of several streams side by side, so that their cache misses overlap.
  void Prefetch(std::span<const SeriesState> series) const;

 private:
  const char* ApplyRareOp(uint8_t op, const char* operand, uint32_t row, StreamPiece& piece);
  const char* EnterSlice(SliceId slice);
  void FetchSliceAfter(SliceId end);
  void ListHistograms(size_t end_row, StreamPiece& piece);
  void FillTimes(Timestamp* from, const Timestamp* to);

  const char* const arena_;
  const Timelines& timelines_;

  const char* at_ = nullptr;  // The next token.
  const char* end_ = nullptr;
  SliceId slice_end_ = kNoSlice;
  SliceId next_slice_ = kNoSlice;
  SliceId last_slice_end_ = kNoSlice;
  uint32_t slices_ = 0;        // Those entered; saturates.
  uint32_t repeats_ = 0;       // Samples still to emit before that token takes effect.
  bool counted_ = false;       // Whether its count has been taken.
  uint32_t last_repeats_ = 0;  // Samples after the last token.
  TickId first_tick_ = kNoTime;

  FloatBits value_ = 0;
  int64_t scaled_ = 0;
  uint8_t scale_ = 0;
  Timestamp start_time_ = kNoStartTime;

  bool in_run_ = false;
  SliceId new_run_ = kNoSlice;  // Until its first histogram is listed.
  uint32_t run_row_ = 0;        // The first row of the piece that is in the run, and not listed.

  TickId tick_ = kNoTime;  // kNoTime on a private clock.
  TimelinePart timeline_;  // What is left of that of `tick_`.
  Timestamp time_ = 0;
  int64_t interval_ = 0;
};

}  // namespace millrace::head
