#include "promql/parser/type_check.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "promql/parser/go_text.h"
#include "promql/parser/token_stream.h"

namespace millrace::promql {
namespace {

bool IsScalarOrVector(const Expr& expr) {
  return expr.type == ValueType::kScalar || expr.type == ValueType::kVector;
}

void AssignTypes(Expr& expr) {
  for (const ExprPtr& operand : expr.operands) AssignTypes(*operand);
  switch (expr.kind) {
    case ExprKind::kNumber:
    case ExprKind::kDuration:
      expr.type = ValueType::kScalar;
      break;
    case ExprKind::kString:
      expr.type = ValueType::kString;
      break;
    case ExprKind::kParen:
    case ExprKind::kUnary:
      expr.type = expr.operands[0]->type;
      break;
    case ExprKind::kBinary:
      expr.type = expr.operands[0]->type == ValueType::kScalar &&
                          expr.operands[1]->type == ValueType::kScalar
                      ? ValueType::kScalar
                      : ValueType::kVector;
      break;
    case ExprKind::kCall:
      expr.type = expr.function->result;
      break;
    case ExprKind::kAggregation:
    case ExprKind::kVectorSelector:
      expr.type = ValueType::kVector;
      break;
    case ExprKind::kMatrixSelector:
    case ExprKind::kSubquery:
      expr.type = ValueType::kMatrix;
      break;
  }
}

class TypeChecker {
 public:
  explicit TypeChecker(std::string_view query) : query_(query) {}

