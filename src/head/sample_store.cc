#include "head/sample_store.h"

#include <algorithm>

namespace millrace::head {
namespace {

// How many rows the writer, or series a reader, handles before it releases the lock.
constexpr size_t kRowsPerLock = 4096;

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

inline void SampleStore::CountSample(SeriesState& series) {
  if (++series.pending == UINT16_MAX) [[unlikely]]
    streams_.EmptyPendingCount(series);
}

[[gnu::noinline]] Timelines::Step SampleStore::Advance(SeriesState& series,
                                                       const storage::SampleRows& rows,
                                                       size_t row) {
  const Timestamp time = rows.times[row];
  const Timelines::Step step = timelines_.Advance(series.cursor, time, OrderAround(rows, row));
  if (step.move == Timelines::Move::kJump) {
    streams_.Jump(series, step.to);
  } else if (step.move == Timelines::Move::kPrivate &&
             (step.leaves_timeline || step.interval_change != 0)) {
    streams_.ChangeInterval(series, step.interval_change);
  }
  series.cursor = step.to;
  if (!step.rises) series.unordered = 1;
  sample_range_.Extend({time, time});
  written_.Add(time);
  return step;
}

void SampleStore::MarkNotPlain(SeriesId series) {
  all_plain_ = false;
  not_plain_.GrowTo(series / 8 + 1);
  not_plain_[series / 8] |= 1 << series % 8;
}

void SampleStore::SetStartTime(SeriesId series, Timestamp start) {
  const Timestamp before = std::exchange(start_times_[series], start);
  if (before == start) return;
  streams_.ChangeStartTime(states_[series], WrappingSub(start, before));
  MarkNotPlain(series);
}

// In a backfill, a series comes with many samples, at the times of the series before it. Appends as
// many as follow the series' timeline, and returns their number.
[[gnu::noinline]] size_t SampleStore::AppendAlongTimeline(SeriesState& series,
                                                          std::span<const Timestamp> times,
                                                          const FloatBits* values) {
  const size_t count = timelines_.Follow(series.cursor, times);
  if (count == 0) return 0;
  times = times.first(count);
  const uint32_t on_time = std::max(series.max_time, late_before_);
  late_samples_ += std::ranges::lower_bound(times, on_time, {}, CoarseTime) - times.begin();
  series.Cover(CoarseTime(times.front()));
  series.Cover(CoarseTime(times.back()));
  sample_range_.Extend({times.front(), times.back()});
  for (const Timestamp time : times) written_.Add(time);
  for (const FloatBits value : std::span(values, count)) {
    if (series.value != value) streams_.SetValue(series, value);
    CountSample(series);
  }
  return count;
}

// Neighbouring rows come from one scrape, so nearly all move from the same tick to the same tick as
// the previous row. The loop remembers that step, and skips Advance() for them.
// With kAllPlain, neither the head nor the rows have histograms or start times.
template <bool kAllPlain>
void SampleStore::AppendRows(const storage::SampleRows& rows, size_t from, size_t to) {
  using HistogramRow = storage::SampleRows::HistogramRow;
  constexpr size_t kPrefetchAhead = 16;
  constexpr uint64_t kNoStep = UINT64_MAX;
  const SeriesId* const ids = rows.series.data();
  const Timestamp* const times = rows.times.data();
  const FloatBits* const values = rows.values.data();
  SeriesState* const states = states_.data();
  const char* const arena = streams_.arena();
  const bool has_start_times = !kAllPlain && start_times_.size() > 0;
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
      if (followers > 0) timelines_.AddUses(step_to, std::exchange(followers, 0));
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
      histograms_.Add(series, rows.at(histogram++->packed), rows.bytes.end(), streams_);
    } else {
      if (!kAllPlain && series.has_run()) streams_.EndRun(series);
      if (series.value != values[row]) streams_.SetValue(series, values[row]);
    }
    CountSample(series);
  }
  if (followers > 0) timelines_.AddUses(step_to, followers);
  late_samples_ += late;
}

void SampleStore::AppendExemplar(const storage::SampleRows& rows,
                                 const storage::SampleRows::ExemplarRow& exemplar) {
  exemplars_.Add(exemplar.series, exemplar.time, exemplar.value, rows.at(exemplar.packed_labels));
  states_[exemplar.series].Cover(CoarseTime(exemplar.time));
  exemplar_range_.Extend({exemplar.time, exemplar.time});
}

