#include "codec/prometheus/decoder.h"

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "codec/prometheus/fields.h"

namespace millrace::codec {
namespace {

absl::Status BrokenChunk(std::string_view cause) {
  return absl::DataLossError(Cat("the chunk ", cause));
}

absl::Status CheckChunkEnd(const MsbBitReader& in, size_t size, bool windows_ok) {
  if (in.bytes_read() > size) return BrokenChunk("ends before its last sample");
  return windows_ok ? absl::OkStatus() : BrokenChunk("has a float of more than 64 bits");
}

// A number that is stored with delta-of-delta encoding.
struct SteppedNumber {
  int64_t Advance(int64_t change) {
    step = WrappingAdd(step, change);
    return value = WrappingAdd(value, step);
  }

  int64_t value = 0;
  int64_t step = 0;
};

int64_t GetXorIntervalChange(MsbBitReader& in) {
  constexpr unsigned kWidths[] = {14, 17, 20};
  const unsigned ones = std::countl_one(in.Peek());
  if (ones > 3) {
    in.Skip(4);
    return static_cast<int64_t>(in.GetWide(64));
  }
  in.Skip(ones + 1);
  return ones == 0 ? 0 : FromPromField(in.Get(kWidths[ones - 1]), kWidths[ones - 1]);
}

// `in` is a copy so that it stays in registers.
absl::Status ReadXorSamples(MsbBitReader in, size_t size, std::span<Timestamp> times,
                            FloatBits* values) {
  constexpr size_t kMaxRepeats = MsbBitReader::kMaxGetBits / 2;
  SteppedNumber time{.value = times[0] = UnZigZag(GetBitVarint(in))};
  FloatBits value = values[0] = in.GetWide(64);
  XorWindowReader window;
  if (times.size() > 1) {
    times[1] = time.Advance(static_cast<int64_t>(GetBitVarint(in)));
    values[1] = value ^= window.Get(in);
  }
  for (size_t i = 2; i < times.size();) {
    // A sample that repeats the interval and the value is two zero bits.
    const size_t zeros = std::countl_zero(in.Peek());
    if (zeros < 2) {
      times[i] = time.Advance(GetXorIntervalChange(in));
      values[i++] = value ^= window.Get(in);
      continue;
    }
    const size_t repeats = std::min({zeros / 2, kMaxRepeats, times.size() - i});
    in.Skip(2 * repeats);
    for (const size_t end = i + repeats; i < end; ++i) {
      times[i] = time.Advance(0);
      values[i] = value;
    }
  }
  return CheckChunkEnd(in, size, window.ok());
}

class Xor2SampleReader {
 public:
  explicit Xor2SampleReader(MsbBitReader in) : in_(in) {}

  // `start_times` is written only if `starts` has any.
  absl::Status Read(size_t size, ChunkStartTimes starts, std::span<Timestamp> times,
                    FloatBits* values, Timestamp* start_times) {
    for (size_t i = 0; i < times.size(); ++i) {
      values[i] = i >= 2 ? GetLater() : i == 1 ? GetSecond() : GetFirst();
      times[i] = time_.value;
      if (starts.header() != 0) start_times[i] = starts.Get(i, time_.value, in_);
    }
    return CheckChunkEnd(in_, size, window_.ok());
  }

 private:
  FloatBits GetFirst() {
    time_.value = UnZigZag(GetBitVarint(in_));
    const FloatBits value = in_.GetWide(64);
    if (value != kStaleMarker) live_value_ = value;
    return value;
  }

  FloatBits GetSecond() {
    time_.Advance(static_cast<int64_t>(GetBitVarint(in_)));
    return GetValue();
  }

  FloatBits GetLater() {
    const unsigned ones = GetOnes(5);
    if (ones >= 2 && ones <= 4) {
      const unsigned width = ones == 2 ? 13 : ones == 3 ? 20 : 64;
      time_.Advance(static_cast<int64_t>(in_.GetWide(width) << (64 - width)) >> (64 - width));
      return GetValue();
    }
    time_.Advance(0);
    if (ones == 1) live_value_ ^= window_.GetChange(in_.Get(1) == 1, in_);
    return ones == 5 ? kStaleMarker : live_value_;
  }

