#include "block/chunk_decoder.h"

#include "codec/column/column.h"
#include "codec/column/histogram_column.h"
#include "model/serialization.h"

namespace millrace::block {
namespace {

constexpr int kHeldTimelineBits = 7;

}  // namespace

SharedTimes SharedTimesOf(ChunkView chunk) {
  ByteReader in(chunk.body);
  const TimesForm form = ChunkTag::FromByte(in.Fixed<uint8_t>()).times;
  if (form != TimesForm::kTimeline && form != TimesForm::kSlice) return {};
  const std::string_view rest = in.rest();
  for (int fields = form == TimesForm::kSlice ? 3 : 1; fields > 0; --fields) in.Varint();
  if (!in.ok()) return {};
  return {rest.substr(0, rest.size() - in.remaining()), in.rest()};
}

absl::StatusOr<DecodedTimes> ChunkDecoder::DecodeTimes(ChunkView chunk) {
  ByteReader in(chunk.body);
  std::span<const Timestamp> times;
  MR_TRY(ReadChunkTimes(in, ChunkTag::FromByte(in.Fixed<uint8_t>()).times, times));
  if (!in.ok()) return Malformed(chunk);
  return DecodedTimes{times, in.rest()};
}

absl::StatusOr<std::span<const FloatBits>> ChunkDecoder::DecodeFirstFloats(ChunkView chunk,
                                                                           std::string_view rest,
                                                                           size_t size,
                                                                           size_t wanted) {
  const ChunkTag tag = ChunkTag::FromByte(chunk.body.front());
  ByteReader in(rest);
  if (tag.start_times != StartTimesForm::kNone) {
    start_times_.resize(size);
    codec::ReadIntegerColumn(in, start_times_);
  }
  values_.resize(size);
  floats_.Read({chunk.page_offset, chunk.page}, in, wanted, values_);
  if (!in.ok() || tag.content != ChunkContent::kFloats) return Malformed(chunk);
  return std::span<const FloatBits>(values_.data(), wanted);
}

absl::StatusOr<storage::SampleBatchView> ChunkDecoder::DecodeSamples(ChunkView chunk,
                                                                     TimeRange range) {
  ByteReader in(chunk.body);
  const ChunkTag tag = ChunkTag::FromByte(in.Fixed<uint8_t>());
  storage::SampleBatchView batch;
  last_floats_ = {};
  MR_TRY(ReadChunkTimes(in, tag.times, batch.times));
  if (!in.ok()) return Malformed(chunk);
  if (!range.Overlaps({batch.times.front(), batch.times.back()})) return storage::SampleBatchView();

  batch.start_times = ReadStartTimes(in, tag.start_times, batch.times);
  if (tag.content == ChunkContent::kFloats) {
    values_.resize(batch.size());
    const bool may_copy = block_.version() == kFormatVersion && !codec::IsRelatedColumn(in.rest());
    last_floats_ = {values_, may_copy ? in.rest() : std::string_view()};
    floats_.Read({chunk.page_offset, chunk.page}, in, values_.size(), values_);
    batch.values = values_;
  } else if (tag.content == ChunkContent::kHistograms) {
    if (histograms_.size() < batch.size()) histograms_.resize(batch.size());
    codec::ReadHistogramColumn(in, {histograms_.data(), batch.size()});
    batch.histograms = {histograms_.data(), batch.size()};
  } else {
    in.Fail();
  }
  if (!in.ok() || !in.empty()) return Malformed(chunk);
  return batch.Within(range);
}

absl::Status ChunkDecoder::DecodeExemplars(ChunkView chunk, TimeRange range,
                                           std::vector<Exemplar>& out) const {
  ByteReader in(chunk.body);
  if (in.Fixed<uint8_t>() != ChunkTag{ChunkContent::kExemplars}.ToByte()) return Malformed(chunk);
  Buffer<Timestamp> times;
  ReadTimes(in, times);
  codec::ColumnArray<FloatBits> values;
  codec::ReadFloatColumn(in, {values.data(), times.size()});
  std::vector<LabelView> labels;
  for (size_t i = 0; i < times.size() && in.ok(); ++i) {
    UnpackCanonicalLabels(in, labels);
    if (!range.Contains(times[i])) continue;
    Exemplar exemplar = {times[i], values[i], Labels(labels)};
    if (!out.empty() && exemplar <= out.back()) in.Fail();
    out.push_back(std::move(exemplar));
  }
  return in.ok() && in.empty() ? absl::OkStatus() : Malformed(chunk);
}

void ChunkDecoder::Release() {
  last_address_.reset();
  last_floats_ = {};
  for (Buffer<Timestamp>* times : {&last_timeline_, &times_, &start_times_}) *times = {};
  values_ = {};
  floats_ = {};
  timelines_.clear();
  histograms_ = std::vector<Histogram>();
}

size_t ChunkDecoder::memory_bytes() const {
  size_t words = times_.capacity() + start_times_.capacity() + values_.capacity();
  words += last_timeline_.capacity();
  for (const HeldTimeline& held : timelines_) words += held.times ? held.times->capacity() : 0;
  for (const Histogram& histogram : histograms_) {
    words += histogram.positive.counts.capacity() + histogram.negative.counts.capacity();
  }
  return words * sizeof(uint64_t) + histograms_.capacity() * sizeof(Histogram) +
         floats_.memory_bytes();
}

absl::Status ChunkDecoder::FindTimeline(uint64_t address, std::span<const Timestamp>& times) {
  if (!keep_timelines_) {
    if (std::exchange(last_address_, std::nullopt) != address)
      MR_TRY(ReadTimeline(block_, address, timeline_page_, last_timeline_));
    last_address_ = address;
    times = last_timeline_;
    return absl::OkStatus();
  }
  if (timelines_.empty()) timelines_.resize(1 << kHeldTimelineBits);
  HeldTimeline& held = timelines_[address * 0x9e3779b97f4a7c15 >> (64 - kHeldTimelineBits)];
  if (held.times == nullptr || held.address != address) {
    MR_ASSIGN(held.times, block_.LoadTimeline(address));
    held.address = address;
  }
  times = *held.times;
  return absl::OkStatus();
}

absl::Status ChunkDecoder::ReadChunkTimes(ByteReader& in, TimesForm form,
                                          std::span<const Timestamp>& times) {
  if (form == TimesForm::kOwn) {
    ReadSampleTimes(in, times_);
    times = times_;
    return absl::OkStatus();
  }
  std::span<const Timestamp> whole;
  MR_TRY(FindTimeline(in.Varint(), whole));
  if (form == TimesForm::kTimeline) {
    times = whole;
  } else if (form == TimesForm::kSlice) {
    const uint64_t first = in.Varint();
    const uint64_t count = in.Varint();
    if (first <= whole.size() && count <= whole.size() - first) times = whole.subspan(first, count);
  } else if (form == TimesForm::kSubset) {
    codec::ColumnArray<int64_t> storage;
    const auto positions = codec::ReadPositions(in, whole.size(), storage);
    times_.resize(positions.size());
    for (size_t i = 0; i < positions.size(); ++i) times_[i] = whole[positions[i]];
    times = times_;
  }
  if (times.empty()) in.Fail();
  return absl::OkStatus();
}

std::span<const Timestamp> ChunkDecoder::ReadStartTimes(ByteReader& in, StartTimesForm form,
                                                        std::span<const Timestamp> times) {
  if (form == StartTimesForm::kNone) return {};
  start_times_.resize(times.size());
  codec::ReadIntegerColumn(in, start_times_);
  if (form == StartTimesForm::kSincePreviousSample && in.ok()) {
    for (size_t i = 0; i < times.size(); ++i) {
      start_times_[i] = WrappingAdd(start_times_[i], times[i == 0 ? 0 : i - 1]);
    }
  } else if (form != StartTimesForm::kAbsolute) {
    in.Fail();
  }
  return start_times_;
}

absl::Status ChunkDecoder::Malformed(ChunkView chunk) const {
  return block_.Damaged("a chunk is malformed in the page", chunk.page_offset);
}

}  // namespace millrace::block