  absl::Status Check(Expr& expr) const {
    if (expr.is_selector()) return CheckSelector(expr);
    if (expr.kind == ExprKind::kCall) return CheckCall(expr);
    if (expr.kind == ExprKind::kAggregation) return CheckAggregation(expr);
    for (const ExprPtr& operand : expr.operands) MR_TRY(Check(*operand));
    if (expr.kind == ExprKind::kBinary) return CheckBinary(expr);
    if (expr.kind == ExprKind::kUnary && !IsScalarOrVector(expr)) {
      return Fail(expr, Cat("unary expression only allowed on expressions of type scalar or "
                            "instant vector, got ",
                            GoQuote(Describe(expr.type))));
    }
    if (expr.kind == ExprKind::kSubquery && expr.operands[0]->type != ValueType::kVector) {
      return Fail(expr, Cat("subquery is only allowed on instant vector, got ",
                            NameOf(expr.operands[0]->type), " instead"));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Fail(const Expr& expr, std::string_view message) const {
    return ParseError(query_, expr.position.begin, message);
  }

  absl::Status WrongType(const Expr& at, ValueType got, ValueType wanted,
                         std::string_view context) const {
    return Fail(at,
                Cat("expected type ", Describe(wanted), " in ", context, ", got ", Describe(got)));
  }

  absl::Status Expect(Expr& expr, ValueType wanted, std::string_view context) const {
    MR_TRY(Check(expr));
    return expr.type == wanted ? absl::OkStatus() : WrongType(expr, expr.type, wanted, context);
  }

  absl::Status CheckSelector(const Expr& expr) const {
    if (expr.text.empty()) {
      if (!Matches(expr.matchers, {})) return absl::OkStatus();
      return Fail(expr, "vector selector must contain at least one non-empty matcher");
    }
    const auto name = std::ranges::find(expr.matchers, kMetricNameLabel, &Matcher::name);
    if (&*name == &expr.matchers.back()) return absl::OkStatus();
    return Fail(expr, Cat("metric name must not be set twice: ", GoQuote(expr.text), " or ",
                          GoQuote(name->value())));
  }

  absl::Status CheckAggregation(Expr& expr) const {
    MR_TRY(Expect(*expr.operands[0], ValueType::kVector, "aggregation expression"));
    if (!TakesParameter(expr.aggregator)) return absl::OkStatus();
    const bool takes_name = expr.aggregator == Aggregator::kCountValues;
    return Expect(*expr.operands[1], takes_name ? ValueType::kString : ValueType::kScalar,
                  "aggregation parameter");
  }

  absl::Status CheckArgumentCount(const Expr& call) const {
    const FunctionSignature& function = *call.function;
    const size_t given = call.operands.size();
    const auto fail = [&](std::string_view bound, size_t count) {
      return Fail(call, Cat("expected ", bound, count, " argument(s) in call to ",
                            GoQuote(function.name), ", got ", given));
    };
    const size_t listed = function.arguments.size();
    if (function.variadic == 0) return given == listed ? absl::OkStatus() : fail("", listed);
    if (given < listed - 1) return fail("at least ", listed - 1);
    const size_t max_count = listed - 1 + function.variadic;
    return function.variadic > 0 && given > max_count ? fail("at most ", max_count)
                                                      : absl::OkStatus();
  }

  absl::Status CheckCall(Expr& call) const {
    MR_TRY(CheckArgumentCount(call));
    const std::span<const ValueType> types = call.function->arguments;
    const std::string context = Cat("call to function ", GoQuote(call.function->name));
    size_t count = call.operands.size();
    if (call.function->name == "info" && count == 2) {
      const Expr& labels = *call.operands[--count];
      if (labels.type != types[1]) return WrongType(call, labels.type, types[1], context);
      if (!labels.is_selector()) return Fail(labels, "expected label selectors only");
      if (!labels.text.empty()) {
        return Fail(labels, "expected label selectors only, got vector selector instead");
      }
    }
    for (size_t i = 0; i < count; ++i) {
      MR_TRY(Expect(*call.operands[i], types[std::min(i, types.size() - 1)], context));
    }
    return absl::OkStatus();
  }

  absl::Status CheckOperatorModifiers(const Expr& expr) const {
    const auto fail = [&](std::string_view message) {
      return ParseError(query_, query_.find_first_not_of(" \t\r\n", expr.operands[0]->position.end),
                        message);
    };
    if (expr.returns_bool && !IsComparison(expr.op)) {
      return fail("bool modifier can only be used on comparison operators");
    }
    if (IsComparison(expr.op) && !expr.returns_bool && expr.type == ValueType::kScalar) {
      return fail("comparisons between scalars must use BOOL modifier");
    }
    const VectorMatching& matching = *expr.matching;
    const std::set<std::string_view> included(matching.include.begin(), matching.include.end());
    for (const std::string& label : matching.labels) {
      if (matching.on && included.contains(label)) {
        return fail(
            Cat("label ", GoQuote(label), " must not occur in ON and GROUP clause at once"));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CheckBinary(Expr& expr) const {
    MR_TRY(CheckOperatorModifiers(expr));
    bool between_vectors = true;
    for (const ExprPtr& operand : expr.operands) {
      between_vectors &= operand->type == ValueType::kVector;
      if (IsScalarOrVector(*operand)) continue;
      return Fail(*operand, "binary expression must contain only scalar and instant vector types");
    }
    VectorMatching& matching = *expr.matching;
    const bool fills = matching.fill_left || matching.fill_right;
    const std::string op = GoQuote(NameOf(expr.op));
    if (!between_vectors) {
      if (!matching.labels.empty()) {
        return Fail(expr, "vector matching only allowed between instant vectors");
      }
      if (fills)
        return Fail(expr, "filling in missing series only allowed between instant vectors");
      if (IsSetOperator(expr.op)) {
        return Fail(expr, Cat("set operator ", op, " not allowed in binary scalar expression"));
      }
      expr.matching.reset();
    } else if (IsSetOperator(expr.op)) {
      if (matching.cardinality != Cardinality::kOneToOne) {
        return Fail(expr, Cat("no grouping allowed for ", op, " operation"));
      }
      if (fills) return Fail(expr, "filling in missing series not allowed for set operators");
      matching.cardinality = Cardinality::kManyToMany;
    }
    return absl::OkStatus();
  }

  const std::string_view query_;
};

}  // namespace

absl::Status CheckTypes(std::string_view query, Expr& expr) {
  AssignTypes(expr);
  return TypeChecker(query).Check(expr);
}

}  // namespace millrace::promql
