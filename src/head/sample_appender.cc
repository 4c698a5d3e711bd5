#include "head/sample_appender.h"

#include <algorithm>

namespace millrace::head {
namespace {

// Returns kBySeries if the row is in a run of some dozens of rows of the same series.
Timelines::Order OrderAround(const storage::SampleRows& rows, size_t row) {
  constexpr size_t kReach = 32;
  const auto is_same = [&](size_t other) {
    return other < rows.size() && rows.series[other] == rows.series[row];
  };
  const bool by_series =
      (is_same(row + 1) && is_same(row + kReach)) || (is_same(row - 1) && is_same(row - kReach));
  return by_series ? Timelines::Order::kBySeries : Timelines::Order::kByScrape;
}

}  // namespace

void SampleArrays::MakeRoom(const storage::SampleRows& rows, SeriesId series_count) {
  states.GrowTo(series_count);
  if (!rows.start_times.empty() || start_times.size() > 0) start_times.GrowTo(series_count);
  if (!rows.histograms.empty() || start_times.size() > 0) not_plain.GrowTo(series_count / 8 + 1);
}

inline void SampleAppender::CountSample(SeriesState& series) {
  if (++series.pending == UINT16_MAX) [[unlikely]]
    arrays_.streams.EmptyPendingCount(series);
}

[[gnu::noinline]] Timelines::Step SampleAppender::Advance(SeriesState& series,
                                                          const storage::SampleRows& rows,
                                                          size_t row) {
  const Timestamp time = rows.times[row];
  const bool is_first = series.cursor == kNoTime;
  const Timelines::Step step =
      is_first && first_tick_ != kNoTime && arrays_.timelines.time(first_tick_) == time
          ? arrays_.timelines.Join(first_tick_)
          : arrays_.timelines.Advance(series.cursor, time, OrderAround(rows, row));
  if (step.move == Timelines::Move::kJump) {
    arrays_.streams.Jump(series, step.to);
    if (is_first) first_tick_ = step.to;
  } else if (step.move == Timelines::Move::kPrivate &&
             (step.leaves_timeline || step.interval_change != 0)) {
    arrays_.streams.ChangeInterval(series, step.interval_change);
  }
  series.cursor = step.to;
  if (!step.rises) series.unordered = 1;
  written_.Add(time);
  return step;
}

void SampleAppender::MarkNotPlain(SeriesId series) {
  if (arrays_.all_plain) arrays_.all_plain = false;
  arrays_.not_plain[series / 8] |= 1 << series % 8;
}

void SampleAppender::SetStartTime(SeriesId series, Timestamp start) {
  const Timestamp before = std::exchange(arrays_.start_times[series], start);
  if (before == start) return;
  arrays_.streams.ChangeStartTime(arrays_.states[series], WrappingSub(start, before));
  MarkNotPlain(series);
}

// In a backfill, a series comes with many samples, at the times of the series before it. Appends as
// many as follow the series' timeline, and returns their number.
[[gnu::noinline]] size_t SampleAppender::AppendAlongTimeline(SeriesState& series,
                                                             std::span<const Timestamp> times,
                                                             const FloatBits* values) {
  const size_t count = arrays_.timelines.Follow(series.cursor, times);
  if (count == 0) return 0;
  times = times.first(count);
  const uint32_t on_time = std::max(series.max_time, late_before_);
  late_ += std::ranges::lower_bound(times, on_time, {}, CoarseTime) - times.begin();
  series.Cover(CoarseTime(times.front()));
  series.Cover(CoarseTime(times.back()));
  for (const Timestamp time : times) written_.Add(time);
  for (const FloatBits value : std::span(values, count)) {
    if (series.value != value) arrays_.streams.SetValue(series, value);
    CountSample(series);
  }
  return count;
}

// Neighbouring rows come from one scrape, so nearly all move from the same tick to the same tick as
// the previous row. The loop remembers that step, and skips Advance() for them.
// With kAllPlain, neither the head nor the rows have histograms or start times.
template <bool kAllPlain>
void SampleAppender::AppendRows(const storage::SampleRows& rows, size_t from, size_t to) {
  using HistogramRow = storage::SampleRows::HistogramRow;
  constexpr size_t kPrefetchAhead = 16;
  constexpr uint64_t kNoStep = UINT64_MAX;
  const SeriesId* const ids = rows.series.data();
  const Timestamp* const times = rows.times.data();
  const FloatBits* const values = rows.values.data();
  SeriesState* const states = arrays_.states.data();
  const char* const arena = arrays_.streams.arena();
  const bool has_start_times = !kAllPlain && arrays_.start_times.size() > 0;
  const HistogramRow* histogram =
      std::ranges::lower_bound(rows.histograms, from, {}, &HistogramRow::row);
  const auto histogram_row = [&] {
    return kAllPlain || histogram == rows.histograms.end() ? SIZE_MAX : histogram->row;
  };
  const uint32_t late_before = late_before_;

  uint64_t step_from = kNoStep;
  TickId step_to = kNoTime;
  bool step_rises = true;
  Timestamp step_time = 0;
  uint32_t coarse_time = 0;
  uint32_t followers = 0;
  uint32_t late = 0;
  size_t series_end = from;  // Of the rows of one series, once they have been counted.
  for (size_t row = from; row < to; ++row) {
    if (row + 2 * kPrefetchAhead < to) {
      __builtin_prefetch(&states[ids[row + 2 * kPrefetchAhead]], 1);
      const SeriesState& soon = states[ids[row + kPrefetchAhead]];
      __builtin_prefetch(arena + soon.tail_offset(), 1);
      if constexpr (!kAllPlain) {
        if (soon.has_run()) histograms_.PrefetchSlot(soon);
        if (const SeriesState& sooner = states[ids[row + kPrefetchAhead / 2]]; sooner.has_run())
          histograms_.PrefetchTail(sooner, arena);
      }
    }
    SeriesState& series = states[ids[row]];
    if (series.cursor == step_from && times[row] == step_time) [[likely]] {
      series.cursor = step_to;
      if (!step_rises) [[unlikely]]
        series.unordered = 1;
      ++followers;
    } else {
      if (followers > 0) arrays_.timelines.AddUses(step_to, std::exchange(followers, 0));
      if (row > from && ids[row] == ids[row - 1] && !has_start_times && !series.has_run() &&
          row != histogram_row()) {
        if (series_end <= row) {
          const size_t end = std::min(to, histogram_row());
          for (series_end = row + 1; series_end < end && ids[series_end] == ids[row];) ++series_end;
        }
        const size_t count =
            AppendAlongTimeline(series, {times + row, times + series_end}, values + row);
        if (count > 0) {
          row += count - 1;
          continue;
        }
      }
      const TimeCursor before = series.cursor;
      const Timelines::Step step = Advance(series, rows, row);
      step_from = step.move == Timelines::Move::kFollow ? before : kNoStep;
      step_to = step.to;
      step_rises = step.rises;
      step_time = times[row];
      coarse_time = CoarseTime(step_time);
    }
    late += coarse_time < std::max(series.max_time, late_before);
    series.Cover(coarse_time);
    if (has_start_times) SetStartTime(ids[row], rows.start_time(row));
    if (row == histogram_row()) {
      if (!series.has_run()) MarkNotPlain(ids[row]);
      histograms_.Add(series, rows.at(histogram++->packed), rows.bytes.end(), arrays_.streams);
    } else {
      if (!kAllPlain && series.has_run()) arrays_.streams.EndRun(series);
      if (series.value != values[row]) arrays_.streams.SetValue(series, values[row]);
    }
    CountSample(series);
  }
  if (followers > 0) arrays_.timelines.AddUses(step_to, followers);
  late_ += late;
}

uint64_t SampleAppender::Append(const storage::SampleRows& rows, size_t from, size_t to) {
  if (arrays_.all_plain && arrays_.start_times.size() == 0 && rows.histograms.empty()) {
    AppendRows<true>(rows, from, to);
  } else {
    AppendRows<false>(rows, from, to);
  }
  return std::exchange(late_, 0);
}

}  // namespace millrace::head
