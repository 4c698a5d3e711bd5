#include "model/testing/sample_values.h"

#include <limits>
#include <numeric>

namespace millrace::inline model {
namespace {

HistogramCount Plus(bool is_float, HistogramCount count, uint64_t more) {
  return is_float ? ToBits(FromBits(count) + static_cast<double>(more) / 4) : count + more;
}

uint64_t RandomIncrease(std::mt19937_64& random) {
  if (random() % 3 == 0) return 0;
  const uint64_t bits = random() % 16 == 0 ? 40 : 4;
  return random() % (uint64_t{1} << bits);
}

// Every count is zero.
Buckets RandomLayout(std::mt19937_64& random, int32_t lowest) {
  Buckets side;
  for (uint64_t spans = random() % 4; spans > 0; --spans) {
    const auto offset = static_cast<int32_t>(random() % 4) + (side.spans.empty() ? lowest : 0);
    side.spans.push_back({offset, static_cast<uint32_t>(random() % 5)});
    side.counts.resize(side.counts.size() + side.spans.back().length);
  }
  return side;
}

void Observe(Histogram& histogram, std::mt19937_64& random) {
  const auto raise = [&](HistogramCount& count) {
    const uint64_t more = RandomIncrease(random);
    count = Plus(histogram.is_float, count, more);
    histogram.count = Plus(histogram.is_float, histogram.count, more);
  };
  if (histogram.schema != kCustomBucketsSchema) raise(histogram.zero_count);
  for (HistogramCount& count : histogram.positive.counts) raise(count);
  for (HistogramCount& count : histogram.negative.counts) raise(count);
  do {
    histogram.sum = AwkwardFloat(random);
  } while (histogram.is_stale());
}

void PrintCount(bool is_float, HistogramCount count, std::ostream* out) {
  if (is_float) {
    *out << FromBits(count);
  } else {
    *out << count;
  }
}

void PrintSide(const char* name, const Buckets& side, bool is_float, std::ostream* out) {
  if (side.spans.empty()) return;
  *out << ' ' << name << '=';
  for (const BucketSpan& span : side.spans) *out << '(' << span.offset << ',' << span.length << ')';
  for (const HistogramCount count : side.counts) PrintCount(is_float, count, &(*out << ' '));
}

}  // namespace

FloatBits AwkwardFloat(std::mt19937_64& random) {
  using Limits = std::numeric_limits<double>;
  static constexpr FloatBits kSpecial[] = {kStaleMarker,
                                           0x7ff8000000000001,
                                           0xfff8000000000000,
                                           0x7ff0000000000001,
                                           ~FloatBits{0},
                                           ToBits(0.0),
                                           ToBits(-0.0),
                                           ToBits(Limits::denorm_min()),
                                           ToBits(-Limits::denorm_min()),
                                           ToBits(Limits::min()),
                                           ToBits(Limits::max()),
                                           ToBits(Limits::lowest()),
                                           ToBits(Limits::infinity()),
                                           ToBits(-Limits::infinity()),
                                           ToBits(0x1p53),
                                           ToBits(0x1p63),
                                           ToBits(-0x1p63),
                                           ToBits(0.1 + 0.2)};
  switch (random() % 4) {
    case 0:
      return kSpecial[random() % std::size(kSpecial)];
    case 1:
      return ToBits(static_cast<double>(random() % 2000) - 1000);
    case 2:
      return ToBits(static_cast<double>(random() % 1'000'000) / 1000);
    default:
      return random();
  }
}

Histogram RandomHistogram(std::mt19937_64& random) {
  Histogram histogram;
  histogram.is_float = random() % 2 == 0;
  histogram.reset_hint = static_cast<ResetHint>(random() % 2 == 0 ? 0 : random() % 4);
  if (random() % 12 == 0) {
    histogram.sum = kStaleMarker;
    return histogram;
  }
  if (random() % 4 == 0) {
    histogram.schema = kCustomBucketsSchema;
    histogram.positive = RandomLayout(random, 0);
    double bound = random() % 2 == 0 ? -1.5 : 0;
    for (const BucketSpan& span : histogram.positive.spans) {
      for (uint32_t i = 0; i < span.offset + span.length; ++i) {
        histogram.custom_bounds.push_back(ToBits(bound));
        bound += random() % 4 == 0 ? 1.0 / 3 : 0.25;
      }
    }
  } else {
    static constexpr double kThresholds[] = {0, 0x1p-128, 0.001, 0x1p-244, 0x1p10, 0x1p11};
    histogram.schema = kMinSchema + static_cast<int32_t>(random() % (kMaxSchema - kMinSchema + 1));
    histogram.zero_threshold = ToBits(kThresholds[random() % std::size(kThresholds)]);
    histogram.positive = RandomLayout(random, -300);
    histogram.negative = RandomLayout(random, -2);
  }
  Observe(histogram, random);
  return histogram;
}

Histogram NextHistogram(const Histogram& previous, std::mt19937_64& random) {
  if (previous.is_stale() || random() % 12 == 0) return RandomHistogram(random);
  Histogram next = previous;
  if (next.reset_hint == ResetHint::kReset) next.reset_hint = ResetHint::kUnknown;
  if (next.schema != kCustomBucketsSchema && random() % 5 == 0) {
    Buckets& side = random() % 2 == 0 ? next.positive : next.negative;
    side.spans.push_back({static_cast<int32_t>(random() % 3), 1});
    side.counts.push_back(0);
  }
  Observe(next, random);
  return next;
}

Histogram HistogramOf(const std::vector<uint64_t>& counts, int32_t first) {
  Histogram histogram;
  if (!counts.empty())
    histogram.positive = {{{first, static_cast<uint32_t>(counts.size())}}, counts};
  histogram.count = std::accumulate(counts.begin(), counts.end(), uint64_t{0});
  histogram.sum = ToBits(static_cast<double>(histogram.count) * 1.5);
  return histogram;
}

Histogram AsFloatHistogram(Histogram histogram) {
  const auto convert = [](HistogramCount& count) { count = ToBits(static_cast<double>(count)); };
  histogram.is_float = true;
  convert(histogram.count);
  convert(histogram.zero_count);
  for (HistogramCount& count : histogram.positive.counts) convert(count);
  for (HistogramCount& count : histogram.negative.counts) convert(count);
  return histogram;
}

void PrintFloat(FloatBits bits, std::ostream* out) {
  *out << FromBits(bits) << "/0x" << std::hex << bits << std::dec;
}

void PrintTo(const Histogram& histogram, std::ostream* out) {
  *out << (histogram.is_float ? "{float" : "{integer")
       << " hint=" << static_cast<int>(histogram.reset_hint) << " schema=" << histogram.schema;
  PrintCount(histogram.is_float, histogram.count, &(*out << " count="));
  PrintFloat(histogram.sum, &(*out << " sum="));
  PrintCount(histogram.is_float, histogram.zero_count, &(*out << " zeros="));
  *out << " threshold=" << FromBits(histogram.zero_threshold);
  PrintSide("positive", histogram.positive, histogram.is_float, out);
  PrintSide("negative", histogram.negative, histogram.is_float, out);
  for (const FloatBits bound : histogram.custom_bounds) *out << " le=" << FromBits(bound);
  *out << '}';
}

void PrintTo(const Exemplar& exemplar, std::ostream* out) {
  PrintFloat(exemplar.value, out);
  *out << " @" << exemplar.time << ' ' << FormatLabels(exemplar.labels.view());
}

}  // namespace millrace::inline model
