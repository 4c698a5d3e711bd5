#include "api/json_text.h"

#include <array>
#include <cmath>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "api/query/query_parameters.h"
#include "api/query/search_score.h"
#include "api/reply_body.h"
#include "model/value.h"
#include "promql/parser/go_text.h"

namespace millrace::api {
namespace {

std::string SampleValueText(double value) {
  std::array<char, kJsonNumberRoom> text;
  return {text.data(), WriteSampleValue(value, text.data())};
}

TEST(JsonText, ValuesAreSpelledAsByPrometheus) {
  const std::pair<double, std::string_view> cases[] = {
      {0, "0"},
      {-0.0, "-0"},
      {-12, "-12"},
      {0.5, "0.5"},
      {100.25, "100.25"},
      {0.1 + 0.2, "0.30000000000000004"},
      {1e-4, "0.0001"},
      {9.5e-5, "0.000095"},
      {1e15 - 0.125, "999999999999999.9"},
      {1e-6, "0.000001"},
      {1e-7, "1e-07"},
      {1e21, "1e+21"},
      {1.2345678901234568e20, "123456789012345680000"},
      {0x1p53, "9007199254740992"},
      {-1.2345678901234567e-6, "-0.0000012345678901234567"},
      {5e-324, "5e-324"},
      {HUGE_VAL, "+Inf"},
      {-HUGE_VAL, "-Inf"},
      {FromBits(kStaleMarker), "NaN"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(SampleValueText(value), text);
}

TEST(JsonText, TheShortcutsGiveTheShortestDigits) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const double value =
        static_cast<double>(random() >> random() % 64) / std::pow(10, random() % 6);
    ASSERT_EQ(SampleValueText(value), promql::GoPlainFloat(value));
  }
}

TEST(JsonText, FractionsOfEverySizeHaveTheShortestDigits) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const double value = std::ldexp(1 + static_cast<double>(random() >> 12) * 0x1p-52, i % 72 - 19);
    ASSERT_EQ(SampleValueText(-value), promql::GoPlainFloat(-value));
  }
}

// These lie exactly between two shortest decimals, or at the ends of a range of digits.
TEST(JsonText, FractionsWithFewBitsAndTheirNeighboursHaveTheShortestDigits) {
  std::vector<double> values;
  for (int exponent = -5; exponent < 16; ++exponent) values.push_back(std::pow(10.0, exponent));
  for (int exponent = -19; exponent < 53; ++exponent) {
    values.push_back(std::ldexp(1, exponent));
    for (int bits = 1; bits <= 52; ++bits) {
      for (const int odd : {1, 3})
        values.push_back(std::ldexp(1 + std::ldexp(odd, -bits), exponent));
    }
  }
  for (const double value : values) {
    for (const double near : {value, std::nextafter(value, 0), std::nextafter(value, HUGE_VAL)})
      ASSERT_EQ(SampleValueText(near), promql::GoPlainFloat(near));
  }
}

TEST(JsonText, ValuesHaveTheSameTextsInABatch) {
  std::mt19937_64 random(1);
  const std::array odd = {0.0, -0.0, -7.0, 1e-7, -1e22, 0x1p53, HUGE_VAL, FromBits(kStaleMarker)};
  for (int round = 0; round < 100; ++round) {
    std::array<double, kValuesAtOnce> values = {};
    for (double& value : values) {
      const double fraction = static_cast<double>(static_cast<int64_t>(random())) / 3;
      value = random() % 2 == 0 ? odd[random() % odd.size()]
                                : std::ldexp(fraction, -static_cast<int>(random() % 90));
    }
    std::array<FormattedValue, kValuesAtOnce> texts = {};
    FormatSampleValues(values, texts.data());
    std::string_view text;
    for (size_t i = 0; i < values.size(); ++i) {
      if (texts[i].size != 0) text = {texts[i].bytes.data(), texts[i].size};
      ASSERT_EQ(text, SampleValueText(values[i]));
    }
  }
}

TEST(JsonText, SecondsHaveNoDecimalsOrThree) {
  const std::pair<Timestamp, std::string_view> cases[] = {
      {0, "0"}, {1500, "1.500"}, {-1, "-0.001"}, {kMinTime, "-9223372036854775.808"}};
  for (const auto& [time, expected] : cases) {
    std::array<char, kJsonNumberRoom> text;
    EXPECT_EQ(std::string_view(text.data(), WriteSeconds(time, text.data())), expected);
  }
}

TEST(JsonText, OnlyStringsOutsideLabelsEscapeHtml) {
  ByteBuffer json;
  AppendJsonLabels({{{"a", "<\"\t\x01é"}, {"b", "2"}}}, json);
  EXPECT_EQ(json.view(), R"({"a":"<\"\t\u0001é","b":"2"})");
  EXPECT_EQ(JsonString("<\"\t\xff"), R"("\u003c\"\t\ufffd")");
}

TEST(QueryParameters, ANameIsUnescapedOnlyIfItIsWellFormed) {
  EXPECT_EQ(UnescapeName("U__k8s_2e_pod__name_1f600_"), "k8s.pod_name😀");
  for (const char* name : {"a_2e_b", "U__a_2e", "U__a_zz_", "U___d800_"}) {
    EXPECT_EQ(UnescapeName(name), name);
  }
}

TEST(ReplyBody, GzipIsUsedOnlyIfOffered) {
  EXPECT_TRUE(AcceptsGzip("br, GZIP;q=0.5"));
  EXPECT_FALSE(AcceptsGzip("gzip;q=0, identity"));
  EXPECT_FALSE(AcceptsGzip(""));
}

TEST(SearchScorer, RanksPrefixesThenRunsThenScatteredLetters) {
  const std::string_view response_options[] = {"cpu"};
  const SearchScorer scorer(response_options, {});
  EXPECT_EQ(scorer.Score("cpu_seconds"), 1);
  EXPECT_DOUBLE_EQ(scorer.Score("node_cpu").value_or(0), (9 - 5.0 / 8) / 9 * 0.999);
  EXPECT_LT(scorer.Score("c_p_u"), scorer.Score("node_cpu"));
  EXPECT_EQ(scorer.Score("CPU"), std::nullopt);
  EXPECT_EQ(SearchScorer(response_options, {.case_sensitive = false}).Score("CPU"), 1);
}

TEST(SearchScorer, GivesTheTextbookJaroWinklerScore) {
  const std::string_view response_options[] = {"martha"};
  const SearchScorer scorer(response_options, {.jaro_winkler = true, .threshold = 0.9});
  EXPECT_NEAR(scorer.Score("marhta").value_or(0), 0.9611, 1e-4);
  EXPECT_EQ(scorer.Score("mouth"), std::nullopt);
}

}  // namespace
}  // namespace millrace::api
