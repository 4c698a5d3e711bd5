#include "model/matcher.h"

#include <random>

#include <re2/re2.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "model/selector_text.h"
#include "model/value_pattern.h"

namespace millrace {
namespace {

using ::testing::ElementsAre;

class PatternMaker {
 public:
  explicit PatternMaker(uint64_t seed) : random_(seed) {}

  // Mostly of the shapes that skip RE2, and of those just beyond them. Not always valid.
  std::string Expression() {
    const std::string body = Alternation(0);
    return Cat(Pick({"", "", "", "^"}),
               random_() % 8 == 0 ? Cat("(?i:", body, ")") : Cat(Pick({"", "", "", "(?i)"}), body),
               Pick({"", "", "", "", "", "$", "$", "|a"}));
  }

  std::string Value() {
    std::string value;
    for (uint64_t i = random_() % 4; i > 0; --i) {
      value += Pick({"a", "a", "a", "b", "b", "A", "k", "K", "\u212a", "s", "\u017f", "é", "É", ".",
                     "\n", "$", "\\", "|", "_"});
    }
    return value;
  }

 private:
  std::string_view Pick(std::initializer_list<std::string_view> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::string Alternation(int depth) {
    std::string text;
    for (uint64_t branches = 1 + random_() % 5 / 2; branches > 0; --branches) {
      for (uint64_t atoms = random_() % 4; atoms > 0; --atoms) text += Atom(depth);
      if (branches > 1) text += '|';
    }
    return text;
  }

  std::string Atom(int depth) {
    const uint64_t kind = random_() % 20;
    if (kind < 2 && depth < 2) return Cat(Pick({"(", "(?:"}), Alternation(depth + 1), ")");
    if (kind < 6) return Cat(Pick({".*", ".+"}));
    if (kind < 8) {
      return Cat(Pick({"*",      "+",   "?",   "*?",   ".*?",     ".+?", "{2}",  "{",
                       "}",      "]",   ".",   "[ab]", "^",       "$",   "(?i)", "(?-s)",
                       "(?i:k)", "\\w", "\\n", "\\b",  "\\Q.\\E", "\\",  "(",    ")"}));
    }
    return Cat(Pick({"a", "a", "a", "a", "b", "b", "A", "k", "K", "s", "\u212a", "é", "\n", "\\.",
                     "\\$", "\\\\", "\\|", "\\_"}));
  }

  std::mt19937_64 random_;
};

void ExpectAgreement(const Matcher& matcher, const RE2& oracle, const std::string& value) {
  const bool matches = RE2::FullMatch(value, oracle);
  EXPECT_EQ(matcher.Matches(value), matches) << Quote(value);
  EXPECT_TRUE(!matches || value.starts_with(matcher.required_prefix())) << Quote(value);
  if (const auto* listed = matcher.matching_values()) {
    EXPECT_EQ(std::ranges::binary_search(*listed, value), matches) << Quote(value);
  }
}

TEST(Matcher, AgreesWithRe2) {
  RE2::Options options;
  options.set_dot_nl(true);
  options.set_log_errors(false);
  constexpr uint64_t kSeeds = 6000;
  const uint64_t first_seed = kSeeds * GTEST_FLAG_GET(random_seed);
  for (uint64_t seed = first_seed; seed < first_seed + kSeeds && !HasFailure(); ++seed) {
    PatternMaker maker(seed);
    const std::string expression = maker.Expression();
    SCOPED_TRACE(Cat("seed ", seed, ": ", Quote(expression)));
    const RE2 oracle(expression, options);
    const auto matcher = Matcher::Create(MatchType::kRegex, "name", expression);
    ASSERT_EQ(matcher.ok(), oracle.ok());
    if (!matcher.ok()) continue;
    for (int i = 0; i < 60; ++i) ExpectAgreement(*matcher, oracle, maker.Value());
    if (const auto* listed = matcher->matching_values()) {
      for (const std::string& value : *listed) ExpectAgreement(*matcher, oracle, value);
    }
  }
}

TEST(Matcher, SparesRe2ForWhatDashboardsSend) {
  for (const char* expression :
       {"", ".*", ".+", "api", "api|web", "(api|web)", "^(api|web)$", "api.*", ".*api", ".*api.*",
        "(api|web)-.+", R"((10\.0\.0\.1:9100|10\.0\.0\.2:9100))", "(?i)api|web", "(?i).*api.*",
        "(?i:api.*)", "(prod|dev)-(eu|us)", "api|", "(.*)", "/var/lib/.*|/run/.*"}) {
    EXPECT_TRUE(Must(ValuePattern::Regex(expression))->has_fast_path()) << expression;
  }
  const std::string multiplied =
      "(a|b)(a|b)(a|b)(a|b)(a|b)(a|b)(a|b)(a|b)" + std::string(5000, 'x');
  EXPECT_FALSE(Must(ValuePattern::Regex(multiplied))->has_fast_path());
}

TEST(Matcher, TellsAnIndexWhatToLookUp) {
  const auto regex = [](const char* text) {
    return Must(Matcher::Create(MatchType::kRegex, "name", text));
  };
  EXPECT_THAT(*regex("x(b|a|b)").matching_values(), ElementsAre("xa", "xb"));
  EXPECT_EQ(regex("node_(cpu|core).*").required_prefix(), "node_c");
  EXPECT_EQ(regex("node_[a-z]+").required_prefix(), "node_");
  EXPECT_EQ(regex("(?i)node").matching_values(), nullptr);
}

TEST(Matcher, PromisesNothingWhenNegated) {
  for (const MatchType type : {MatchType::kNotEqual, MatchType::kNotRegex}) {
    const Matcher matcher = Must(Matcher::Create(type, "name", "api"));
    EXPECT_FALSE(matcher.Matches("api"));
    EXPECT_TRUE(matcher.Matches(""));
    EXPECT_EQ(matcher.matching_values(), nullptr);
    EXPECT_EQ(matcher.required_prefix(), "");
  }
}

TEST(Selector, TreatsAnAbsentLabelAsEmpty) {
  const LabelView labels[] = {{"__name__", "up"}, {"job", "api"}};
  EXPECT_TRUE(Matches(Must(ParseSelector(R"(up{job=~"a.*", env=""})")), labels));
  EXPECT_FALSE(Matches(Must(ParseSelector(R"(up{env=~".+"})")), labels));
}

TEST(SelectorText, ReadsPromqlsForms) {
  const std::pair<const char*, const char*> cases[] = {
      {" job:up ", R"({__name__="job:up"})"},
      {"{}", "{}"},
      {R"(up { a = 'x' , b!~`\d` , })", R"({__name__="up", a="x", b!~"\\d"})"},
      {R"({"a.b", "c d"!="\x41b\101\u00e9\t"})", R"({__name__="a.b", "c d"!="AbAé\u0009"})"}};
  for (const auto& [text, formatted] : cases) {
    EXPECT_EQ(FormatSelector(Must(ParseSelector(text))), formatted);
  }
}

TEST(SelectorText, NamesTheColumnOfAFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "column 1: expected a metric name"},
      {"up{", "column 4: expected a label name"},
      {"up{a}", "column 5: expected ="},
      {"up{a=b}", "column 6: expected a quoted value"},
      {R"(up{a="b\"})", "column 6: the string has no closing quote"},
      {R"(up{a="\q"})", "column 6: the string has an unknown escape"},
      {R"(up{a="b" c="d"})", "column 10: expected , or }"},
      {R"(up{a=~"("})", "invalid regular expression"},
      {"up[5m]", "column 3: unexpected text"},
      {"up{a=\"\xff\"}", "UTF-8"}};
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
}  // namespace millrace
