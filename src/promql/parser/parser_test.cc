#include "promql/parser/parser.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "promql/parser/printer.h"

namespace millrace::promql {
namespace {

// The query in its canonical spelling, or its error.
std::string Reprint(std::string_view query, const ParseOptions& options = {}) {
  const absl::StatusOr<ExprPtr> expr = ParseQuery(query, options);
  return expr.ok() ? FormatExpr(**expr) : std::string(expr.status().message());
}

std::string Repeated(std::string_view text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST(Parser, PrintsTheCanonicalSpelling) {
  const std::pair<const char*, const char*> cases[] = {
      {"SUM(a)BY(x,'y.z',) # comment", R"(sum by (x, "y.z") (a))"},
      {R"({"a.b",z!~`\d`,c='\u00e9\n'})", R"({__name__="a.b",c="é\n",z!~"\\d"})"},
      {"0x10+010+1_000+.5e1+90m", "16 + 8 + 1000 + 5 + 1h30m"},
      {"a>bool on(x)group_left b", "a > bool on (x) group_left () b"},
      {"a[300] offset -60 @ 1.5", "a[5m] @ 1.500 offset -1m"},
      {"a[2*(1m+step()):]offset 1m", "a[2 * (1m + step()):] offset 1m"},
      {"topk(1,sum)", "topk(1, sum)"},
  };
  for (const auto& [query, canonical] : cases) {
    EXPECT_EQ(Reprint(query), canonical);
    EXPECT_EQ(Reprint(canonical), canonical);
  }
}

TEST(Parser, GivesTheLineAndColumnOfAFault) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {" ", "1:1", "no expression found in input"},
      {"1 +\n  * 2", "2:3", "unexpected <op:*>"},
      {"(1", "1:3", "unclosed left parenthesis"},
      {"1a", "1:1", R"(bad number or duration syntax: "1")"},
      {"a{b=c}", "1:5", R"(unexpected identifier "c" in label matching, expected string)"},
      {"'\\c'", "1:1", "unknown escape sequence U+0063 'c'"},
      {"{a=''}", "1:1", "vector selector must contain at least one non-empty matcher"},
      {"a[0s]", "1:3", "duration must be greater than 0"},
      {"a[1m/0]", "1:5", "division by zero"},
      {"a offset 1m[5m]", "1:12", "no offset modifiers allowed before range"},
      {"1 == 1", "1:3", "comparisons between scalars must use BOOL modifier"},
      {"nope()", "1:1", R"(unknown function with name "nope")"},
      {"rate(a)", "1:6",
       R"(expected type range vector in call to function "rate", got instant vector)"},
      {"info(a)", "1:1", R"(function "info" is not enabled)"},
      {"a[1m] anchored", "1:1", "anchored modifier is experimental and not enabled"},
      {"a + fill(0) b", "1:1", "binop fill modifiers are experimental and not enabled"},
  };
  for (const auto& [query, place, message] : cases) {
    EXPECT_EQ(Reprint(query), std::string(place) + ": parse error: " + message);
  }
}

TEST(Parser, RefusesAQueryThatIsTooDeepOrTooLong) {
  const std::string deepest = Repeated("(", 256) + "a" + Repeated(")", 256);
  EXPECT_EQ(Reprint(deepest), deepest);
  for (const std::string& query :
       {"(" + deepest + ")", Repeated("-", 100'000) + "a", Repeated("a+", 100'000) + "a",
        "a" + Repeated("[1m:]", 1000), "a[" + Repeated("(", 100'000)}) {
    EXPECT_EQ(Reprint(query), "the query has more than 256 levels (--query.max-depth)");
  }
  EXPECT_EQ(Reprint("abcde", {.max_bytes = 4}),
            "the query has 5 bytes, over the limit of 4 (--query.max-bytes)");
}

TEST(Printer, SplitsLongExpressionsOverLines) {
  const std::string name(60, 'n');
  EXPECT_EQ(PrettyExpr(**ParseQuery("sum(" + name + "/" + name + ")by(a)", {})),
            "sum by (a) (\n    " + name + "\n  /\n    " + name + "\n)");
}

}  // namespace
}  // namespace millrace::promql
