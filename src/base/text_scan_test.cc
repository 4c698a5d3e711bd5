#include "base/text_scan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace millrace::inline base {
namespace {

TEST(TakeUntil, TakesTheRestWhereNoSeparatorIsLeft) {
  std::string_view rest = "a,,b";
  EXPECT_EQ(TakeUntil(rest, ','), "a");
  EXPECT_EQ(TakeUntil(rest, ','), "");
  EXPECT_EQ(TakeUntil(rest, ','), "b");
  EXPECT_EQ(rest, "");
}

TEST(CountCharacters, CountsACodePointOfAnyLengthOnce) { EXPECT_EQ(CountCharacters("aé€😀"), 4); }

TEST(ParseInt, TakesOnlyAWholeTextThatFits) {
  EXPECT_EQ(ParseInt<uint16_t>("65535"), 65535);
  EXPECT_EQ(ParseInt<int64_t>("-7"), -7);
  for (const char* text : {"", "65536", "-1", "+1", " 1", "1 ", "1.0", "0x1"})
    EXPECT_EQ(ParseInt<uint16_t>(text), std::nullopt) << text;
}

TEST(ParseListenAddress, ReadsANameAnIpv6AddressOrNoHost) {
  using testing::FieldsAre;
  using testing::Optional;
  EXPECT_THAT(ParseListenAddress("localhost:80"), Optional(FieldsAre("localhost", 80)));
  EXPECT_THAT(ParseListenAddress("[::1]:0"), Optional(FieldsAre("::1", 0)));
  EXPECT_THAT(ParseListenAddress(":9201"), Optional(FieldsAre(std::nullopt, 9201)));
  EXPECT_THAT(ParseListenAddress("[]:1"), Optional(FieldsAre("", 1)));
  for (const char* text : {"", "9201", "localhost:", "localhost:http", "[::1]", "a:65536"})
    EXPECT_FALSE(ParseListenAddress(text).has_value()) << text;
}

}  // namespace
}  // namespace millrace::inline base
