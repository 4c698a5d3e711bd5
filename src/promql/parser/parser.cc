// A recursive-descent parser, with precedence climbing for binary operators. Expression(lowest)
// reads an operand, and then every operator that binds at least as tightly as `lowest`. In `a + b *
// c`, the right side of + is read with Expression(kProductLevel), which takes `b * c`.
// selector_parser.cc reads selectors and their modifiers, and type_check.cc checks the finished
// tree.

#include "promql/parser/parser.h"

#include <algorithm>

#include "base/text.h"
#include "promql/parser/go_text.h"
#include "promql/parser/selector_parser.h"
#include "promql/parser/token_stream.h"
#include "promql/parser/type_check.h"

namespace millrace::promql {
namespace {

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool IsName(const Token& token) {
  return token.kind == TokenKind::kIdentifier || token.kind == TokenKind::kMetricName ||
         token.kind == TokenKind::kKeyword;
}

bool CanNameMetric(const Token& token) {
  return IsName(token) &&
         !IsOneOf(token.word, {"atan2", "bool", "group_left", "group_right", "ignoring", "on"});
}

bool CanNameFunction(const Token& token) {
  return token.kind == TokenKind::kIdentifier ||
         IsOneOf(token.word, {"start", "end", "step", "range", "min_of", "max_of"});
}

class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& in) : in_(in) {}

  // Reads operators of at least that precedence.
  absl::StatusOr<ExprPtr> Expression(int lowest = kOrLevel) {
    return in_.Nested([&] { return Operations(lowest); });
  }

 private:
  absl::StatusOr<ExprPtr> Operations(int lowest) {
    MR_ASSIGN(ExprPtr left, Operand());
    for (auto op = in_.AtOperator(); op && PrecedenceOf(*op) >= lowest; op = in_.AtOperator()) {
      in_.Take();
      const bool returns_bool = in_.Accept("bool");
      MR_ASSIGN(VectorMatching matching, Matching());
      MR_ASSIGN(ExprPtr right, Expression(std::min<int>(PrecedenceOf(*op) + 1, kPowerLevel)));
      const uint32_t begin = left->position.begin;
      if ((matching.fill_left || matching.fill_right) && !in_.features().fill_modifiers) {
        return in_.Fail(begin, "binop fill modifiers are experimental and not enabled");
      }
      MR_ASSIGN(left, in_.NewNode(ExprKind::kBinary, begin, std::move(left), std::move(right)));
      left->op = *op;
      left->returns_bool = returns_bool;
      left->matching = std::move(matching);
    }
    return left;
  }

  absl::StatusOr<VectorMatching> Matching() {
    VectorMatching matching;
    if (in_.At("on") || in_.At("ignoring")) {
      matching.on = in_.Take().word == "on";
      MR_ASSIGN(matching.labels, LabelList());
      if (in_.At("group_left") || in_.At("group_right")) {
        matching.cardinality =
            in_.Take().word == "group_left" ? Cardinality::kManyToOne : Cardinality::kOneToMany;
        if (in_.At("(")) {
          MR_ASSIGN(matching.include, LabelList());
        }
      }
    }
    if (in_.Accept("fill")) {
      MR_ASSIGN(matching.fill_left = matching.fill_right, FillValue());
    }
    while (true) {
      auto* side = in_.At("fill_left")    ? &matching.fill_left
                   : in_.At("fill_right") ? &matching.fill_right
                                          : nullptr;
      if (side == nullptr || side->has_value()) return matching;
      in_.Take();
      MR_ASSIGN(*side, FillValue());
    }
  }

  absl::StatusOr<double> FillValue() {
    MR_TRY(in_.Expect("("));
    const bool negative = !in_.Accept("+") && in_.Accept("-");
    MR_ASSIGN(const ExprPtr value, in_.TakeNumber());
    MR_TRY(in_.Expect(")"));
    return negative ? -value->number : value->number;
  }

  absl::StatusOr<std::vector<std::string>> LabelList() {
    constexpr std::string_view kContext = "grouping opts";
    MR_TRY(in_.Expect("(", kContext, R"("(")"));
    std::vector<std::string> names;
    while (!in_.Accept(")")) {
      const bool is_quoted = in_.next().kind == TokenKind::kString;
      if (!is_quoted && (!IsName(in_.next()) || in_.At("without"))) {
        return in_.Unexpected(kContext, "label");
      }
      const Token token = in_.Take();
      const std::string& name = names.emplace_back(is_quoted ? token.value : token.text);
      if (name.empty() || !IsValidUtf8(name)) {
        return in_.Fail(token.position.begin,
                        Cat("invalid label name for grouping: ", GoQuote(name)));
      }
      if (!in_.At(")")) MR_TRY(in_.Expect(",", kContext, R"x("," or ")")x"));
    }
    return names;
  }

  absl::StatusOr<ExprPtr> Operand() {
    if (in_.At("+") || in_.At("-")) return Signed();
    MR_ASSIGN(ExprPtr term, Term());
    return ParseTimeModifiers(in_, std::move(term));
  }

  absl::StatusOr<ExprPtr> Signed() {
    const Operator op = in_.At("-") ? Operator::kSub : Operator::kAdd;
    const uint32_t begin = in_.Take().position.begin;
    MR_ASSIGN(ExprPtr operand, Expression(kPowerLevel));
    if (operand->kind == ExprKind::kNumber) {
      if (op == Operator::kSub) operand->number = -operand->number;
      operand->position.begin = begin;
      return operand;
    }
    MR_ASSIGN(ExprPtr unary, in_.NewNode(ExprKind::kUnary, begin, std::move(operand)));
    unary->op = op;
    return unary;
  }

