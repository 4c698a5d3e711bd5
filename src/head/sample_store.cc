#include "head/sample_store.h"

#include <algorithm>

namespace millrace::head {
namespace {

// How many rows the writer, or series a reader, handles before it releases the lock.
constexpr size_t kRowsPerLock = 4096;

}  // namespace

void SampleStore::SaveForSnapshots(const storage::SampleRows& rows, size_t from, size_t to) {
  if (snapshots_.empty()) return;
  snapshots_.SaveStates({rows.series.data() + from, to - from},
                        {arrays_.states.data(), arrays_.states.size()});
}

void SampleStore::FinishWrite(const storage::SampleRows& rows) {
  for (const storage::SampleRows::ExemplarRow& exemplar : rows.exemplars) {
    exemplars_.Add(exemplar.series, exemplar.time, exemplar.value, rows.at(exemplar.packed_labels));
    arrays_.states[exemplar.series].Cover(CoarseTime(exemplar.time));
    exemplar_range_.Extend({exemplar.time, exemplar.time});
  }
  samples_ += rows.size();
}

uint64_t SampleStore::Append(const storage::SampleRows& rows, SeriesId series_count,
                             Timestamp late_before) {
  const MutexLock appending(append_mutex_);
  SampleAppender appender(arrays_, late_before);
  uint64_t late = 0;
  size_t row = 0;
  do {
    const MutexLock lock(mutex_);
    arrays_.MakeRoom(rows, series_count);
    const size_t end = std::min(row + kRowsPerLock, rows.size());
    SaveForSnapshots(rows, row, end);
    late += appender.Append(rows, std::exchange(row, end), end);
    for (const TimeRange times : appender.written()) sample_range_.Extend(times);
    if (row == rows.size()) {
      FinishWrite(rows);
      if (change_log_ != nullptr) change_log_->Record(appender.written());
    }
    PublishRanges();
  } while (row < rows.size());
  return late;
}

void SampleStore::AppendByLane(std::span<LanedRows> writes, SeriesId series_count,
                               Timestamp late_before, ParallelRunner run) {
  const MutexLock appending(append_mutex_);
  const MutexLock lock(mutex_);
  for (const LanedRows& write : writes) arrays_.MakeRoom(*write.rows, series_count);
  Buffer<size_t> lanes;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    const auto uses_lane = [lane](const LanedRows& write) {
      return write.starts[lane] < write.starts[lane + 1];
    };
    if (std::ranges::any_of(writes, uses_lane)) lanes.push_back(lane);
  }
  std::array<Buffer<TimeRange>, kLanes> written;
  // The lanes work under this thread's locks.
  run(lanes.size(), [&](size_t i) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    const size_t lane = lanes[i];
    SampleAppender appender(arrays_, late_before);
    for (LanedRows& write : writes) {
      const size_t from = write.starts[lane];
      const size_t to = write.starts[lane + 1];
      if (from == to) continue;
      SaveForSnapshots(*write.rows, from, to);
      if (const uint64_t late = appender.Append(*write.rows, from, to); late > 0)
        write.late += late;
    }
    written[lane].append(appender.written());
  });
  for (const LanedRows& write : writes) FinishWrite(*write.rows);
  Buffer<TimeRange> all;
  for (const Buffer<TimeRange>& of_lane : written) all.append(of_lane);
  for (const TimeRange times : all) sample_range_.Extend(times);
  if (change_log_ != nullptr) change_log_->Record(all);
  PublishRanges();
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
  arrays_.timelines.Seal();
  arrays_.start_times.Reset();
  arrays_.histogram_slots.Reset();
}

void SampleStore::KeepNear(TimeRange range, Buffer<SeriesId>& series) const {
  const uint32_t coarse_min = CoarseTime(range.min);
  const uint32_t coarse_max = CoarseTime(range.max);
  SeriesId* kept = series.begin();
  for (size_t from = 0; from < series.size(); from += kRowsPerLock) {
    const MutexLock lock(mutex_);
    const size_t with_state = arrays_.states.size();
    for (size_t i = from; i < std::min(from + kRowsPerLock, series.size()); ++i) {
      const SeriesId id = series[i];
      if (id < with_state && arrays_.states[id].MayOverlap(coarse_min, coarse_max)) *kept++ = id;
    }
  }
  series.SetEnd(kept);
}

void SampleStore::CopyStates(std::span<const SeriesId> series, SeriesState* out) const {
  const MutexLock lock(mutex_);
  for (const SeriesId id : series) *out++ = arrays_.states[id];
}

bool SampleStore::HasOnlyPlainFloats(SeriesId series) const {
  if (arrays_.all_plain) return true;
  const MutexLock lock(mutex_);
  return series / 8 >= arrays_.not_plain.size() ||
         (arrays_.not_plain[series / 8] >> series % 8 & 1) == 0;
}

SampleStore::Snapshot::Snapshot(const SampleStore& store) : store_(store) {
  const MutexLock appending(store.append_mutex_);
  const MutexLock lock(store.mutex_);
  handle_ = store.snapshots_.Take(store.arrays_.states.size());
  range_ = store.range();
  newest_sample_ = store.newest_sample();
  exemplars_end_ = store.exemplars_.end();
}

SampleStore::Snapshot::~Snapshot() {
  SampleSnapshots::Entry unused;  // Freed after the lock.
  const MutexLock lock(store_.mutex_);
  unused = store_.snapshots_.Release(handle_);
}

void SampleStore::Snapshot::CopyStates(std::span<const SeriesId> series, SeriesState* out) const {
  const MutexLock lock(store_.mutex_);
  for (const SeriesId id : series) __builtin_prefetch(&store_.arrays_.states[id]);
  for (const SeriesId id : series)
    *out++ = store_.snapshots_.StateAt(handle_, id, store_.arrays_.states[id]);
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
  return arrays_.states.bytes() + arrays_.timelines.bytes() + arrays_.streams.bytes() +
         arrays_.start_times.bytes() + arrays_.not_plain.bytes() + arrays_.histogram_slots.bytes() +
         exemplars_.bytes() + snapshots_.bytes();
}

}  // namespace millrace::head
