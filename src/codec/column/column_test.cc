#include "codec/column/column.h"

#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "codec/column/histogram_column.h"
#include "codec/column/time_column.h"
#include "model/testing/sample_values.h"

namespace millrace::codec {
namespace {

using IntegerList = std::vector<int64_t>;
using FloatList = std::vector<FloatBits>;
using HistogramList = std::vector<Histogram>;

void PutAnyColumn(const IntegerList& values, ByteBuffer& out) { PutIntegerColumn(values, out); }
void PutAnyColumn(const FloatList& values, ByteBuffer& out) { PutFloatColumn(values, out); }
void PutAnyColumn(const HistogramList& values, ByteBuffer& out) { PutHistogramColumn(values, out); }
void ReadAnyColumn(ByteReader& in, IntegerList& out) { ReadIntegerColumn(in, out); }
void ReadAnyColumn(ByteReader& in, FloatList& out) { ReadFloatColumn(in, out); }
void ReadAnyColumn(ByteReader& in, HistogramList& out) { ReadHistogramColumn(in, out); }

// Reads from memory of the exact size, so that a sanitizer sees any read past the end.
template <typename List>
bool DecodeColumn(std::string_view bytes, List& out) {
  const std::vector<char> exact(bytes.begin(), bytes.end());
  ByteReader in({exact.data(), exact.size()});
  ReadAnyColumn(in, out);
  return in.ok() && in.empty();
}

template <typename List>
void ExpectFirstValues(std::string_view bytes, const List& values) {
  for (size_t wanted = 0; wanted < values.size(); wanted += 1 + wanted * 2 / 3) {
    List decoded(values.size());
    ByteReader in(bytes);
    if constexpr (std::is_same_v<List, FloatList>) {
      ReadFirstFloats(in, wanted, decoded);
    } else {
      ReadFirstIntegers(in, wanted, decoded);
    }
    ASSERT_TRUE(in.ok() && std::equal(values.begin(), values.begin() + wanted, decoded.begin()))
        << "the first " << wanted;
  }
}

// Also checks that the values come back.
template <typename List>
std::string EncodeColumn(const List& values) {
  ByteBuffer bytes;
  PutAnyColumn(values, bytes);
  List decoded(values.size());
  EXPECT_TRUE(DecodeColumn(bytes.view(), decoded));
  EXPECT_EQ(decoded, values);
  if constexpr (!std::is_same_v<List, HistogramList>) ExpectFirstValues(bytes.view(), values);
  return std::string(bytes.view());
}

template <typename List>
void ExpectToDecode(std::string hex, const List& expected) {
  SCOPED_TRACE(hex);
  std::erase(hex, ' ');
  List decoded(expected.size());
  EXPECT_TRUE(DecodeColumn(absl::HexStringToBytes(hex), decoded));
  EXPECT_EQ(decoded, expected);
}

IntegerList IntegersFrom(size_t count, const std::function<int64_t(int64_t)>& value) {
  IntegerList values;
  for (size_t i = 0; i < count; ++i) values.push_back(value(i));
  return values;
}

FloatList FloatsFrom(size_t count, const std::function<double(int64_t)>& value) {
  FloatList values;
  for (size_t i = 0; i < count; ++i) values.push_back(ToBits(value(i)));
  return values;
}

size_t RandomColumnLength(std::mt19937_64& random) {
  return random() % 20 == 0 ? kMaxColumnValues - random() % 2 : random() % (2 << random() % 9);
}

IntegerList RandomIntegerColumn(std::mt19937_64& random) {
  const uint64_t factor = random() % 2 == 0 ? 1 : random() >> random() % 64;
  const uint64_t centre = random() % 2 == 0 ? 0 : random() >> random() % 64;
  const uint64_t one_in = random() % 2 == 0 ? 1 : 1 + random() % 30;
  const unsigned shift = random() % 64;
  const bool mixed_widths = random() % 3 == 0;
  const uint64_t order = random() % 3;
  std::array<uint64_t, 3> sums = {};
  return IntegersFrom(RandomColumnLength(random), [&](int64_t) {
    const int64_t noise = static_cast<int64_t>(random()) >> (mixed_widths ? random() % 64 : shift);
    sums[0] = centre + (random() % one_in == 0 ? factor * noise : 0);
    sums[1] += sums[0];
    sums[2] += sums[1];
    return static_cast<int64_t>(sums[order]);
  });
}

FloatList RandomFloatColumn(std::mt19937_64& random) {
  const double scale = std::pow(10, random() % 25);
  const uint64_t awkward_one_in = 1 << random() % 10;
  const uint64_t changes_one_in = 1 << random() % 3 * 2;
  const bool sums = random() % 2 == 0;
  FloatList values;
  double value = 0;
  for (const int64_t digits : RandomIntegerColumn(random)) {
    if (random() % changes_one_in == 0) value = (sums ? value : 0) + digits / scale;
    values.push_back(random() % awkward_one_in == 0 ? AwkwardFloat(random) : ToBits(value));
  }
  return values;
}

HistogramList RandomHistogramColumn(std::mt19937_64& random) {
  HistogramList histograms = {RandomHistogram(random)};
  for (size_t tries = random() % 60; tries > 0; --tries) {
    Histogram next = NextHistogram(histograms.back(), random);
    if (next.is_float == histograms[0].is_float) histograms.push_back(std::move(next));
  }
  return histograms;
}

template <typename List>
void ExpectRoundTrips(List (*make)(std::mt19937_64&), uint64_t seeds) {
  for (uint64_t seed = 0; seed < seeds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    EncodeColumn(make(random));
  }
}

// Readings that drift, with noise that is even or a bell, and a few outliers.
IntegerList RandomReadings(std::mt19937_64& random) {
  const double noise = std::exp2(static_cast<double>(random() % 100) / 4 - 1);
  const double drift = random() % 2 == 0 ? 0 : noise / static_cast<double>(1 + random() % 4);
  const bool is_even = random() % 3 == 0;
  const uint64_t factor = random() % 2 == 0 ? 1 : 1 + random() % 5000;
  std::normal_distribution<double> bell;
  double level = 0;
  return IntegersFrom(60 + random() % 500, [&](int64_t) {
    level += drift * bell(random);
    const double error = is_even ? static_cast<double>(random() % 1000) / 200 : bell(random);
    const double outlier = random() % 300 == 0 ? 30 * bell(random) : 0;
    return static_cast<int64_t>(factor * std::llround(level + noise * (error + outlier)));
  });
}

// Each rests for a while at one of a few values.
FloatList RandomQuantiles(std::mt19937_64& random) {
  const FloatList levels = FloatsFrom(2 + random() % 200, [&](int64_t) {
    return random() % 50 == 0 ? FromBits(AwkwardFloat(random)) : random() % 1'000'000'000 / 1e9;
  });
  FloatList values = {levels[0]};
  for (size_t count = RandomColumnLength(random); values.size() < count;)
    values.push_back(random() % 3 == 0 ? levels[random() % levels.size()] : values.back());
  return values;
}

// Corrupted bytes may or may not decode. The point is that the sanitizers find no bad memory
// access.
template <typename List>
void ExpectToWithstandDamage(List (*make)(std::mt19937_64&), uint64_t seeds) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    std::mt19937_64 random(seed);
    List values = make(random);
    std::string bytes = EncodeColumn(values);
    if (bytes.empty()) continue;
    EXPECT_FALSE(DecodeColumn(bytes.substr(0, random() % bytes.size()), values)) << seed;
    for (int change = 0; change < 10; ++change) {
      const size_t reach = std::min<size_t>(bytes.size(), 4 << change);
      bytes[random() % reach] = static_cast<char>(random() % 2 == 0 ? random() % 8 : random());
      DecodeColumn(bytes, values);
    }
  }
}

