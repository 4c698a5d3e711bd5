#include <algorithm>
#include <random>

#include "base/testing/status_matchers.h"
#include "model/selector_text.h"
#include "promql/parser/parser.h"

namespace millrace::promql {
namespace {

// The manifest stores a checksum of these spellings, in this order of matchers.
TEST(SelectorText, IsFormattedAsInEveryRelease) {
  const std::pair<const char*, const char*> cases[] = {
      {" job:up ", R"({__name__="job:up"})"},
      {"{}", "{}"},
      {R"({env=""})", R"({env=""})"},
      {R"(up { z = 'x' , b!~`\d` , })", R"({__name__="up", z="x", b!~"\\d"})"},
      {R"({z="x", "up"})", R"({z="x", __name__="up"})"},
      {R"(up{__name__=~"u."})", R"({__name__="up", __name__=~"u."})"},
      {R"({"a.b", "c d"!="\x41b\101\u00e9\t"})", R"({__name__="a.b", "c d"!="AbAé\u0009"})"}};
  for (const auto& [text, formatted] : cases) {
    EXPECT_EQ(FormatSelector(Must(ParseSelector(text))), formatted);
  }
}

TEST(SelectorText, HasTheMatchersOfTheSameQuery) {
  const auto sorted = [](Selector selector) {
    std::ranges::sort(selector, {}, &Matcher::name);
    return FormatSelector(selector);
  };
  for (const char* text :
       {"a:b", "sum", "offset{by='x'}", "# Why.\nup{ # Which.\n a='#'} # End."}) {
    EXPECT_EQ(sorted(Must(ParseSelector(text))), sorted(Must(ParseQuery(text, {}))->matchers));
  }
}

TEST(SelectorText, IsRefusedInTheWordsOfTheSameQuery) {
  for (const char* text : {"a{", "a{b}", "a{b=c}", "a{b='c' d='e'}", "a{b=~'('}", R"(a{b="\?"})",
                           R"(a{b="\0"})", "a{b='c}", "a{b='\n'}", "a{b='\xff'}", "a b", "on"}) {
    EXPECT_FALSE(ParseSelector(text).ok()) << text;
    EXPECT_EQ(ParseSelector(text).status(), ParseQuery(text, {}).status());
  }
}

TEST(SelectorText, IsNoOtherExpression) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "unexpected end of input"},
      {"up[5m]", R"(1:3: parse error: unexpected "[")"},
      {"up offset 1m", "1:4: parse error: unexpected <offset>"},
      {"sum(up)", R"(1:4: parse error: unexpected "(")"},
      {"NaN", "1:1: parse error: unexpected number"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(ParseSelector(text), FailsWith(absl::StatusCode::kInvalidArgument, cause));
  }
}

TEST(SelectorText, RoundTripsAnyNameAndValue) {
  std::mt19937_64 random(1);
  const auto text = [&] {
    constexpr std::string_view kPieces[] = {"a", "1",  "x", ":", "\"",   "'",        "`",      "\\",
                                            "}", "\n", " ", "é", "\x7f", "\xc2\x85", {"\0", 1}};
    std::string made;
    for (uint64_t i = random() % 5; i > 0; --i) made += kPieces[random() % std::size(kPieces)];
    return made;
  };
  for (int i = 0; i < 2000; ++i) {
    const auto type = static_cast<MatchType>(random() % 4);
    const std::string name = text();
    const auto matcher = Matcher::Create(type, name, text());
    if (!matcher.ok()) continue;
    const std::string formatted = FormatSelector({*matcher, *matcher});
    const Matcher parsed = Must(ParseSelector(formatted)).at(1);
    ASSERT_TRUE(parsed.type() == type && parsed.name() == name &&
                parsed.value() == matcher->value())
        << formatted;
  }
}

}  // namespace
}  // namespace millrace::promql
