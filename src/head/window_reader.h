#pragma once

#include <memory>
#include <vector>

#include "base/memory_budget.h"
#include "head/token_reader.h"
#include "model/histogram.h"

namespace millrace::head {

// Cuts a series that is too long to be sorted whole into windows of rising time. A first pass notes
// where each piece of the stream starts and which times it has, so that a window decodes only the
// pieces that it overlaps. For one thread at a time.
class WindowReader {
 public:
  WindowReader(TimeRange range, MemoryBudget* memory) : rest_(range), reservation_(memory) {}

  // The first pass. Call it once, before Read(), with `stream` at the start of the series.
  absl::Status MarkPieces(TokenReader stream);

  bool done() const { return rest_.empty(); }
  // Replaces both with the rows of the next window. Of two with one time, the later write comes
  // later. The histograms are packed each by itself, and valid until the next call.
  void Read(StreamPiece& piece, Buffer<Timestamp>& times);

 private:
  struct Mark {
    TokenReader stream;
    std::unique_ptr<const Histogram> previous;  // What its first histogram is packed against.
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
  Histogram histogram_;

  Buffer<Row> rows_;
  ByteBuffer packed_;
  size_t weight_ = 0;  // Of the rows, in floats.

  MemoryReservation reservation_;
};

}  // namespace millrace::head