TEST(IntegerColumn, ReadsTheGoldenBytesOfEveryEncoding) {
  ExpectToDecode("00", IntegerList{0, 0, 0});
  ExpectToDecode("01 05", IntegerList{-3, -3});
  ExpectToDecode("02 02 03 d804", IntegerList{1, -2, 300});
  ExpectToDecode("03 14 05 03 1d40", IntegerList{10, 45, 20, 30});
  ExpectToDecode("04 c801 0a 01 7d 03 21d298 a4", IntegerList{90, 100, 240, 100, 110});
  ExpectToDecode("05 0e 02 020202 020103", IntegerList{7, -1, 7, -2, 7});
  ExpectToDecode("06 14 06 02 01 04", IntegerList{10, 11, 14, 19, 26});
  ExpectToDecode("07 00 01 02 e680", IntegerList{3, 13});
  ExpectToDecode("07 14 05 80 a4", IntegerList{10, 5, 15});
  ExpectToDecode("08 ac02 06000102 02040006", IntegerList{2, 300, 603});
  ExpectToDecode("09 00 01 08 01 90 00 123456789a", IntegerList{65, 68, 68, 63});
  ExpectToDecode("0a 14 03 08 02100302", IntegerList{10, 34, 16, 22});
}

// The tables are part of the format.
TEST(IntegerColumn, ReadsFixedNumbersWithEveryShape) {
  std::string stream(4000, 0);
  std::ranges::generate(stream, std::minstd_rand(1));
  uint64_t hash = 0;
  for (char shape = 0; shape <= 79; ++shape) {
    std::string bytes = {9, 0, 1, shape, 0};
    if (shape < 16) bytes += std::string(1, 100) + std::string(100, 5);  // Each escape is -3.
    bytes += stream;
    ByteReader in(bytes);
    IntegerList values(1000);
    ReadIntegerColumn(in, values);
    ASSERT_EQ(in.ok(), shape < 79);
    if (!in.ok()) break;
    for (const int64_t value : values) hash = hash * 31 + value;
  }
  EXPECT_EQ(hash, 17047297758390207789U);
}