  FloatBits GetValue() {
    const unsigned ones = GetOnes(3);
    if (ones == 3) return kStaleMarker;
    if (ones != 0) live_value_ ^= window_.GetChange(ones == 2, in_);
    return live_value_;
  }

  // A run of ones ends with a zero, unless it has `most`.
  unsigned GetOnes(unsigned most) {
    const unsigned ones = std::min<unsigned>(std::countl_one(in_.Peek()), most);
    in_.Skip(std::min(ones + 1, most));
    return ones;
  }

  MsbBitReader in_;
  SteppedNumber time_;
  XorWindowReader window_;
  FloatBits live_value_ = 0;  // The last value that was not a stale marker.
};

class HistogramSampleReader {
 public:
  // `bytes` start after the chunk's header.
  HistogramSampleReader(std::string_view bytes, bool is_float)
      : size_(bytes.size()), in_(bytes, spare_), live_{.is_float = is_float} {}

  absl::Status Read(size_t count, ResetHint first_hint, ChunkStartTimes starts,
                    PromChunkDecoder::Visit visit) {
    MR_TRY(ReadLayout());
    Histogram stale{.is_float = live_.is_float, .sum = kStaleMarker};
    for (size_t i = 0; i < count; ++i) {
      ReadRow(i == 0);
      const Timestamp start = starts.Get(i, time_.value, in_);
      MR_TRY(CheckChunkEnd(in_, size_, windows_ok_));
      Histogram& sample = live_.is_stale() ? stale : live_;
      sample.reset_hint =
          i == 0 || first_hint == ResetHint::kGauge ? first_hint : ResetHint::kNoReset;
      MR_TRY(
          visit({{&time_.value, 1}, {}, {&sample, 1}, {&start, starts.header() == 0 ? 0U : 1U}}));
    }
    return absl::OkStatus();
  }

 private:
  struct Column {
    SteppedNumber integer;
    FloatBits bits = 0;
    XorWindowReader window;
  };

  // Whether the chunk has a bit left for each of `count` things, so it is safe to allocate for.
  bool HasBitsFor(uint64_t count) const {
    return in_.bytes_read() <= size_ && count / 8 <= size_ - in_.bytes_read();
  }

  bool ReadSpans(Buckets& side) {
    const uint64_t spans = GetVarbitUnsigned(in_);
    if (!HasBitsFor(spans)) return false;
    side.spans.resize(spans);
    uint64_t buckets = 0;
    for (BucketSpan& span : side.spans) {
      const uint64_t length = GetVarbitUnsigned(in_);
      const int64_t offset = GetVarbitSigned(in_);
      span = {static_cast<int32_t>(offset), static_cast<uint32_t>(length)};
      if (span.offset != offset || span.length != length) return false;
      buckets += length;
    }
    if (!HasBitsFor(buckets)) return false;
    side.counts.resize(buckets);
    return true;
  }

  bool ReadCustomBounds() {
    const uint64_t count = GetVarbitUnsigned(in_);
    if (!HasBitsFor(count)) return false;
    live_.custom_bounds.resize(count);
    for (FloatBits& bound : live_.custom_bounds) {
      const uint64_t code = GetVarbitUnsigned(in_);
      bound = code == 0 ? in_.GetWide(64) : ToBits(static_cast<double>(code - 1) / 1000);
    }
    return true;
  }

  absl::Status ReadLayout() {
    if (const auto code = static_cast<int>(in_.Get(8)); code != 0) {
      live_.zero_threshold = code == 255 ? in_.GetWide(64) : ToBits(std::ldexp(1.0, code - 244));
    }
    const int64_t schema = GetVarbitSigned(in_);
    live_.schema = static_cast<int32_t>(schema);
    if (live_.schema != schema || !ReadSpans(live_.positive) || !ReadSpans(live_.negative) ||
        (schema == kCustomBucketsSchema && !ReadCustomBounds())) {
      return BrokenChunk("has a broken bucket layout");
    }
    // The count, the zero count, the sum, and then the buckets.
    columns_.resize(3 + live_.positive.counts.size() + live_.negative.counts.size());
    return absl::OkStatus();
  }

