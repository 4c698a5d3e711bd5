#include "remote/read/read_sample_encoder.h"

#include <protozero/pbf_writer.hpp>

#include "remote/read/read_wire.h"

namespace millrace::remote {
namespace {

// A series' length is known only at its end, so it is a varint padded to a fixed width.
constexpr size_t kPaddedLengthBytes = 5;
constexpr size_t kShortestConstant = 16;
constexpr size_t kMaxConstantTimes = 64 << 10;

// A sample is: its tag, its length, the value's tag; the value; the time's tag; the time.
constexpr size_t kSampleHeadBytes = 3;
constexpr size_t kValueAndTagBytes = sizeof(FloatBits) + 1;
constexpr size_t kMaxSampleBytes = kSampleHeadBytes + kValueAndTagBytes + kMaxVarintBytes;
constexpr uint8_t kValueTag = 1 << 3 | 1;
constexpr uint8_t kTimeTag = 2 << 3;
// The bits of a time that the first four bytes of its varint hold: about three days.
constexpr unsigned kLowTimeBits = 28;

// The first four bytes of a longer varint.
uint64_t LowVarintBytes(uint64_t value) {
  value = (value & 0x3fff) | (value & 0xfffc000) << 2;
  return (value & 0x007f007f) | (value & 0x3f803f80) << 1 | 0x80808080;
}

// `offset` is below 256. Stores four bytes.
char* StoreNearCopy(char* at, uint32_t offset, uint32_t size) {
  const bool is_short = size - 4 < 8;
  const uint32_t tag =
      is_short ? SnappyPiece::kShortCopy | (size - 4) << 2 : SnappyPiece::kCopy | (size - 1) << 2;
  Store(at, tag | offset << 8);
  return at + (is_short ? 2 : 3);
}

char* StoreLiteralSample(char* at, Timestamp time, FloatBits value, size_t size) {
  at = Store<uint8_t>(at, SnappyPiece::kLiteral | (size - 1) << 2);
  at = Store(Store(StoreFieldHead(at, 2, size - 2), kValueTag), value);
  return StoreVarint(Store(at, kTimeTag), time);
}

// While times share their high bits, a sample is one copy and one literal. The copy runs from the
// high bytes of the time before through the low bytes of the value that did not change. The literal
// is the rest of the value, and the bytes of the time that changed.
void PutFloatSamples(const storage::SampleBatchView& batch, SnappyPiece& piece) {
  const Timestamp* const times = batch.times.data();
  const FloatBits* const values = batch.values.data();
  const size_t count = batch.size();
  char* at = piece.elements.Room((count + 1) * (1 + kMaxSampleBytes));
  for (size_t i = 0; i < count;) {
    const size_t first = i;
    auto time = static_cast<uint64_t>(times[i]);
    FloatBits value = values[i];
    const uint32_t time_bytes = VarintSize(time);
    const uint32_t size = kSampleHeadBytes + kValueAndTagBytes + time_bytes;
    at = StoreLiteralSample(at, times[i++], value, size);

    uint32_t owed = 0;  // High bytes of the last time that are still to be copied.
    for (const bool has_high_bits = time >> kLowTimeBits != 0; has_high_bits && i < count; ++i) {
      const uint64_t time_change = times[i] ^ time;
      if (time_change >> kLowTimeBits != 0) break;
      const FloatBits value_change = values[i] ^ value;
      time ^= time_change;
      value ^= value_change;
      const uint32_t kept = std::countr_zero(value_change | uint64_t{1} << 63) / 8 +
                            (value_change == 0 ? kValueAndTagBytes - 7 : 0);
      const uint32_t changed = (std::bit_width(time_change | 1) + 6) * 37 >> 8;  // Divides by 7.
      const uint32_t literal = kValueAndTagBytes - kept + changed;
      at = StoreNearCopy(at, size, owed + kSampleHeadBytes + kept);
      // Each store writes too many bytes, and the next one overwrites the excess.
      Store(at + 1, value >> (8 * kept % 64));
      Store(at + kValueAndTagBytes - kept, kTimeTag | LowVarintBytes(time) << 8);
      at = Store<uint8_t>(at, SnappyPiece::kLiteral | (literal - 1) << 2) + literal;
      owed = time_bytes - changed;
    }
    if (owed > 0) at = StoreNearCopy(at, size, owed);
    piece.raw_size += (i - first) * size;
  }
  piece.elements.SetEnd(at);
}

size_t SharedPrefixBytes(std::string_view a, std::string_view b) {
  const size_t most = std::min(a.size(), b.size());
  size_t size = 0;
  while (size + 8 <= most && Load<uint64_t>(&a[size]) == Load<uint64_t>(&b[size])) size += 8;
  return size;
}

size_t SharedSuffixBytes(std::string_view a, std::string_view b) {
  const size_t most = std::min(a.size(), b.size());
  size_t size = 8;
  while (size <= most &&
         Load<uint64_t>(&a[a.size() - size]) == Load<uint64_t>(&b[b.size() - size])) {
    size += 8;
  }
  return size - 8;
}

// Its fields are spans, integer deltas and float counts, from `first_field` on.
void WriteBucketFields(const Buckets& side, bool is_float, uint32_t first_field,
                       protozero::pbf_writer& out) {
  for (const BucketSpan& span : side.spans) {
    protozero::pbf_writer message(out, first_field);
    message.add_sint32(1, span.offset);
    message.add_uint32(2, span.length);
  }
  if (is_float) {
    out.add_packed_fixed64(first_field + 2, side.counts.begin(), side.counts.end());
    return;
  }
  protozero::packed_field_sint64 deltas(out, first_field + 1);
  HistogramCount before = 0;
  for (const HistogramCount count : side.counts) {
    deltas.add_element(static_cast<int64_t>(count - std::exchange(before, count)));
  }
}

void WriteHistogramFields(Timestamp time, const Histogram& histogram, protozero::pbf_writer& out) {
  const bool is_float = histogram.is_float;
  is_float ? out.add_fixed64(2, histogram.count) : out.add_uint64(1, histogram.count);
  out.add_fixed64(3, histogram.sum);
  out.add_sint32(4, histogram.schema);
  out.add_fixed64(5, histogram.zero_threshold);
  is_float ? out.add_fixed64(7, histogram.zero_count) : out.add_uint64(6, histogram.zero_count);
  WriteBucketFields(histogram.negative, is_float, 8, out);
  WriteBucketFields(histogram.positive, is_float, 11, out);
  out.add_enum(14, static_cast<int32_t>(histogram.reset_hint));
  out.add_int64(15, time);
  out.add_packed_fixed64(16, histogram.custom_bounds.begin(), histogram.custom_bounds.end());
}

}  // namespace

void SampleEncoder::BeginSeries(LabelsView labels) {
  static constexpr char kHead[1 + kPaddedLengthBytes] = {1 << 3 | 2};
  piece_.PutLiteral({kHead, sizeof(kHead)});
  length_at_ = piece_.elements.size() - kPaddedLengthBytes;
  PutLabels(labels);
}

void SampleEncoder::Append(const storage::SampleBatchView& batch) {
  const std::span<const FloatBits> values = batch.values;
  if (values.empty()) {
    PutHistograms(batch);
  } else if (values.size() >= kShortestConstant && values.size() <= kMaxConstantTimes &&
             std::equal(values.begin() + 1, values.end(), values.begin())) {
    PutConstant(batch);
  } else {
    PutFloatSamples(batch, piece_);
  }
}

void SampleEncoder::EndSeries() {
  const size_t length = piece_.raw_size - series_start_;
  char* at = Store<uint32_t>(&piece_.elements[length_at_], LowVarintBytes(length));
  Store<uint8_t>(at, length >> 28);
}

void SampleEncoder::PutLabels(LabelsView labels) {
  labels_.swap(earlier_labels_);
  labels_.clear();
  PutLabelFields(labels, labels_);
  const std::string_view text = labels_.view();
  const std::string_view earlier = earlier_labels_.view();
  const size_t distance = piece_.raw_size - std::exchange(series_start_, piece_.raw_size);
  const size_t prefix = SharedPrefixBytes(text, earlier);
  const size_t suffix = SharedSuffixBytes(text.substr(prefix), earlier);
  piece_.PutCopy(distance, prefix);
  piece_.PutLiteral(text.substr(prefix, text.size() - prefix - suffix));
  piece_.PutCopy(distance + text.size() - earlier.size(), suffix);
}

void SampleEncoder::PutConstant(const storage::SampleBatchView& batch) {
  if (constant_times_.size() > kMaxConstantTimes) {
    constant_times_.clear();
    constants_.clear();
  }
  Constant& known = constants_[{batch.times[0], batch.values[0]}];
  const size_t start = piece_.raw_size;
  if (known.count == batch.size() &&
      std::equal(batch.times.begin(), batch.times.end(), &constant_times_[known.first_time])) {
    piece_.PutCopy(start - std::exchange(known.raw_start, start), known.raw_size);
    return;
  }
  PutFloatSamples(batch, piece_);
  known = {constant_times_.size(), batch.size(), start, piece_.raw_size - start};
  constant_times_.append(batch.times);
}

void SampleEncoder::PutHistograms(const storage::SampleBatchView& batch) {
  histograms_.clear();
  protozero::pbf_writer series(histograms_);
  for (size_t i = 0; i < batch.size(); ++i) {
    protozero::pbf_writer message(series, 4);
    WriteHistogramFields(batch.times[i], batch.histograms[i], message);
  }
  piece_.PutCompressed(histograms_);
}

}  // namespace millrace::remote