  absl::StatusOr<ExprPtr> Term() {
    const uint32_t begin = in_.next().position.begin;
    if (in_.AtNumber()) return in_.TakeNumber();
    if (in_.At("{")) return ParseVectorSelector(in_, begin, {});
    if (in_.Accept("(")) {
      MR_ASSIGN(ExprPtr inside, Expression());
      MR_TRY(in_.Expect(")"));
      return in_.NewNode(ExprKind::kParen, begin, std::move(inside));
    }
    if (in_.next().kind == TokenKind::kString) {
      std::string text = in_.Take().value;
      MR_ASSIGN(ExprPtr string, in_.NewNode(ExprKind::kString, begin));
      string->text = std::move(text);
      return string;
    }
    if (!CanNameMetric(in_.next())) return in_.Unexpected();
    const Token name = in_.Take();
    if (const auto aggregator = FindAggregator(name.word);
        aggregator && (in_.At("(") || AtGrouping())) {
      return Aggregation(*aggregator, begin);
    }
    if (in_.At("(") && CanNameFunction(name)) return Call(name.text, begin);
    return ParseVectorSelector(in_, begin, name.text);
  }

  absl::StatusOr<std::vector<ExprPtr>> Arguments(std::string_view context) {
    MR_TRY(in_.Expect("(", context));
    std::vector<ExprPtr> arguments;
    while (!in_.Accept(")")) {
      if (!arguments.empty()) {
        const uint32_t comma = in_.next().position.begin;
        MR_TRY(in_.Expect(",", context));
        if (in_.At(")"))
          return in_.Fail(comma, "trailing commas not allowed in function call args");
      }
      MR_ASSIGN(arguments.emplace_back(), Expression());
    }
    return arguments;
  }

  absl::StatusOr<ExprPtr> Call(std::string_view name, uint32_t begin) {
    MR_ASSIGN(std::vector<ExprPtr> arguments, Arguments({}));
    const FunctionSignature* function = FindFunction(name);
    if (function == nullptr) {
      return in_.Fail(begin, Cat("unknown function with name ", GoQuote(name)));
    }
    if (function->experimental && !in_.features().experimental_functions) {
      return in_.Fail(begin, Cat("function ", GoQuote(name), " is not enabled"));
    }
    MR_ASSIGN(ExprPtr call, in_.NewNode(ExprKind::kCall, begin, std::move(arguments)));
    call->function = function;
    return call;
  }

  bool AtGrouping() const { return in_.At("by") || in_.At("without"); }

  absl::StatusOr<ExprPtr> Aggregation(Aggregator aggregator, uint32_t begin) {
    const bool grouping_is_first = AtGrouping();
    std::vector<ExprPtr> arguments;
    if (!grouping_is_first) {
      MR_ASSIGN(arguments, Arguments("aggregation"));
    }
    bool without = false;
    std::vector<std::string> grouping;
    if (AtGrouping()) {
      without = in_.Take().word == "without";
      MR_ASSIGN(grouping, LabelList());
    }
    if (grouping_is_first) {
      MR_ASSIGN(arguments, Arguments("aggregation"));
    }
    MR_TRY(CheckAggregator(aggregator, arguments.size(), begin));
    std::ranges::reverse(arguments);
    MR_ASSIGN(ExprPtr node, in_.NewNode(ExprKind::kAggregation, begin, std::move(arguments)));
    node->aggregator = aggregator;
    node->grouping = std::move(grouping);
    node->without = without;
    return node;
  }

  absl::Status CheckAggregator(Aggregator aggregator, size_t arguments, uint32_t begin) const {
    if (arguments == 0) return in_.Fail(begin, "no arguments for aggregate expression provided");
    if (IsExperimental(aggregator) && !in_.features().experimental_functions) {
      return in_.Fail(begin, Cat(NameOf(aggregator),
                                 "() is experimental and must be enabled with "
                                 "--enable-feature=promql-experimental-functions"));
    }
    const size_t wanted = TakesParameter(aggregator) ? 2 : 1;
    if (arguments == wanted) return absl::OkStatus();
    return in_.Fail(
        begin, Cat("wrong number of arguments for aggregate expression provided, expected ", wanted,
                   ", got ", arguments));
  }

  TokenStream& in_;
};

}  // namespace

absl::StatusOr<ExprPtr> ParseQuery(std::string_view query, const ParseOptions& options) {
  if (const size_t limit = std::min<size_t>(options.max_bytes, UINT32_MAX); query.size() > limit) {
    return absl::InvalidArgumentError(Cat("the query has ", query.size(),
                                          " bytes, over the limit of ", limit,
                                          " (--query.max-bytes)"));
  }
  TokenStream in(query, options);
  if (in.next().kind == TokenKind::kEnd) return in.Fail(0, "no expression found in input");
  MR_ASSIGN(ExprPtr expr, ExpressionParser(in).Expression());
  if (in.next().kind != TokenKind::kEnd) return in.Unexpected();
  MR_TRY(CheckTypes(query, *expr));
  return expr;
}

absl::StatusOr<Selector> ParseSelector(std::string_view text) {
  const ParseOptions options;
  TokenStream in(text, options);
  if (!in.At("{") && !CanNameMetric(in.next())) return in.Unexpected();
  const std::string_view name = in.At("{") ? std::string_view() : in.Take().text;
  MR_ASSIGN(const ExprPtr expr, ParseVectorSelector(in, 0, name));
  if (in.next().kind != TokenKind::kEnd) return in.Unexpected();
  Selector& matchers = expr->matchers;
  if (!name.empty()) std::rotate(matchers.begin(), matchers.end() - 1, matchers.end());
  return std::move(matchers);
}

}  // namespace millrace::promql
