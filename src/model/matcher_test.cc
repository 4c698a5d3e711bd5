#include "model/matcher.h"

#include <random>

#include <re2/re2.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "model/testing/label_text.h"
#include "model/value_pattern.h"

namespace millrace::inline model {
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
  EXPECT_TRUE(Matches(SelectorOf(R"(up{job=~"a.*", env=""})"), labels));
  EXPECT_FALSE(Matches(SelectorOf(R"(up{env=~".+"})"), labels));
}

}  // namespace
}  // namespace millrace::inline model
