#include "promql/parser/token_stream.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

// An integer is hexadecimal after 0x and octal after 0.
absl::StatusOr<double> ReadNumber(std::string_view text) {
  std::string digits(text);
  std::erase(digits, '_');
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  const char* const end = digits.data() + digits.size();
  int64_t integer = 0;
  const int base = is_hex ? 16 : digits[0] == '0' ? 8 : 10;
  const auto read = std::from_chars(digits.data() + (is_hex ? 2 : 0), end, integer, base);
  if (read.ec == std::errc() && read.ptr == end) return static_cast<double>(integer);
  if (const auto value = GoParseFloat(digits); value && !is_hex) return *value;
  double ignored = 0;
  const bool too_large = std::from_chars(digits.data(), end, ignored).ptr == end;
  return absl::InvalidArgumentError(Cat("error parsing number: strconv.ParseFloat: parsing ",
                                        GoQuote(text), ": ",
                                        too_large ? "value out of range" : "invalid syntax"));
}

absl::StatusOr<double> ReadSeconds(std::string_view text) {
  constexpr int64_t kMaxMs = std::numeric_limits<int64_t>::max() / 1'000'000;
  const absl::StatusOr<int64_t> ms = ParseDurationMs(text);
  if (ms.ok() && *ms > kMaxMs) return absl::InvalidArgumentError("duration out of range");
  if (ms.ok()) return static_cast<double>(*ms) / 1000;
  for (size_t at = text.find_first_not_of("0123456789"); at != 0 && at < text.size();) {
    const size_t end = text.find_first_of("0123456789", at);
    const std::string_view unit = text.substr(at, end - at);
    if (!ParseDurationMs(Cat("1", unit)).ok()) {
      return absl::InvalidArgumentError(
          Cat("unknown unit ", GoQuote(unit), " in duration ", GoQuote(text)));
    }
    at = text.find_first_not_of("0123456789", end);
  }
  return absl::InvalidArgumentError(Cat("not a valid duration string: ", GoQuote(text)));
}

}  // namespace

Precedence PrecedenceOf(Operator op) {
  using enum Operator;
  if (op == kOr) return kOrLevel;
  if (op == kAnd || op == kUnless) return kAndLevel;
  if (IsComparison(op) || IsTrim(op)) return kComparisonLevel;
  if (op == kAdd || op == kSub) return kSumLevel;
  return op == kPow ? kPowerLevel : kProductLevel;
}

absl::Status ParseError(std::string_view query, uint32_t offset, std::string_view message) {
  const std::string place = query.empty() ? "unknown position" : LineAndColumn(query, offset);
  return absl::InvalidArgumentError(Cat(place, ": parse error: ", message));
}

std::optional<Operator> TokenStream::AtOperator() const {
  for (int i = 0; i <= static_cast<int>(Operator::kUnless); ++i) {
    if (At(NameOf(static_cast<Operator>(i)))) return static_cast<Operator>(i);
  }
  return std::nullopt;
}

Token TokenStream::Take() {
  MR_DCHECK(next_.kind != TokenKind::kEnd && next_.kind != TokenKind::kError);
  end_ = next_.position.end;
  return std::exchange(next_, lexer_.Next());
}

bool TokenStream::Accept(std::string_view word) {
  if (!At(word)) return false;
  Take();
  return true;
}

absl::Status TokenStream::Expect(std::string_view word, std::string_view context,
                                 std::string_view expected) {
  return Accept(word) ? absl::OkStatus() : Unexpected(context, expected);
}

absl::StatusOr<ExprPtr> TokenStream::TakeNumber(std::string_view context,
                                                std::string_view expected) {
  if (!AtNumber()) return Unexpected(context, expected);
  const Token token = Take();
  MR_ASSIGN(ExprPtr node, NewNode(ExprKind::kNumber, token.position.begin));
  node->is_duration = token.kind == TokenKind::kDuration;
  const auto value = node->is_duration ? ReadSeconds(token.text) : ReadNumber(token.text);
  if (!value.ok()) return Fail(token.position.begin, std::string(value.status().message()));
  node->number = *value;
  return node;
}

absl::Status TokenStream::Unexpected(std::string_view context, std::string_view expected) const {
  if (next_.kind == TokenKind::kError) return Fail(next_.position.begin, next_.value);
  return Fail(next_.position.begin,
              Cat("unexpected ", Describe(next_), context.empty() ? "" : " in ", context,
                  expected.empty() ? "" : ", expected ", expected));
}

absl::StatusOr<ExprPtr> TokenStream::NewNode(ExprKind kind, uint32_t begin,
                                             std::vector<ExprPtr> operands) {
  // A node takes far more memory than its text, so the number of nodes has its own limit.
  const size_t max_nodes = std::max<size_t>(options_.max_bytes / 16, 1024);
  if (++nodes_ > max_nodes) {
    return absl::InvalidArgumentError(
        Cat("the query has more than ", max_nodes, " terms (--query.max-bytes)"));
  }
  auto node = std::make_unique<Expr>();
  node->kind = kind;
  node->position = {begin, end_};
  for (const ExprPtr& operand : operands) {
    node->height = std::max(node->height, operand->height + 1);
  }
  if (node->height > options_.max_depth) return TooDeep();
  node->operands = std::move(operands);
  return node;
}

absl::StatusOr<ExprPtr> TokenStream::NewNode(ExprKind kind, uint32_t begin, ExprPtr first,
                                             ExprPtr second) {
  std::vector<ExprPtr> operands;
  operands.push_back(std::move(first));
  if (second != nullptr) operands.push_back(std::move(second));
  return NewNode(kind, begin, std::move(operands));
}

absl::Status TokenStream::TooDeep() const {
  return absl::InvalidArgumentError(
      Cat("the query has more than ", options_.max_depth, " levels (--query.max-depth)"));
}

}  // namespace millrace::promql