TEST(FloatColumn, ReadsTheGoldenBytesOfEveryEncoding) {
  ExpectToDecode("00 2a", FloatList{ToBits(42), ToBits(42)});
  ExpectToDecode("01 020000000000f07f", FloatList{kStaleMarker, kStaleMarker});
  ExpectToDecode("02 02 02 01", FloatList{1, UINT64_MAX});
  ExpectToDecode("03 02 02 32 05", FloatList{ToBits(0.25), ToBits(-0.03)});
  ExpectToDecode("04 01 020206 020002", FloatList{ToBits(0.1), ToBits(0.1 + 0.2)});
  ExpectToDecode("05 01 0102 0300 020204", FloatList{ToBits(1), ToBits(1), ToBits(2)});
  ExpectToDecode("06 01 0102 01ffffffffffffffffff01 0007",
                 FloatList{ToBits(7), ToBits(-0.0), ToBits(7)});
  ExpectToDecode("08 0200000402 0300 020a0e",
                 FloatList{ToBits(5), ToBits(7), ToBits(5), ToBits(7)});
}

TEST(HistogramColumn, ReadsItsGoldenBytes) {
  const Histogram first = {.schema = 1, .count = 3, .sum = ToBits(5), .positive = {{{2, 1}}, {3}}};
  const Histogram second = {.reset_hint = ResetHint::kNoReset,
                            .schema = 1,
                            .zero_threshold = ToBits(2),
                            .zero_count = 1,
                            .count = 9,
                            .sum = ToBits(5),
                            .positive = {{{1, 2}}, {1, 4}},
                            .negative = {{{-1, 1}}, {2}}};
  ExpectToDecode(
      "00 0100 020000 010401 00 024000 010202 010101 0102 020608 0104 020002 020002 0005 020004",
      HistogramList{first, second});
}

TEST(IntegerColumn, GivesBackAnyValues) {
  ExpectRoundTrips(RandomIntegerColumn, 2000);
  ExpectRoundTrips(RandomReadings, 500);
  for (const size_t count : {2, 11, 12, 100}) {
    EncodeColumn(IntegersFrom(count, [](int64_t i) { return i % 2 == 0 ? INT64_MIN : INT64_MAX; }));
    EncodeColumn(IntegersFrom(count, [](int64_t i) { return i % 3 == 0 ? INT64_MIN : 0; }));
  }
}

TEST(IntegerColumn, KeepsCodesShortEnoughForTheMostSkewedCounts) {
  IntegerList values;
  for (size_t count = 1, next = 1, bit = 0; bit < 15; ++bit) {
    values.insert(values.end(), count, (int64_t{1} << 2 * bit) + 1);
    count = std::exchange(next, next + count);
  }
  std::shuffle(values.begin(), values.end(), std::mt19937_64(1));
  EXPECT_LT(EncodeColumn(values).size(), values.size() * 4);
}

