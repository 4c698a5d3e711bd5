#include "model/serialization.h"

#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include "model/label_hash.h"
#include "model/testing/sample_values.h"

namespace millrace::inline model {
namespace {

std::string BytesOfHex(std::string hex) {
  std::erase(hex, ' ');
  return absl::HexStringToBytes(hex);
}

void ExpectPackedAs(const Histogram& histogram, const char* hex) {
  const std::string golden = BytesOfHex(hex);
  ByteBuffer packed;
  PackHistogram(histogram, packed);
  EXPECT_EQ(packed.view(), golden);
  for (size_t size = 0; size <= golden.size(); ++size) {
    ByteReader in(std::string_view(golden).substr(0, size));
    Histogram unpacked;
    UnpackHistogram(in, unpacked);
    EXPECT_EQ(in.ok() && unpacked == histogram, size == golden.size()) << size;
  }
}

TEST(Packing, LabelsHaveTheirGoldenBytes) {
  const std::vector<LabelView> labels = {{"a", "xy"}, {"b", "z"}};
  ByteBuffer packed;
  PackLabels(labels, packed);
  EXPECT_EQ(packed.view(), BytesOfHex("02 0161 027879 0162 017a"));
  ByteReader in(packed.view());
  std::vector<LabelView> unpacked;
  UnpackLabels(in, unpacked);
  EXPECT_TRUE(in.ok() && in.empty() && unpacked == labels);
  EXPECT_EQ(HashLabels(labels), 0x534342f0375975b3U);
}

TEST(Packing, MetadataHasItsGoldenBytes) {
  const MetricMetadata metadata = {"up", MetricType::kGauge, "Hi", "s"};
  ByteBuffer packed;
  PackMetadata(metadata, packed);
  EXPECT_EQ(packed.view(), BytesOfHex("027570 02 024869 0173"));
  ByteReader in(packed.view());
  EXPECT_TRUE(UnpackMetadata(in) == metadata && in.ok() && in.empty());
}

TEST(Packing, StoredLabelsMustBeCanonical) {
  const auto is_read = [](std::vector<LabelView> labels) {
    ByteBuffer packed;
    PackLabels(labels, packed);
    ByteReader in(packed.view());
    UnpackCanonicalLabels(in, labels);
    return in.ok();
  };
  EXPECT_TRUE(is_read({}));
  EXPECT_TRUE(is_read({{"a", "1"}, {"b", "1"}}));
  EXPECT_FALSE(is_read({{"b", "1"}, {"a", "1"}}));
  EXPECT_FALSE(is_read({{"a", "1"}, {"a", "2"}}));
  for (const std::string_view text : {"", "\xff"}) {
    EXPECT_FALSE(is_read({{text, "1"}}));
    EXPECT_FALSE(is_read({{"a", text}}));
  }
}

TEST(Packing, StoredMetadataMustHaveAKnownTypeAndBeText) {
  for (const MetadataView entry : {MetadataView{"a", static_cast<MetricType>(8)},
                                   {.family = "\xff"},
                                   {.help = "\xff"},
                                   {.unit = "\xff"}}) {
    ByteBuffer packed;
    PackMetadata(entry, packed);
    ByteReader in(packed.view());
    UnpackMetadata(in);
    EXPECT_FALSE(in.ok());
  }
}

TEST(Packing, IntegerHistogramsHaveTheirGoldenBytes) {
  const Histogram first = {.schema = -1,
                           .zero_threshold = ToBits(2),
                           .zero_count = 1,
                           .count = 10,
                           .sum = ToBits(1),
                           .positive = {{{2, 3}}, {3, 1, 1}},
                           .negative = {{{-1, 1}}, {4}}};
  ExpectPackedAs(first, "00 14 02 000000000000f03f 01 40 00 010403 060300 010101 08");
}

TEST(Packing, FloatHistogramsHaveTheirGoldenBytes) {
  const Histogram first = {.is_float = true,
                           .reset_hint = ResetHint::kGauge,
                           .schema = kCustomBucketsSchema,
                           .count = ToBits(2),
                           .positive = {{{0, 1}}, {ToBits(2)}},
                           .custom_bounds = {ToBits(2)}};
  ExpectPackedAs(first, "07 40 00 0000000000000000 69 00 0140 010001 40 00");
}

TEST(Packing, GivesBackAnySequenceOfHistograms) {
  std::mt19937_64 random(1);
  Histogram previous;
  Histogram unpacked;
  for (int i = 0; i < 2000; ++i) {
    const Histogram next = i == 0 ? RandomHistogram(random) : NextHistogram(previous, random);
    ByteBuffer packed;
    PackHistogram(next, packed);
    ByteReader in(packed.view());
    UnpackHistogram(in, unpacked);
    ASSERT_TRUE(in.ok() && in.empty()) << i;
    ASSERT_EQ(unpacked, next) << i;
    previous = next;
  }
}

}  // namespace
}  // namespace millrace::inline model
