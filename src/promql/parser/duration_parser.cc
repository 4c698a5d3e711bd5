#include "promql/parser/duration_parser.h"

#include <cmath>

namespace millrace::promql {
namespace {

class DurationParser {
 public:
  DurationParser(TokenStream& in, std::string_view context, std::string_view expected)
      : in_(in), context_(context), expected_(expected) {}

  absl::StatusOr<ExprPtr> Expression(int lowest = kSumLevel) {
    return in_.Nested([&] { return Operations(lowest); });
  }

  // A term and its sign. The sign binds less tightly than ^, unless `signs_one_term`.
  absl::StatusOr<ExprPtr> Operand(bool signs_one_term = false) {
    const auto at_sign = [this] { return in_.At("+") || in_.At("-"); };
    if (!at_sign()) return Term();
    const Token sign = in_.Take();
    MR_ASSIGN(ExprPtr operand, signs_one_term && !at_sign() ? Term() : Expression(kPowerLevel));
    if (operand->kind == ExprKind::kNumber) {
      if (sign.word == "-") operand->number = -operand->number;
      operand->position.begin = sign.position.begin;
    } else if (sign.word == "-") {
      MR_ASSIGN(operand, in_.NewNode(ExprKind::kDuration, sign.position.begin, std::move(operand)));
      operand->op = Operator::kSub;
    }
    return operand;
  }

 private:
  absl::StatusOr<ExprPtr> Operations(int lowest) {
    MR_ASSIGN(ExprPtr left, Operand());
    for (auto op = in_.AtOperator(); op && *op <= Operator::kPow && PrecedenceOf(*op) >= lowest;
         op = in_.AtOperator()) {
      const uint32_t op_at = in_.Take().position.begin;
      MR_ASSIGN(ExprPtr right, Expression(std::min<int>(PrecedenceOf(*op) + 1, kPowerLevel)));
      if (right->kind == ExprKind::kNumber && right->number == 0) {
        if (op == Operator::kDiv) return in_.Fail(op_at, "division by zero");
        if (op == Operator::kMod) return in_.Fail(op_at, "modulo by zero");
      }
      const uint32_t begin = left->position.begin;
      MR_ASSIGN(left, in_.NewNode(ExprKind::kDuration, begin, std::move(left), std::move(right)));
      left->op = *op;
      left->position.end = left->operands[1]->position.end;
    }
    return left;
  }

  absl::StatusOr<ExprPtr> Term() {
    for (const Operator op :
         {Operator::kStep, Operator::kRange, Operator::kMinOf, Operator::kMaxOf}) {
      if (in_.At(NameOf(op))) return Call(op);
    }
    if (in_.At("(")) return Parenthesized();
    MR_ASSIGN(ExprPtr number, in_.TakeNumber(context_, expected_));
    if (!(std::abs(number->number) <= kMaxDurationSeconds)) {
      return in_.Fail(number->position.begin, "duration out of range");
    }
    return number;
  }

  absl::StatusOr<ExprPtr> Parenthesized() {
    const uint32_t begin = in_.Take().position.begin;
    MR_ASSIGN(ExprPtr inside, Expression());
    MR_TRY(Expect(")"));
    if (inside->kind == ExprKind::kNumber) {
      MR_ASSIGN(inside, in_.NewNode(ExprKind::kDuration, begin, std::move(inside)));
    }
    inside->wrapped = true;
    return inside;
  }

  absl::StatusOr<ExprPtr> Call(Operator op) {
    const uint32_t begin = in_.Take().position.begin;
    MR_TRY(Expect("("));
    std::vector<ExprPtr> arguments;
    if (op == Operator::kMinOf || op == Operator::kMaxOf) {
      MR_ASSIGN(arguments.emplace_back(), Expression());
      MR_TRY(Expect(","));
      MR_ASSIGN(arguments.emplace_back(), Expression());
    }
    MR_TRY(Expect(")"));
    MR_ASSIGN(ExprPtr call, in_.NewNode(ExprKind::kDuration, begin, std::move(arguments)));
    call->op = op;
    return call;
  }

  absl::Status Expect(std::string_view word) { return in_.Expect(word, context_, expected_); }

  TokenStream& in_;
  const std::string_view context_;
  const std::string_view expected_;
};

QueryDuration ToQueryDuration(ExprPtr expr) {
  if (expr->kind != ExprKind::kNumber) return {.expr = std::move(expr)};
  // Rounded to nanoseconds first, so that 1.001 is not cut to 1000 ms.
  return {.ms = static_cast<int64_t>(std::round(expr->number * 1e9) / 1e6)};
}

}  // namespace

absl::StatusOr<QueryDuration> ParsePositiveDuration(TokenStream& in, std::string_view context,
                                                    std::string_view expected) {
  MR_ASSIGN(ExprPtr expr, DurationParser(in, context, expected).Expression());
  if (expr->kind == ExprKind::kNumber && expr->number <= 0) {
    return in.Fail(expr->position.begin, "duration must be greater than 0");
  }
  return ToQueryDuration(std::move(expr));
}

absl::StatusOr<QueryDuration> ParseOffsetDuration(TokenStream& in) {
  DurationParser parser(in, "offset", "number, duration, step(), or range()");
  MR_ASSIGN(ExprPtr expr,
            in.At("(") ? parser.Expression() : parser.Operand(/*signs_one_term=*/true));
  return ToQueryDuration(std::move(expr));
}

}  // namespace millrace::promql
