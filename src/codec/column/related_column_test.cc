#include "codec/column/related_column.h"

#include <cmath>
#include <numeric>
#include <random>

#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include "codec/column/column.h"
#include "model/testing/sample_values.h"

namespace millrace::codec {
namespace {

using ValueList = std::vector<FloatBits>;

// Empty if the column is refused.
ValueList ReadColumnAt(RelatedDecoder& decoder, std::string_view page, size_t position,
                       size_t size) {
  ValueList values(size);
  ByteReader in(page.substr(position));
  decoder.Read({1, page}, in, size, values);
  return in.ok() ? values : ValueList();
}

ValueList ReadColumnAt(std::string_view page, size_t position, size_t size) {
  RelatedDecoder decoder;
  return ReadColumnAt(decoder, page, position, size);
}

std::string PageOfHex(std::string hex) {
  std::erase(hex, ' ');
  return absl::HexStringToBytes(hex);
}

struct RelatedPage {
  // Returns the bytes that the column takes.
  size_t Add(const ValueList& values, uint64_t family = 0) {
    starts.push_back(bytes.size());
    ByteBuffer alone;
    ByteBuffer rest;
    PutFloatColumn(values, alone);
    Relatives relatives;
    if (alone.size() >= RelatedEncoder::kMinColumnBytes)
      relatives = encoder.Put({starts.back(), family, values, alone.size()}, rest);
    for (Relative& relative : relatives) relative.column = starts.back() - relative.column;
    if (!rest.empty()) PutRelatives(relatives, bytes);
    bytes.append(rest.empty() ? alone : rest);
    related += !rest.empty();
    EXPECT_EQ(ReadColumnAt(bytes.view(), starts.back(), values.size()), values);
    return bytes.size() - starts.back();
  }

  RelatedEncoder encoder;
  ByteBuffer bytes;
  std::vector<size_t> starts;
  size_t related = 0;
};

// Rises by up to `most` at one sample in `one_in`.
ValueList RandomCounter(std::mt19937_64& random, size_t size, uint64_t most, uint64_t one_in = 1) {
  ValueList values;
  for (double total = 0; values.size() < size;)
    values.push_back(ToBits(total += random() % one_in == 0 ? 1 + random() % most : 0));
  return values;
}

ValueList Combined(ValueList values, double factor, const ValueList& other) {
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = ToBits(FromBits(values[i]) + factor * FromBits(other[i]));
  return values;
}

std::vector<ValueList> RandomRelatedColumns(std::mt19937_64& random) {
  const size_t size = random() % 10 == 0 ? kMaxColumnValues : 1 + random() % 200;
  const double unit = std::pow(10, static_cast<int>(random() % 24) - 9);
  std::vector<ValueList> columns = {ValueList(size)};
  while (columns.size() < 20) {
    ValueList next = Combined(columns[random() % columns.size()], unit,
                              RandomCounter(random, size, 1 << random() % 20, 1 << random() % 6));
    if (random() % 3 == 0) next = Combined(next, -1, columns[random() % columns.size()]);
    while (random() % 4 == 0) next[random() % size] = AwkwardFloat(random);
    columns.push_back(next);
  }
  return columns;
}

TEST(RelatedColumn, ReadsItsGoldenBytes) {
  const std::string page = PageOfHex(
      "0300 02506868  07 01 06 00 02 020002  07 03 0e 81 0a 0104 00  07 09 1016 40 00 00 0102");
  EXPECT_EQ(ReadColumnAt(page, 6, 3), (ValueList{ToBits(41), ToBits(53), ToBits(54)}));
  EXPECT_EQ(ReadColumnAt(page, 14, 3), (ValueList{ToBits(0.5), ToBits(0.7), ToBits(0.7)}));
  EXPECT_EQ(ReadColumnAt(page, 22, 3), (ValueList{ToBits(1) + 1, ToBits(1) + 1, ToBits(2) + 1}));
}

TEST(RelatedColumn, GivesBackEveryBitInAnyOrder) {
  size_t related = 0;
  for (uint64_t seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const std::vector<ValueList> columns = RandomRelatedColumns(random);
    RelatedPage page;
    for (const ValueList& column : columns) page.Add(column);
    RelatedDecoder decoder;
    for (int reads = 0; reads < 40; ++reads) {
      const size_t at = random() % columns.size();
      EXPECT_EQ(ReadColumnAt(decoder, page.bytes.view(), page.starts[at], columns[at].size()),
                columns[at]);
    }
    related += page.related;
  }
  EXPECT_GT(related, 400);
}

TEST(RelatedColumn, WithstandsDamage) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    std::mt19937_64 random(seed);
    const std::vector<ValueList> columns = RandomRelatedColumns(random);
    RelatedPage page;
    for (const ValueList& column : columns) page.Add(column);
    std::vector<char> exact(page.bytes.begin(), page.bytes.end());
    for (const size_t start : page.starts) {
      exact[std::min<size_t>(start + random() % 8, exact.size() - 1)] = static_cast<char>(random());
      const std::string_view bytes(exact.data(), exact.size());
      RelatedDecoder decoder;
      for (const size_t other : {start, page.starts.back()}) {
        EXPECT_EQ(ReadColumnAt(decoder, bytes, other, columns[0].size()),
                  ReadColumnAt(bytes, other, columns[0].size()));
      }
    }
  }
}

TEST(RelatedColumn, RefusesARelativeThatIsNotBeforeItAndTooManyAncestors) {
  EXPECT_EQ(ReadColumnAt(PageOfHex("0005 070100 000000"), 2, 2), ValueList());
  EXPECT_EQ(ReadColumnAt(PageOfHex("0005 070103 000000"), 2, 2), ValueList());
  std::string page = PageOfHex("0005 070102 000200");
  RelatedDecoder decoder;
  for (int ancestors = 2; ancestors <= 9; ++ancestors) {
    page += PageOfHex("070106 000200");
    const ValueList expected(ancestors <= 8 ? 2 : 0, ToBits(5 + ancestors));
    EXPECT_EQ(ReadColumnAt(page, page.size() - 6, 2), expected);
    EXPECT_EQ(ReadColumnAt(decoder, page, page.size() - 6, 2), expected);
  }
}

TEST(RelatedColumn, SpendsLittleOnWhatItsNeighboursTell) {
  std::mt19937_64 random(1);
  const ValueList used = RandomCounter(random, 500, 1 << 16);
  const ValueList cached = RandomCounter(random, 500, 1 << 10);
  RelatedPage page;
  EXPECT_GT(page.Add(used), 1000);
  EXPECT_GT(page.Add(cached), 600);
  EXPECT_LT(page.Add(Combined(used, 1, cached)), 20);
  EXPECT_LT(page.Add(Combined(ValueList(500, ToBits(1e9)), -1, cached)), 20);
  EXPECT_LT(page.Add(Combined(used, 1, RandomCounter(random, 500, 2, 20))), 60);
  EXPECT_GT(page.Add(used, /*family=*/1), 1000);

  const ValueList count = RandomCounter(random, 500, 1, 3);
  const size_t count_bytes = page.Add(count);
  EXPECT_LT(page.Add(Combined(ValueList(500), 1000, count)), count_bytes / 4);
}

}  // namespace
}  // namespace millrace::codec