// Also checks that the times come back.
size_t SizeOfTimeColumn(const IntegerList& times) {
  ByteBuffer bytes;
  PutTimeColumn(times, bytes);
  IntegerList decoded(times.size());
  EXPECT_TRUE(DecodeColumn(bytes.view(), decoded));
  EXPECT_EQ(decoded, times);
  ExpectFirstValues(bytes.view(), times);
  return bytes.size();
}

TEST(TimeColumn, GivesBackAnyTimes) {
  for (uint64_t seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(Cat("seed ", seed));
    std::mt19937_64 random(seed);
    const int64_t step = 1 + (random() >> (24 + random() % 40));
    const uint64_t jitter = 1 + (random() >> (24 + random() % 40));
    const int64_t start = std::array{INT64_MIN, int64_t{0}, INT64_MAX - 2000 * step}[seed % 3];
    IntegerList times = IntegersFrom(1 + random() % 300, [&](int64_t i) {
      return WrappingAdd(start, i * step + static_cast<int64_t>(random() % jitter));
    });
    if (seed % 5 == 0) times = RandomIntegerColumn(random);
    std::ranges::sort(times);
    SizeOfTimeColumn(times);
  }
}

TEST(TimeColumn, PaysForJitterOnceAndForDriftNoMoreThanDifferencesDo) {
  std::mt19937_64 random(1);
  int64_t slot = 0;
  const auto scheduled = [&](int64_t) {
    return (slot += random() % 100 == 0 ? 3 : 1) * 300'000 + 1000 * (random() % 4);
  };
  EXPECT_LE(SizeOfTimeColumn(IntegersFrom(1000, scheduled)), 1000 * 2 / 8 + 40);
  const auto with_outages = [&](int64_t i) {
    return (i + i / 250 * 280) * 300'000 + 1000 * (random() % 8);
  };
  for (int run = 0; run < 10; ++run)
    EXPECT_LE(SizeOfTimeColumn(IntegersFrom(1000, with_outages)), 1000 * 3 / 8 + 40);
  int64_t time = 0;
  const IntegerList drifting =
      IntegersFrom(1000, [&](int64_t) { return time += 300'000 + random() % 256; });
  EXPECT_EQ(SizeOfTimeColumn(drifting), EncodeColumn(drifting).size());
}

TEST(FloatColumn, GivesBackEveryBit) {
  ExpectRoundTrips(RandomFloatColumn, 2000);
  ExpectRoundTrips(RandomQuantiles, 300);
  EncodeColumn(FloatsFrom(100, [](int64_t i) { return i == 50 ? -0.0 : i == 70 ? 0.5 : i; }));
}

TEST(FloatColumn, GivesBackIntegersOnBothSidesOfEachPowerOfTwo) {
  for (int power = 48; power < 66; ++power) {
    for (const double sign : {-1, 1}) {
      EncodeColumn(FloatsFrom(9, [&](int64_t i) { return sign * (std::ldexp(1, power) + i - 4); }));
    }
  }
}

TEST(HistogramColumn, RefusesALayoutThatNoHistogramCanHave) {
  const Buckets two = {{{0, 2}}, {0, 0}};
  for (const Histogram& invalid : {Histogram{.schema = kMaxSchema + 1},
                                   {.schema = kMinSchema - 1},
                                   {.schema = kCustomBucketsSchema, .positive = two},
                                   {.positive = {{{INT32_MAX, 2}}, {0, 0}}},
                                   {.custom_bounds = {0}}}) {
    ByteBuffer bytes;
    PutHistogramColumn({&invalid, 1}, bytes);
    HistogramList read(1);
    EXPECT_FALSE(DecodeColumn(std::string(bytes.view()), read));
  }
}

TEST(HistogramColumn, GivesBackEveryField) { ExpectRoundTrips(RandomHistogramColumn, 200); }

TEST(Columns, WithstandDamage) {
  ExpectToWithstandDamage(RandomIntegerColumn, 500);
  ExpectToWithstandDamage(RandomFloatColumn, 500);
  ExpectToWithstandDamage(RandomReadings, 200);
  ExpectToWithstandDamage(RandomQuantiles, 200);
  ExpectToWithstandDamage(RandomHistogramColumn, 100);
}

TEST(Columns, RefuseUnknownTagsAndEndlessNesting) {
  IntegerList integers(100);
  FloatList floats(100);
  EXPECT_FALSE(DecodeColumn("\x0b", integers));
  EXPECT_FALSE(DecodeColumn("\x07", floats));
  EXPECT_FALSE(DecodeColumn("\x09", floats));
  EXPECT_FALSE(DecodeColumn("\x08\x01\x02", floats)) << "it recalls a value before the first";
  EXPECT_FALSE(DecodeColumn(std::string(200, '\x06'), integers));
}

TEST(FloatColumn, SpendsAFewBytesOnAConstantOrASteadyCounter) {
  EXPECT_LE(EncodeColumn(FloatsFrom(1000, [](int64_t) { return 1; })).size(), 2);
  EXPECT_LE(EncodeColumn(FloatsFrom(1000, [](int64_t i) { return i * 15 / 100.0; })).size(), 6);
  EXPECT_LE(EncodeColumn(FloatsFrom(1000, [](int64_t i) { return i < 700 ? 3 : 8; })).size(), 12);
}

TEST(FloatColumn, SpendsLittleMoreThanTheEntropyOfTheSteps) {
  std::mt19937_64 random(1);
  int64_t pages = 1 << 20;
  const auto bytes = [&](int64_t) { return 4096 * (pages += random() % 256); };
  EXPECT_LE(EncodeColumn(FloatsFrom(1000, bytes)).size(), 1020);

  double sum = 0;
  const auto seconds = [&](int64_t) { return sum += (1 + random() % 256) / 1e6; };
  EXPECT_LE(EncodeColumn(FloatsFrom(1000, seconds)).size(), 1250);

  const auto narrow = [&](int64_t) { return 1 + static_cast<float>(random() % 65536) / 77777; };
  EXPECT_LE(EncodeColumn(FloatsFrom(1000, narrow)).size(), 3000);
}

TEST(Columns, SpendFractionsOfBitsOnNoise) {
  std::mt19937_64 random(1);
  const auto bits_each = [](const auto& values) {
    return 8.0 * EncodeColumn(values).size() / values.size();
  };
  EXPECT_LT(bits_each(IntegersFrom(2000, [&](int64_t) { return random() % 6; })), 2.64);

  // The entropy is 5.73 bits. That of the steps alone is 6.11.
  std::normal_distribution<double> bell;
  double level = 0;
  const auto reading = [&](int64_t) {
    return std::round((level += 2.8 * bell(random)) + 11.3 * bell(random)) / 10 + 0.0;
  };
  EXPECT_LT(bits_each(FloatsFrom(2000, reading)), 5.87);

  // A third of the steps are 0, and their entropy is 1.58 bits.
  int64_t digits = 1000;
  const auto slow = [&](int64_t) { return (digits += random() % 3 - 1) / 100.0; };
  EXPECT_LT(bits_each(FloatsFrom(2000, slow)), 1.65);
}

TEST(FloatColumn, PaysOnceForAValueThatComesBack) {
  std::mt19937_64 random(1);
  const FloatList levels = FloatsFrom(8, [&](int64_t) { return random() % 1'000'000'000 / 1e9; });
  FloatBits level = 0;
  const auto quantile = [&](int64_t i) {
    return FromBits(level = i % 5 == 0 ? levels[random() % levels.size()] : level);
  };
  EXPECT_LE(EncodeColumn(FloatsFrom(1000, quantile)).size(), 200);
}

TEST(FloatColumn, PaysForStaleMarkersAndOutliersOneByOne) {
  std::mt19937_64 random(1);
  FloatList values = FloatsFrom(1000, [&](int64_t) { return random() % 256 / 100.0; });
  const size_t clean = EncodeColumn(values).size();
  for (const size_t at : {0, 31, 500, 999}) values[at] = kStaleMarker;
  values[94] = ToBits(M_PI);
  values[700] = ToBits(1e300);
  EXPECT_LE(EncodeColumn(values).size(), clean + 6 * 20);
}

TEST(HistogramColumn, SpendsNothingOnBucketsThatRestWhileTheLayoutGrows) {
  HistogramList histograms;
  std::vector<uint64_t> counts(20, 1000);
  for (int i = 0; i < 1000; ++i) {
    if (i % 100 == 99) counts.push_back(1);
    histograms.push_back(HistogramOf(counts));
  }
  EXPECT_LE(EncodeColumn(histograms).size(), 300);
}

}  // namespace
}  // namespace millrace::codec
