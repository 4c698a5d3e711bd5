#pragma once

#include <string_view>

#include "base/reserved_array.h"
#include "head/sample_stream.h"

namespace millrace::head {

// Appends tokens to the streams of a head, which are chains of growing slices of one arena. Each
// call describes a change that takes effect at the series' next sample. For one thread at a time.
// Bytes before a stream's tail never change, so a reader needs only a copy of its SeriesState.
class TokenWriter {
 public:
  TokenWriter() { arena_.Extend(); }  // So that no tail is zero.

  void SetValue(SeriesState& series, FloatBits value);
  void Jump(SeriesState& series, TickId tick);
  void ChangeInterval(SeriesState& series, int64_t change);
  void ChangeStartTime(SeriesState& series, int64_t change);
  void AddHistogram(SeriesState& series, std::string_view packed);
  void EmptyPendingCount(SeriesState& series);

  const char* arena() const { return arena_.data(); }
  size_t bytes() const { return arena_.bytes(); }

 private:
  char* StartToken(SeriesState& series, uint8_t op, size_t operand_bytes);
  void AddSlice(SeriesState& series, size_t min_bytes);
  void OpenStream(SeriesState& series);
  void SetUnscaledValue(SeriesState& series, FloatBits value);

  ReservedArray<char> arena_;
};

}  // namespace millrace::head
