#pragma once

// The syntax tree of a PromQL expression. It is immutable once parsed.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/matcher.h"
#include "model/selector_text.h"
#include "model/time.h"
#include "promql/parser/signatures.h"

namespace millrace::promql {

// Byte offsets into the query.
struct TextRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

enum class Operator : uint8_t {
  // clang-format off
  kAdd, kSub, kMul, kDiv, kMod, kPow, kAtan2, kTrimUpper, kTrimLower,
  kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual,
  kAnd, kOr, kUnless,
  kStep, kRange, kMinOf, kMaxOf,  // In durations only.
  // clang-format on
};

enum class Aggregator : uint8_t {
  // clang-format off
  kSum, kAvg, kCount, kMin, kMax, kGroup, kStddev, kStdvar,
  kTopK, kBottomK, kLimitK, kLimitRatio, kQuantile, kCountValues,  // These take a parameter.
  // clang-format on
};

enum class Cardinality : uint8_t { kOneToOne, kManyToOne, kOneToMany, kManyToMany };

// As PromQL and /api/v1/parse_query spell them.
std::string_view NameOf(Operator op);
std::string_view NameOf(Aggregator aggregator);
std::string_view NameOf(Cardinality cardinality);

constexpr bool IsComparison(Operator op) {
  return op >= Operator::kEqual && op <= Operator::kGreaterEqual;
}
constexpr bool IsTrim(Operator op) {
  return op == Operator::kTrimUpper || op == Operator::kTrimLower;
}
constexpr bool IsSetOperator(Operator op) {
  return op >= Operator::kAnd && op <= Operator::kUnless;
}
constexpr bool TakesParameter(Aggregator aggregator) { return aggregator >= Aggregator::kTopK; }
constexpr bool IsExperimental(Aggregator aggregator) {
  return aggregator == Aggregator::kLimitK || aggregator == Aggregator::kLimitRatio;
}

struct Expr;
using ExprPtr = std::unique_ptr<Expr>;

// A range, a step or an offset.
struct QueryDuration {
  int64_t ms = 0;  // 0 where `expr` is set.
  ExprPtr expr;    // Of kind kDuration; null for a plain number.
};

// The @ modifier.
enum class AtKind : uint8_t { kNone, kTime, kStart, kEnd };

struct VectorMatching {
  Cardinality cardinality = Cardinality::kOneToOne;
  bool on = false;  // Else `labels` are ignored.
  std::vector<std::string> labels;
  std::vector<std::string> include;  // Of group_left or group_right.
  std::optional<double> fill_left;
  std::optional<double> fill_right;
};

// Each kind lists the members of Expr that it uses.
enum class ExprKind : uint8_t {
  kNumber,          // number, is_duration
  kString,          // text
  kParen,           // operands: one
  kUnary,           // op; operands: one
  kBinary,          // op, returns_bool, matching; operands: left, right
  kAggregation,     // aggregator, grouping, without; operands: the vector, then any parameter
  kCall,            // function; operands: the arguments
  kVectorSelector,  // text (the name before the braces), matchers, offset, at, anchored, smoothed
  kMatrixSelector,  // The same, and range.
  kSubquery,        // range, step, offset, at; operands: one
  kDuration,        // op, wrapped; operands: none, one (a sign) or two, each kNumber or kDuration
};

struct Expr {
  ExprKind kind = ExprKind::kNumber;
  ValueType type = ValueType::kScalar;
  TextRange position;
  std::vector<ExprPtr> operands;
  uint32_t height = 0;  // The levels of operands below this one.

  double number = 0;
  bool is_duration = false;  // Written with units.
  std::string text;

  Operator op = Operator::kAdd;
  bool returns_bool = false;
  bool wrapped = false;                    // In parentheses.
  std::optional<VectorMatching> matching;  // Set between two vectors.

  Aggregator aggregator = Aggregator::kSum;
  std::vector<std::string> grouping;
  bool without = false;

  const FunctionSignature* function = nullptr;

  Selector matchers;  // The matcher for the name in `text` is last.
  QueryDuration range;
  QueryDuration step;
  QueryDuration offset;
  AtKind at = AtKind::kNone;
  Timestamp at_time = 0;
  bool anchored = false;
  bool smoothed = false;

  bool is_selector() const {
    return kind == ExprKind::kVectorSelector || kind == ExprKind::kMatrixSelector;
  }
};

const Expr& WithoutParens(const Expr& expr);

// Whether `expr` looks for counter resets in a subquery, as rate(m[1h:]) does.
bool ReadsCountersOfSubquery(const Expr& expr);

// The matchers of every selector in `expr`.
std::vector<Selector> FindSelectors(const Expr& expr);

}  // namespace millrace::promql
