#pragma once

#include "base/array_image.h"
#include "base/reserved_array.h"
#include "head/sample_stream.h"

namespace millrace::head {

// Appends tokens to the streams of a head, which are chains of growing slices of one arena. Each
// call describes a change that takes effect at the series' next sample. Threads may work on
// different series at once. Bytes before a stream's tail never change, so a reader needs only a
// copy of its SeriesState.
class TokenWriter {
 public:
  TokenWriter() { arena_.Extend(kSliceUnit); }  // So that no slice is kNoSlice.

  // Not for a series in a run.
  void SetValue(SeriesState& series, FloatBits value);
  void Jump(SeriesState& series, TickId tick);
  void ChangeInterval(SeriesState& series, int64_t change);
  void ChangeStartTime(SeriesState& series, int64_t change);
  void StartRun(SeriesState& series, SliceId run, uint32_t slot);
  void EndRun(SeriesState& series);
  void EmptyPendingCount(SeriesState& series);

  // For runs, which share the arena. `bytes` is a multiple of kSliceUnit.
  SliceId NewSlice(size_t bytes) { return arena_.ExtendAtomically(bytes) / kSliceUnit; }
  char* mutable_arena() { return arena_.data(); }

  const char* arena() const { return arena_.data(); }
  size_t bytes() const { return arena_.bytes(); }

  // Takes the arena from an image of another head.
  void Restore(ImageReader& image);

 private:
  char* StartToken(SeriesState& series, uint8_t op, size_t operand_bytes);
  char* TakeBytes(SeriesState& series, size_t bytes);
  void AddSlice(SeriesState& series);
  void Rescale(SeriesState& series, uint8_t scale, int64_t scaled);
  void OpenStream(SeriesState& series);
  void SetUnscaledValue(SeriesState& series, FloatBits value);

  ReservedArray<char> arena_;
};

}  // namespace millrace::head
