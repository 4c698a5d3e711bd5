#include "block/series_encoder.h"

#include <algorithm>
#include <bit>

#include "base/buffer_steps.h"
#include "codec/column/column.h"
#include "codec/column/histogram_column.h"
#include "model/serialization.h"

namespace millrace::block {
namespace {

constexpr size_t kMaxChunkSamples = 1280;
// Samples that are minutes apart are read by the week, and a chunk's own fields weigh on them.
constexpr uint64_t kMinSparseStepMs = 2 * kMinuteMs;
constexpr size_t kMaxChunkExemplars = 512;
constexpr size_t kMaxLabelBytes = 256 << 10;
static_assert(kMaxChunkSamples <= codec::kMaxColumnValues);

// For a chunk that starts with `times`.
size_t MostInChunk(std::span<const Timestamp> times) {
  const uint64_t duration = WrappingSub(times.back(), times.front());
  return duration / times.size() >= kMinSparseStepMs ? codec::kMaxColumnValues : kMaxChunkSamples;
}

bool IsFullEnough(std::span<const Timestamp> times) {
  return times.size() * 2 >= MostInChunk(times);
}

// Chooses where a chunk ends that cannot take all `times`: before the timestamp in its range that
// is a multiple of the largest power of two. The series of one target therefore cut at the same
// timestamps and can share timelines, even if they began at different times.
size_t ChooseCut(std::span<const Timestamp> times) {
  const Timestamp limit = times.back();
  const uint64_t step = std::bit_floor(static_cast<uint64_t>(times[0] ^ limit));
  const Timestamp roundest = step >> 63 == 1 ? 0 : limit & -static_cast<int64_t>(step);
  return std::ranges::lower_bound(times, roundest) - times.begin();
}

StartTimesForm PutStartTimes(std::span<const Timestamp> start_times,
                             std::span<const Timestamp> times, ByteBuffer& out) {
  if (std::ranges::all_of(start_times, [](Timestamp start) { return start == kNoStartTime; })) {
    return StartTimesForm::kNone;
  }
  size_t changes = 0;
  for (size_t i = 1; i < start_times.size(); ++i) changes += start_times[i] != start_times[i - 1];
  if (changes * 2 <= start_times.size()) {
    codec::PutIntegerColumn(start_times, out);
    return StartTimesForm::kAbsolute;
  }
  // If the start time changes at most samples, it is usually close to the previous sample's
  // timestamp.
  codec::ColumnArray<int64_t> offsets;
  for (size_t i = 0; i < times.size(); ++i) {
    offsets[i] = WrappingSub(start_times[i], times[i == 0 ? 0 : i - 1]);
  }
  codec::PutIntegerColumn({offsets.data(), times.size()}, out);
  return StartTimesForm::kSincePreviousSample;
}

// The record is filled in after its parts, whose sizes it has.
size_t StartChunkRecord(ByteBuffer& out) {
  PutFixed(out, SeriesRecord::kChunk);
  return out.Extend(sizeof(ChunkRecord)) - out.data();
}

}  // namespace

void SeriesEncoder::StartRun(uint32_t number) {
  related_.Forget();
  last_column_ = uint64_t{number} << 32;
}

void SeriesEncoder::StartSeries(LabelsView labels, EncodedSeries& out) {
  out.labels = labels_.get();
  if (std::exchange(out.trims, trims_) != trims_) out.block_numbers.clear();
  const size_t common = std::min(labels.size(), row_.size());
  row_.resize(labels.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    if (i >= common || (*labels_)[row_[i]] != labels[i]) row_[i] = labels_->Intern(labels[i]);
  }
  PutFixed(out.records, SeriesRecord::kLabels);
  PutFixed<uint32_t>(out.records, row_.size());
  for (const uint32_t label : row_) PutFixed(out.records, label);
}

void SeriesEncoder::TrimLabels() {
  if (labels_->bytes() <= kMaxLabelBytes) return;
  labels_ = std::make_unique<LabelInterner>();
  ++trims_;
  row_.clear();
}

absl::Status SeriesEncoder::AddSamples(const storage::SampleBatchView& samples, EncodedSeries& out,
                                       const storage::StoredFloats& stored) {
  if (samples.empty()) return absl::OkStatus();
  MR_CHECK(samples.values.size() + samples.histograms.size() == samples.size());
  if (!codec::RisesStrictly(samples.times) ||
      (!range_.empty() && samples.times.front() <= range_.max)) {
    return absl::InvalidArgumentError("the timestamps of its samples are not increasing");
  }
  if (!std::ranges::all_of(samples.histograms, codec::HasSoundSpans))
    return absl::InvalidArgumentError("a histogram's spans do not fit its buckets");
  range_.Extend({samples.times.front(), samples.times.back()});
  summarizer_.Add(samples);
  const bool keeps_chunk = stored.Is(samples) && IsFullEnough(samples.times);
  if (keeps_chunk || holds_stored_chunk_) PutHeld(times_.size(), /*is_last=*/false, out);
  if (keeps_chunk) {
    // It waits, since it may be the series' last.
    holds_stored_chunk_ = true;
    stored_column_.append(stored.column);
    HoldTimes(samples);
    values_.append(samples.values);
  } else if (!samples.values.empty()) {
    AddFloats(samples, out);
  }
  for (size_t i = 0; i < samples.histograms.size(); ++i) AddHistogram(samples.Slice(i, 1), out);
  return absl::OkStatus();
}

void SeriesEncoder::EndSamples(EncodedSeries& out) {
  if (std::exchange(range_, TimeRange::Empty()).empty()) return;
  PutHeld(times_.size(), /*is_last=*/true, out);
  summarizer_.EndSeries();
  for (const SummaryLevel level : kSummaryLevels) {
    const SummaryRecords& groups = summarizer_.records(level);
    for (ByteReader in(groups.bytes.view()); const uint32_t size : groups.sizes) {
      PutFixed(out.records, SeriesRecord::kSummary);
      PutFixed(out.records, level);
      PutString(out.records, in.Bytes(size));
    }
  }
}

void SeriesEncoder::AddFloats(const storage::SampleBatchView& samples, EncodedSeries& out) {
  if (values_.empty()) PutHeld(times_.size(), /*is_last=*/false, out);
  for (size_t at = 0; at < samples.size(); at += kMaxChunkSamples) {
    const storage::SampleBatchView part =
        samples.Slice(at, std::min(kMaxChunkSamples, samples.size() - at));
    HoldTimes(part);
    values_.append(part.values);
    PutFullChunks(out);
  }
}

void SeriesEncoder::AddHistogram(const storage::SampleBatchView& sample, EncodedSeries& out) {
  const Histogram& histogram = sample.histograms[0];
  const size_t weight = codec::HistogramWeight(histogram);
  if (!times_.empty() && (!values_.empty() || histograms_[0].is_float != histogram.is_float ||
                          histogram_weight_ + weight > codec::kMaxHistogramColumnWeight)) {
    PutHeld(times_.size(), /*is_last=*/false, out);
  }
  if (histograms_.size() == times_.size()) histograms_.emplace_back();
  histograms_[times_.size()] = histogram;
  histogram_weight_ += weight;
  HoldTimes(sample);
  PutFullChunks(out);
}

void SeriesEncoder::HoldTimes(const storage::SampleBatchView& samples) {
  if (!samples.start_times.empty()) {
    start_times_.resize(times_.size(), kNoStartTime);
    start_times_.append(samples.start_times);
  }
  times_.append(samples.times);
  if (!start_times_.empty()) start_times_.resize(times_.size(), kNoStartTime);
}

void SeriesEncoder::PutFullChunks(EncodedSeries& out) {
  while (times_.size() > kMaxChunkSamples) {
    const size_t most = MostInChunk(FirstOf(times_, kMaxChunkSamples));
    if (times_.size() <= most) return;
    PutHeld(ChooseCut(FirstOf(times_, most + 1)), /*is_last=*/false, out);
  }
}

ChunkTimes SeriesEncoder::Describe(std::span<const Timestamp> times,
                                   const TimelineWriter* timelines) {
  if (std::exchange(last_timelines_, timelines) != timelines ||
      !std::equal(times.data(), times.data() + times.size(), last_times_.begin(),
                  last_times_.end())) {
    last_times_.clear();
    last_times_.append(times);
    last_description_ = ChunkTimes::Of(times);
  }
  if (timelines != nullptr && !last_description_.is_timeline()) timelines->Find(last_description_);
  return last_description_;
}

void SeriesEncoder::PutHeld(size_t count, bool is_last, EncodedSeries& out) {
  if (count == 0) return;
  ByteBuffer& bytes = out.records;
  const std::span<const Timestamp> times = FirstOf(times_, count);
  ChunkRecord chunk = {.times = Describe(times, out.timelines),
                       .tag = {values_.empty() ? ChunkContent::kHistograms : ChunkContent::kFloats},
                       .is_last = is_last};
  const size_t record = StartChunkRecord(bytes);
  auto take_size = [&bytes, end = bytes.size()]() mutable {
    return bytes.size() - std::exchange(end, bytes.size());
  };
  if (!chunk.times.is_timeline()) PutTimes(times, bytes);
  chunk.times_bytes = take_size();
  if (!start_times_.empty())
    chunk.tag.start_times = PutStartTimes(FirstOf(start_times_, count), times, bytes);
  chunk.start_times_bytes = take_size();
  if (!stored_column_.empty()) {
    bytes.append(stored_column_);
  } else if (chunk.tag.content == ChunkContent::kFloats) {
    codec::PutFloatColumn(FirstOf(values_, count), bytes);
  } else {
    PutHistograms(count, bytes);
  }
  chunk.content_bytes = take_size();
  if (chunk.tag.content == ChunkContent::kFloats &&
      chunk.content_bytes >= codec::RelatedEncoder::kMinColumnBytes) {
    chunk.column = ++last_column_;
    chunk.relatives = related_.Put(
        {chunk.column, chunk.times.key_low, FirstOf(values_, count), chunk.content_bytes}, bytes);
    chunk.related_bytes = take_size();
  }
  Store(&bytes[record], chunk);
  holds_stored_chunk_ = false;
  stored_column_.clear();
  DropFirst(times_, count);
  DropFirst(start_times_, count);
  DropFirst(values_, count);
}

void SeriesEncoder::PutHistograms(size_t count, ByteBuffer& out) {
  const std::span<const Histogram> written(histograms_.data(), count);
  codec::PutHistogramColumn(written, out);
  for (const Histogram& histogram : written) histogram_weight_ -= codec::HistogramWeight(histogram);
  std::rotate(histograms_.begin(), histograms_.begin() + count,
              histograms_.begin() + times_.size());
}

absl::Status SeriesEncoder::AddExemplars(std::span<const Exemplar> exemplars, EncodedSeries& out) {
  if (!std::ranges::is_sorted(exemplars, {}, &Exemplar::time))
    return absl::InvalidArgumentError("its exemplars are not sorted");
  ByteBuffer& bytes = out.records;
  while (!exemplars.empty()) {
    const auto part = exemplars.first(std::min(kMaxChunkExemplars, exemplars.size()));
    exemplars = exemplars.subspan(part.size());
    std::array<Timestamp, kMaxChunkExemplars> times;
    std::array<FloatBits, kMaxChunkExemplars> values;
    std::ranges::transform(part, times.begin(), &Exemplar::time);
    std::ranges::transform(part, values.begin(), &Exemplar::value);
    const size_t record = StartChunkRecord(bytes);
    const size_t start = bytes.size();
    PutTimes({times.data(), part.size()}, bytes);
    codec::PutFloatColumn({values.data(), part.size()}, bytes);
    for (const Exemplar& exemplar : part) PackLabels(exemplar.labels.view(), bytes);
    Store(&bytes[record], ChunkRecord{.times = {.range = {part.front().time, part.back().time}},
                                      .tag = {ChunkContent::kExemplars},
                                      .is_last = exemplars.empty(),
                                      .content_bytes = bytes.size() - start});
  }
  return absl::OkStatus();
}

}  // namespace millrace::block
