#pragma once

#include <memory>
#include <vector>

#include "base/memory_budget.h"
#include "head/histogram_reader.h"
#include "head/token_reader.h"
#include "model/histogram.h"

namespace millrace::head {

// Reads an out-of-order series that is too long to sort at once, in consecutive time windows. A
// first pass makes a Mark for each piece of the stream, with its position and time range. Each
// window then decodes only the pieces that overlap it.
//
// For example, with pieces that cover 0-40, 30-90 and 10-20, the window 0-25 decodes the first and
// the third. For one thread at a time.
class WindowReader {
 public:
  WindowReader(HistogramReader runs, TimeRange range, MemoryBudget* memory)
      : rest_(range), runs_(std::move(runs)), reservation_(memory) {}

  // The first pass. Call it once, before Read(), with `stream` at the start of the series.
  absl::Status MarkPieces(TokenReader stream);

  bool done() const { return rest_.empty(); }
  // Replaces both arguments with the rows of the next window. Rows with equal timestamps are in
  // write order.
  void Read(StreamPiece& piece, Buffer<Timestamp>& times);
  // For a row of that window which has a histogram.
  void ReadHistogram(size_t row, Histogram& out) const;

 private:
  struct Mark {
    TokenReader stream;
    std::unique_ptr<const HistogramReader> runs;  // Null before the first histogram.
    TimeRange range;
  };
  struct Row {
    Timestamp time;
    FloatBits value;
    Timestamp start_time;
    uint32_t histogram_offset;
    uint32_t histogram_size;  // 0 for a float.
  };

  void ReadPiece(TokenReader& stream);
  void Gather(const Mark& mark, TimeRange window);
  void Thin(TimeRange& window);

  TimeRange rest_;
  std::vector<Mark> marks_;
  Buffer<Timestamp> piece_ends_;  // Sorted.
  size_t pieces_per_window_ = 0;

  StreamPiece piece_;
  Buffer<Timestamp> times_;
  HistogramReader runs_;

  Buffer<Row> rows_;
  ByteBuffer packed_;
  size_t weight_ = 0;  // The size of `rows_`, where a histogram counts as several floats.

  MemoryReservation reservation_;
};

}  // namespace millrace::head