void SampleStore::Append(const storage::SampleRows& rows, SeriesId series_count,
                         Timestamp late_before) {
  const MutexLock appending(append_mutex_);
  size_t row = 0;
  do {
    const MutexLock lock(mutex_);
    late_before_ = CoarseTime(late_before);
    states_.GrowTo(series_count);
    if (!rows.start_times.empty() || start_times_.size() > 0) start_times_.GrowTo(series_count);
    const size_t end = std::min(row + kRowsPerLock, rows.size());
    if (!snapshots_.empty()) {
      snapshots_.SaveStates({rows.series.data() + row, end - row},
                            {states_.data(), states_.size()});
      snapshot_bytes_ = snapshots_.bytes();
    }
    if (all_plain_ && start_times_.size() == 0 && rows.histograms.empty()) {
      AppendRows<true>(rows, row, end);
    } else {
      AppendRows<false>(rows, row, end);
    }
    row = end;
    if (row == rows.size()) {
      for (const storage::SampleRows::ExemplarRow& exemplar : rows.exemplars)
        AppendExemplar(rows, exemplar);
      samples_ += rows.size();
      if (change_log_ != nullptr) change_log_->Record(written_.ranges());
      written_ = {};
    }
    PublishRanges();
  } while (row < rows.size());
}

void SampleStore::PublishRanges() {
  min_time_ = std::min(sample_range_.min, exemplar_range_.min);
  max_time_ = std::max(sample_range_.max, exemplar_range_.max);
  newest_sample_ = sample_range_.max;
}

void SampleStore::RecordChangesIn(std::shared_ptr<storage::ChangeLog> log) {
  const MutexLock appending(append_mutex_);
  change_log_ = std::move(log);
}

void SampleStore::Seal() {
  const MutexLock lock(mutex_);
  timelines_.Seal();
  start_times_.Reset();
  histograms_.Seal();
}

void SampleStore::KeepNear(TimeRange range, Buffer<SeriesId>& series) const {
  const uint32_t coarse_min = CoarseTime(range.min);
  const uint32_t coarse_max = CoarseTime(range.max);
  SeriesId* kept = series.begin();
  for (size_t from = 0; from < series.size(); from += kRowsPerLock) {
    const MutexLock lock(mutex_);
    const size_t with_state = states_.size();
    for (size_t i = from; i < std::min(from + kRowsPerLock, series.size()); ++i) {
      const SeriesId id = series[i];
      if (id < with_state && states_[id].MayOverlap(coarse_min, coarse_max)) *kept++ = id;
    }
  }
  series.SetEnd(kept);
}

void SampleStore::CopyStates(std::span<const SeriesId> series, SeriesState* out) const {
  const MutexLock lock(mutex_);
  for (const SeriesId id : series) *out++ = states_[id];
}

bool SampleStore::HasOnlyPlainFloats(SeriesId series) const {
  if (all_plain_) return true;
  const MutexLock lock(mutex_);
  return series / 8 >= not_plain_.size() || (not_plain_[series / 8] >> series % 8 & 1) == 0;
}

SampleStore::Snapshot::Snapshot(const SampleStore& store) : store_(store) {
  const MutexLock appending(store.append_mutex_);
  const MutexLock lock(store.mutex_);
  handle_ = store.snapshots_.Take(store.states_.size());
  range_ = store.range();
  newest_sample_ = store.newest_sample();
  exemplars_end_ = store.exemplars_.end();
}

SampleStore::Snapshot::~Snapshot() {
  SampleSnapshots::Entry unused;  // Freed after the lock.
  const MutexLock lock(store_.mutex_);
  unused = store_.snapshots_.Release(handle_);
  store_.snapshot_bytes_ = store_.snapshots_.bytes();
}

void SampleStore::Snapshot::CopyStates(std::span<const SeriesId> series, SeriesState* out) const {
  const MutexLock lock(store_.mutex_);
  for (const SeriesId id : series) __builtin_prefetch(&store_.states_[id]);
  for (const SeriesId id : series)
    *out++ = store_.snapshots_.StateAt(handle_, id, store_.states_[id]);
}

absl::Status SampleStore::Snapshot::ReadExemplars(SeriesId series, TimeRange range,
                                                  MemoryReservation& reservation,
                                                  std::vector<Exemplar>& out) const {
  out.clear();
  if (exemplars_end_ == ExemplarLog::kNone) return absl::OkStatus();
  ExemplarLog::Position newest = ExemplarLog::kNone;
  {
    const MutexLock lock(store_.mutex_);
    newest = store_.exemplars_.newest(series);
  }
  return store_.exemplars_.Read(newest, exemplars_end_, range, reservation, out);
}

size_t SampleStore::bytes() const {
  return states_.bytes() + timelines_.bytes() + streams_.bytes() + start_times_.bytes() +
         not_plain_.bytes() + histograms_.bytes() + exemplars_.bytes() + snapshot_bytes_;
}

}  // namespace millrace::head
