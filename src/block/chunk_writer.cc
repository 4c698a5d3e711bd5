#include "block/chunk_writer.h"

#include <algorithm>
#include <bit>

#include "base/buffer_steps.h"
#include "codec/column/column.h"
#include "codec/column/histogram_column.h"
#include "model/serialization.h"

namespace millrace::block {
namespace {

constexpr size_t kDataPageBytes = 32 << 10;
constexpr size_t kMaxChunkSamples = 1280;
constexpr size_t kMaxChunkExemplars = 512;
static_assert(kMaxChunkSamples <= codec::kMaxColumnValues);

// Chooses where a full chunk ends: before the timestamp in its range that is a multiple of the
// largest power of two. The series of one target therefore cut at the same timestamps and can share
// timelines, even if they began at different times.
size_t ChooseCut(std::span<const Timestamp> times) {
  const Timestamp limit = times[kMaxChunkSamples];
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

}  // namespace

ChunkWriter::ChunkWriter(PageWriter& pages) : data_(pages, kDataPageBytes), timelines_(pages) {}

absl::Status ChunkWriter::AddSamples(const storage::SampleBatchView& samples) {
  if (!samples.values.empty()) return AddFloats(samples);
  for (size_t i = 0; i < samples.size(); ++i) MR_TRY(AddHistogram(samples.Slice(i, 1)));
  return absl::OkStatus();
}

absl::Status ChunkWriter::EndSamples() { return WriteHeld(times_.size(), /*is_last=*/true); }

absl::Status ChunkWriter::AddFloats(const storage::SampleBatchView& samples) {
  if (values_.empty()) MR_TRY(WriteHeld(times_.size(), /*is_last=*/false));
  for (size_t at = 0; at < samples.size(); at += kMaxChunkSamples) {
    const storage::SampleBatchView part =
        samples.Slice(at, std::min(kMaxChunkSamples, samples.size() - at));
    HoldTimes(part);
    values_.append(part.values);
    MR_TRY(WriteFullChunks());
  }
  return absl::OkStatus();
}

absl::Status ChunkWriter::AddHistogram(const storage::SampleBatchView& sample) {
  const Histogram& histogram = sample.histograms[0];
  const size_t weight = codec::HistogramWeight(histogram);
  if (!times_.empty() && (!values_.empty() || histograms_[0].is_float != histogram.is_float ||
                          histogram_weight_ + weight > codec::kMaxHistogramColumnWeight)) {
    MR_TRY(WriteHeld(times_.size(), /*is_last=*/false));
  }
  if (histograms_.size() == times_.size()) histograms_.emplace_back();
  histograms_[times_.size()] = histogram;
  histogram_weight_ += weight;
  HoldTimes(sample);
  return WriteFullChunks();
}

void ChunkWriter::HoldTimes(const storage::SampleBatchView& samples) {
  if (!samples.start_times.empty()) {
    start_times_.resize(times_.size(), kNoStartTime);
    start_times_.append(samples.start_times);
  }
  times_.append(samples.times);
  if (!start_times_.empty()) start_times_.resize(times_.size(), kNoStartTime);
}

absl::Status ChunkWriter::WriteFullChunks() {
  while (times_.size() > kMaxChunkSamples) MR_TRY(WriteHeld(ChooseCut(times_), /*is_last=*/false));
  return absl::OkStatus();
}

absl::Status ChunkWriter::WriteHeld(size_t count, bool is_last) {
  if (count == 0) return absl::OkStatus();
  const std::span<const Timestamp> times = FirstOf(times_, count);
  ChunkTag tag = {values_.empty() ? ChunkContent::kHistograms : ChunkContent::kFloats};
  body_.resize(1);
  MR_ASSIGN(tag.times, timelines_.Put(times, body_));
  if (!start_times_.empty()) {
    tag.start_times = PutStartTimes(FirstOf(start_times_, count), times, body_);
  }
  if (tag.content == ChunkContent::kFloats) {
    codec::PutFloatColumn(FirstOf(values_, count), body_);
  } else {
    const std::span<const Histogram> written(histograms_.data(), count);
    codec::PutHistogramColumn(written, body_);
    for (const Histogram& histogram : written)
      histogram_weight_ -= codec::HistogramWeight(histogram);
    std::rotate(histograms_.begin(), histograms_.begin() + count,
                histograms_.begin() + times_.size());
  }
  body_[0] = static_cast<char>(tag.ToByte());
  MR_TRY(WriteBody({times.front(), times.back()}, is_last));
  DropFirst(times_, count);
  DropFirst(start_times_, count);
  DropFirst(values_, count);
  return absl::OkStatus();
}

absl::Status ChunkWriter::WriteExemplars(std::span<const Exemplar> exemplars) {
  while (!exemplars.empty()) {
    const auto part = exemplars.first(std::min(kMaxChunkExemplars, exemplars.size()));
    exemplars = exemplars.subspan(part.size());
    std::array<Timestamp, kMaxChunkExemplars> times;
    std::array<FloatBits, kMaxChunkExemplars> values;
    std::ranges::transform(part, times.begin(), &Exemplar::time);
    std::ranges::transform(part, values.begin(), &Exemplar::value);
    body_.clear();
    PutFixed(body_, ChunkTag{ChunkContent::kExemplars}.ToByte());
    PutTimes({times.data(), part.size()}, body_);
    codec::PutFloatColumn({values.data(), part.size()}, body_);
    for (const Exemplar& exemplar : part) PackLabels(exemplar.labels.view(), body_);
    MR_TRY(WriteBody({part.front().time, part.back().time}, /*is_last=*/exemplars.empty()));
  }
  return absl::OkStatus();
}

// The last chunk does not store its end time, because the index has the end time of the series.
absl::Status ChunkWriter::WriteBody(TimeRange range, bool is_last) {
  record_.clear();
  PutVarint(record_, body_.size() * 2 + (is_last ? 0 : 1));
  if (!is_last) PutSigned(record_, range.max);
  record_.append(body_);
  return data_.Append(record_.view(), range);
}

}  // namespace millrace::block
