#include "peers/store/series_scan.h"

#include "model/serialization.h"

namespace millrace::peers {

absl::StatusOr<SeriesScan> SeriesScan::Open(const PinnedStore& store,
                                            std::span<const Matcher> selector, TimeRange range,
                                            const storage::ReadContext& context) {
  SeriesScan scan;
  scan.now_ms_ = store.now_ms;
  MR_ASSIGN(scan.samples_.list, store.samples->SelectStored(selector, range, context));
  MR_ASSIGN(scan.records_.list, store.records->SelectStored(selector, range, context));
  scan.samples_.iter = scan.samples_.list->NewIterator();
  scan.records_.iter = scan.records_.list->NewIterator();
  return scan;
}

absl::StatusOr<size_t> SeriesScan::Find(LabelsView labels) {
  MR_ASSIGN(samples_.passed, FindSeriesFrom(*samples_.iter, samples_.passed, size(), labels));
  return samples_.passed;
}

absl::StatusOr<const SeriesWriteTimes*> SeriesScan::WriteTimesOf(LabelsView labels) {
  times_.Clear();
  const size_t count = records_.list->size();
  MR_ASSIGN(records_.passed, FindSeriesFrom(*records_.iter, records_.passed, count, labels));
  if (records_.passed == count) return &times_;
  MR_TRY(records_.iter->Seek(records_.passed));
  if (CompareLabels(records_.iter->labels(), labels) == 0)
    MR_TRY(times_.Read(*records_.iter, now_ms_));
  return &times_;
}

absl::StatusOr<bool> SeriesScan::Read(TimeRange read, size_t& room, SeriesData& out) {
  storage::SeriesIterator& iter = *samples_.iter;
  out = {Labels(iter.labels())};
  MR_ASSIGN(const SeriesWriteTimes* const times, WriteTimesOf(iter.labels()));
  const auto take = [&room](size_t weight) { room -= std::min(room, weight); };
  if (read != TimeRange()) iter.Focus(read);
  ByteBuffer packed;
  bool is_whole = true;
  while (is_whole) {
    MR_ASSIGN(const storage::SampleBatchView next, iter.Next());
    if (next.empty() || next.times.front() > read.max) break;
    const storage::SampleBatchView batch = next.Within(read);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (room == 0 && !out.samples.empty()) {
        is_whole = false;
        read.max = out.samples.back().time;
        break;
      }
      WrittenSample& sample = out.samples.emplace_back();
      sample.time = batch.times[i];
      sample.written = times->OfSample(sample.time);
      if (!batch.start_times.empty()) sample.start = batch.start_times[i];
      if (batch.histograms.empty()) {
        sample.value = batch.values[i];
      } else {
        packed.clear();
        PackHistogram(batch.histograms[i], packed);
        sample.histogram = packed.view();
      }
      take(WeightOf(sample));
    }
  }
  MR_TRY(iter.ReadExemplars(exemplars_));
  for (Exemplar& exemplar : exemplars_) {
    if (!read.Contains(exemplar.time)) continue;
    take(WeightOf(exemplar.labels.view()));
    const Timestamp written = times->OfExemplar(exemplar);
    out.exemplars.push_back({std::move(exemplar), written});
  }
  if (!out.empty()) take(WeightOf(out.labels.view()));
  return is_whole;
}

}  // namespace millrace::peers
