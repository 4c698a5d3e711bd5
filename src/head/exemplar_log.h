#pragma once

#include <atomic>
#include <string_view>
#include <vector>

#include "base/array_image.h"
#include "base/memory_budget.h"
#include "base/reserved_array.h"
#include "model/exemplar.h"
#include "model/series_id.h"

namespace millrace::head {

// The exemplars of a head, in the order of arrival. Each record links to the one before it of its
// series, and never changes. One thread at a time adds; Read() and bytes() may run beside that.
class ExemplarLog {
 public:
  // The offset of a record, plus one.
  using Position = uint64_t;
  static constexpr Position kNone = 0;

  // `packed_labels` are from PackLabels().
  void Add(SeriesId series, Timestamp time, FloatBits value, std::string_view packed_labels);

  // Later records have a higher position than this.
  Position end() const { return records_.size(); }
  Position newest(SeriesId series) const {
    return series < newest_.size() ? newest_[series] : kNone;
  }
  // Fills `out`, which is empty, with the exemplars inside `range` of the series whose newest is at
  // `newest`, sorted and distinct. Leaves out those that came after end() was `end`.
  absl::Status Read(Position newest, Position end, TimeRange range, MemoryReservation& reservation,
                    std::vector<Exemplar>& out) const;

  // Includes the memory to unpack those of the largest series, as a flush will.
  size_t bytes() const;

  // As in Head.
  void Capture(ImageCapture& image) const;
  void Restore(ImageReader& image);

 private:
  ReservedArray<char> records_;
  ReservedArray<Position> newest_;  // By series; may be shorter.
  std::atomic<size_t> largest_series_bytes_ = 0;
};

}  // namespace millrace::head