  uint64_t ReadNumber(Column& column, bool is_first, bool is_float, bool is_signed) {
    if (is_float) {
      column.bits ^= is_first ? in_.GetWide(64) : column.window.Get(in_);
      windows_ok_ &= column.window.ok();
      return column.bits;
    }
    if (is_first) return column.integer.value = static_cast<int64_t>(GetVarbit(is_signed, in_));
    return column.integer.Advance(GetVarbitSigned(in_));
  }

  void ReadRow(bool is_first) {
    const int64_t time_field = GetVarbitSigned(in_);
    time_.value = is_first ? time_field : time_.Advance(time_field);
    Column* column = columns_.data();
    live_.count = ReadNumber(*column++, is_first, live_.is_float, false);
    live_.zero_count = ReadNumber(*column++, is_first, live_.is_float, false);
    live_.sum = ReadNumber(*column++, is_first, true, false);
    if (live_.is_stale() && !is_first) return;
    for (std::vector<uint64_t>* counts : {&live_.positive.counts, &live_.negative.counts}) {
      for (uint64_t& count : *counts) count = ReadNumber(*column++, is_first, live_.is_float, true);
      if (!live_.is_float) std::partial_sum(counts->begin(), counts->end(), counts->begin());
    }
  }

  const size_t size_;
  MsbBitReader::Word spare_;
  MsbBitReader in_;
  Histogram live_;
  SteppedNumber time_;
  std::vector<Column> columns_;
  bool windows_ok_ = true;
};

absl::Status DecodeHistogramChunk(PromEncoding encoding, std::string_view bytes,
                                  PromChunkDecoder::Visit visit) {
  const bool has_starts = HoldsStartTimes(encoding);
  const ResetHint hint = kChunkHints[static_cast<uint8_t>(bytes[has_starts ? 0 : 2]) >> 6];
  HistogramSampleReader reader(bytes.substr(3),
                               encoding == PromEncoding::kFloatHistogram ||
                                   encoding == PromEncoding::kFloatHistogramWithStarts);
  return reader.Read(PromChunkSamples(encoding, bytes), hint,
                     ChunkStartTimes(has_starts ? bytes[2] : 0), visit);
}

}  // namespace

size_t PromChunkSamples(PromEncoding encoding, std::string_view bytes) {
  if (bytes.size() < sizeof(uint16_t)) return 0;
  return __builtin_bswap16(Load<uint16_t>(bytes.data())) & MaxPromChunkSamples(encoding);
}

absl::Status PromChunkDecoder::Decode(PromEncoding encoding, std::string_view bytes, Visit visit) {
  if (encoding < PromEncoding::kXor || encoding > PromEncoding::kFloatHistogramWithStarts) {
    return BrokenChunk(Cat("has the unknown encoding ", static_cast<int>(encoding)));
  }
  if (bytes.size() < (encoding == PromEncoding::kXor ? 2 : 3)) return BrokenChunk("has no header");
  if (PromChunkSamples(encoding, bytes) == 0) return absl::OkStatus();
  return encoding == PromEncoding::kXor || encoding == PromEncoding::kXor2
             ? DecodeFloats(encoding, bytes, visit)
             : DecodeHistogramChunk(encoding, bytes, visit);
}

absl::Status PromChunkDecoder::DecodeFloats(PromEncoding encoding, std::string_view bytes,
                                            Visit visit) {
  const size_t count = PromChunkSamples(encoding, bytes);
  const bool is_xor2 = encoding == PromEncoding::kXor2;
  const ChunkStartTimes starts(is_xor2 ? bytes[2] : 0);
  bytes.remove_prefix(is_xor2 ? 3 : 2);
  if (count / 8 > bytes.size()) return BrokenChunk("ends before its last sample");
  times_.resize(count);
  values_.resize(count);
  start_times_.resize(starts.header() == 0 ? 0 : count);
  MsbBitReader::Word spare;
  const MsbBitReader in(bytes, spare);
  MR_TRY(is_xor2 ? Xor2SampleReader(in).Read(bytes.size(), starts, times_, values_.data(),
                                             start_times_.data())
                 : ReadXorSamples(in, bytes.size(), times_, values_.data()));
  return visit({times_, values_, {}, start_times_});
}

}  // namespace millrace::codec
