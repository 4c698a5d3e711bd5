#include "peers/store/series_data.h"

#include <xxhash.h>

#include "model/serialization.h"

namespace millrace::peers {
namespace {

uint64_t HashExemplar(uint64_t series, const Exemplar& exemplar) {
  return HashPoint(~series, exemplar.time, exemplar.value + HashLabels(exemplar.labels.view()));
}

Digest DigestOfBatch(uint64_t series, const storage::SampleBatchView& batch, ByteBuffer& packed) {
  Digest sum = 0;
  if (batch.histograms.empty() && batch.start_times.empty()) {
    for (size_t i = 0; i < batch.size(); ++i)
      sum += HashPoint(series, batch.times[i], batch.values[i]);
    return sum;
  }
  for (size_t i = 0; i < batch.size(); ++i) {
    packed.clear();
    if (!batch.histograms.empty()) PackHistogram(batch.histograms[i], packed);
    const uint64_t value = packed.empty() ? batch.values[i] : HashBytes(packed.view());
    const Timestamp start = batch.start_times.empty() ? kNoStartTime : batch.start_times[i];
    sum += HashPoint(series, batch.times[i], value + MixBits(start));
  }
  return sum;
}

}  // namespace

TimeRange SeriesData::range() const {
  TimeRange held = TimeRange::Empty();
  if (!samples.empty()) held.Extend({samples.front().time, samples.back().time});
  if (!exemplars.empty())
    held.Extend({exemplars.front().exemplar.time, exemplars.back().exemplar.time});
  return held;
}

size_t WeightOf(LabelsView labels) {
  size_t bytes = 0;
  for (const LabelView& label : labels)
    bytes += sizeof(label) + label.name.size() + label.value.size();
  return 2 + bytes / sizeof(WrittenSample);
}

uint64_t HashBytes(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t HashMetadata(const MetricMetadata& metadata) {
  ByteBuffer packed;
  PackMetadata(metadata, packed);
  return HashBytes(packed.view());
}

absl::Status DigestSeries(const storage::SeriesSet& list, TimeSlices slices,
                          absl::FunctionRef<void(uint64_t, int64_t, Digest)> add) {
  const auto slice_of = [slices](Timestamp time) {
    return FloorDivide(time - slices.origin, slices.width_ms);
  };
  const std::unique_ptr<storage::SeriesIterator> iter = list.NewIterator();
  ByteBuffer packed;
  std::vector<Exemplar> exemplars;
  for (size_t index = 0; index < list.size(); ++index) {
    MR_TRY(iter->Seek(index));
    const uint64_t series = HashLabels(iter->labels());
    while (true) {
      MR_ASSIGN(storage::SampleBatchView rest, iter->Next());
      if (rest.empty()) break;
      while (!rest.empty()) {
        const int64_t slice = slice_of(rest.times.front());
        size_t count = rest.size();
        if (slice_of(rest.times.back()) != slice) {
          const Timestamp end = slices.origin + (slice + 1) * slices.width_ms;
          count = std::ranges::lower_bound(rest.times, end) - rest.times.begin();
        }
        add(series, slice, DigestOfBatch(series, rest.Slice(0, count), packed));
        rest = rest.Slice(count, rest.size() - count);
      }
    }
    MR_TRY(iter->ReadExemplars(exemplars));
    for (const Exemplar& exemplar : exemplars)
      add(series, slice_of(exemplar.time), HashExemplar(series, exemplar));
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> FindSeriesFrom(storage::SeriesIterator& iter, size_t from, size_t size,
                                      LabelsView labels) {
  size_t end = size;
  for (size_t step = 1; from < end; step *= 2) {
    const size_t probe = from + std::min(step - 1, (end - from) / 2);
    MR_TRY(iter.Seek(probe));
    if (CompareLabels(iter.labels(), labels) < 0) {
      from = probe + 1;
    } else {
      end = probe;
    }
    step = std::min(step, size);
  }
  return from;
}

}  // namespace millrace::peers
