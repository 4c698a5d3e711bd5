#pragma once

#include <atomic>
#include <span>

#include "base/reserved_array.h"
#include "head/histogram_writer.h"
#include "head/sample_stream.h"
#include "head/timelines.h"
#include "head/token_writer.h"
#include "model/series_id.h"
#include "storage/change_log.h"
#include "storage/write.h"

namespace millrace::head {

// The samples of a head.
struct SampleArrays {
  // Grows the arrays by series, as far as these rows need.
  void MakeRoom(const storage::SampleRows& rows, SeriesId series_count);

  ReservedArray<SeriesState> states;
  Timelines timelines;
  TokenWriter streams;
  HistogramWriter::Slots histogram_slots;
  // A bit for each series: it has had a histogram or a start time. May be shorter.
  ReservedArray<uint8_t> not_plain;
  std::atomic<bool> all_plain = true;
  // The previous start time of each series. The next one is stored as a difference.
  ReservedArray<Timestamp> start_times;
};

// Appends samples to the arrays. Several may work at once, each on its own lanes.
class SampleAppender {
 public:
  // Any sample before `late_before` counts as late.
  SampleAppender(SampleArrays& arrays, Timestamp late_before)
      : arrays_(arrays),
        histograms_(arrays.histogram_slots),
        late_before_(CoarseTime(late_before)) {}

  // Appends the rows from `from` up to `to`, for which the arrays have room. Returns how many
  // arrived late, or out of order by more than about a second.
  uint64_t Append(const storage::SampleRows& rows, size_t from, size_t to);

  // Of all that it has appended.
  std::span<const TimeRange> written() const { return written_.ranges(); }

 private:
  template <bool kAllPlain>
  void AppendRows(const storage::SampleRows& rows, size_t from, size_t to);
  size_t AppendAlongTimeline(SeriesState& series, std::span<const Timestamp> times,
                             const FloatBits* values);
  Timelines::Step Advance(SeriesState& series, const storage::SampleRows& rows, size_t row);
  void SetStartTime(SeriesId series, Timestamp start);
  void MarkNotPlain(SeriesId series);
  void CountSample(SeriesState& series);

  SampleArrays& arrays_;
  HistogramWriter histograms_;
  const uint32_t late_before_;
  uint64_t late_ = 0;
  storage::WrittenTimes written_;
  // The last tick at which a new series has started. Its neighbours mostly start there too.
  TickId first_tick_ = kNoTime;
};

}  // namespace millrace::head
