#include "codec/testing/prom_decoder.h"

#include <cmath>
#include <numeric>
#include <stdexcept>

namespace millrace {
namespace {

class PromBitReader {
 public:
  explicit PromBitReader(std::string_view bytes) : bytes_(bytes) {}

  uint64_t Bits(unsigned count) {
    uint64_t value = 0;
    for (; count > 0; --count, ++at_) {
      value = value << 1 | (static_cast<uint8_t>(bytes_.at(at_ / 8)) >> (7 - at_ % 8) & 1);
    }
    return value;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const uint64_t byte = Bits(8);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  // A run of ones picks the width.
  uint64_t Prefixed(std::initializer_list<unsigned> widths, bool is_signed) {
    const unsigned* width = widths.begin();
    while (width + 1 != widths.end() && Bits(1) == 1) ++width;
    const uint64_t value = Bits(*width);
    if (!is_signed || *width == 0 || *width == 64) return value;
    return value > uint64_t{1} << (*width - 1) ? value - (uint64_t{1} << *width) : value;
  }
  uint64_t Varbit(bool is_signed) { return Prefixed({0, 3, 6, 9, 12, 18, 25, 56, 64}, is_signed); }

  void ExpectEnd() {
    if (Bits((8 - at_ % 8) % 8) != 0 || at_ / 8 != bytes_.size()) {
      throw std::runtime_error("the chunk goes on after its last sample");
    }
  }

 private:
  std::string_view bytes_;
  size_t at_ = 0;
};

struct DecodedNumber {
  void AddStepChange(uint64_t change) { value += step += change; }

  void ReadXor(PromBitReader& in) {
    if (in.Bits(1) == 0) return;
    if (in.Bits(1) == 1) {
      leading = in.Bits(5);
      width = (in.Bits(6) + 63) % 64 + 1;
    }
    value ^= in.Bits(width) << (64 - leading - width);
  }

  uint64_t value = 0;
  uint64_t step = 0;
  unsigned leading = 0;
  unsigned width = 64;
};

std::vector<PromSample> DecodeXorSamples(PromBitReader& in, size_t count) {
  std::vector<PromSample> samples;
  DecodedNumber time;
  DecodedNumber value;
  for (size_t i = 0; i < count; ++i) {
    if (i == 0) {
      time.value = UnZigZag(in.Varint());
      value.value = in.Bits(64);
    } else {
      time.AddStepChange(i == 1 ? in.Varint() : in.Prefixed({0, 14, 17, 20, 64}, true));
      value.ReadXor(in);
    }
    samples.push_back({static_cast<Timestamp>(time.value), value.value});
  }
  return samples;
}

// Every count is zero.
Histogram DecodeChunkLayout(PromBitReader& in) {
  Histogram layout;
  if (const auto code = static_cast<int>(in.Bits(8)); code != 0) {
    layout.zero_threshold = code == 255 ? in.Bits(64) : ToBits(std::ldexp(1.0, code - 244));
  }
  layout.schema = static_cast<int32_t>(in.Varbit(true));
  for (Buckets* side : {&layout.positive, &layout.negative}) {
    side->spans.resize(in.Varbit(false));
    for (BucketSpan& span : side->spans) {
      span.length = in.Varbit(false);
      span.offset = static_cast<int32_t>(in.Varbit(true));
      side->counts.resize(side->counts.size() + span.length);
    }
  }
  if (layout.schema == kCustomBucketsSchema) layout.custom_bounds.resize(in.Varbit(false));
  for (FloatBits& bound : layout.custom_bounds) {
    const uint64_t code = in.Varbit(false);
    bound = code == 0 ? in.Bits(64) : ToBits(static_cast<double>(code - 1) / 1000);
  }
  return layout;
}

std::vector<PromSample> DecodeHistogramSamples(PromBitReader& in, size_t count, bool is_float) {
  const bool gauge = in.Bits(8) == 0b1100'0000;
  const Histogram layout = DecodeChunkLayout(in);
  // The time, the count, the zero count, the sum, and then the buckets.
  std::vector<DecodedNumber> numbers(4 + layout.positive.counts.size() +
                                     layout.negative.counts.size());
  std::vector<PromSample> samples;
  for (size_t i = 0; i < count; ++i) {
    size_t column = 0;
    const auto read = [&](bool as_float, bool is_signed) {
      DecodedNumber& number = numbers[column++];
      if (i == 0) {
        number.value = as_float ? in.Bits(64) : in.Varbit(is_signed);
      } else {
        as_float ? number.ReadXor(in) : number.AddStepChange(in.Varbit(true));
      }
      return number.value;
    };
    const auto time = static_cast<Timestamp>(read(false, true));
    Histogram histogram = layout;
    histogram.count = read(is_float, false);
    histogram.zero_count = read(is_float, false);
    histogram.sum = read(true, false);
    if (histogram.is_stale()) histogram = {.sum = kStaleMarker};
    for (std::vector<uint64_t>* counts : {&histogram.positive.counts, &histogram.negative.counts}) {
      for (uint64_t& bucket : *counts) bucket = read(is_float, true);
      if (!is_float) std::partial_sum(counts->begin(), counts->end(), counts->begin());
    }
    histogram.is_float = is_float;
    if (i > 0) histogram.reset_hint = ResetHint::kNoReset;
    if (gauge) histogram.reset_hint = ResetHint::kGauge;
    samples.push_back({time, 0, std::move(histogram)});
  }
  return samples;
}

Buckets FilledBuckets(const Buckets& side) {
  Buckets filled;
  int64_t gap = 0;
  auto count = side.counts.begin();
  for (const BucketSpan& span : side.spans) {
    gap += span.offset;
    for (uint32_t i = 0; i < span.length; ++i, ++count) {
      if (*count == 0) {
        ++gap;
        continue;
      }
      filled.spans.push_back({static_cast<int32_t>(std::exchange(gap, 0)), 1});
      filled.counts.push_back(*count);
    }
  }
  return filled;
}

}  // namespace

std::vector<PromSample> DecodePromChunk(PromEncoding encoding, std::string_view bytes) {
  PromBitReader in(bytes);
  const size_t count = in.Bits(16);
  std::vector<PromSample> samples =
      encoding == PromEncoding::kXor
          ? DecodeXorSamples(in, count)
          : DecodeHistogramSamples(in, count, encoding == PromEncoding::kFloatHistogram);
  in.ExpectEnd();
  return samples;
}

Histogram ChunkEssence(Histogram histogram) {
  if (histogram.is_stale()) return {.is_float = histogram.is_float, .sum = kStaleMarker};
  if (histogram.reset_hint != ResetHint::kGauge) histogram.reset_hint = ResetHint::kUnknown;
  histogram.positive = FilledBuckets(histogram.positive);
  histogram.negative = FilledBuckets(histogram.negative);
  return histogram;
}

}  // namespace millrace
