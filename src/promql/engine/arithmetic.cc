#include "promql/engine/arithmetic.h"

#include <algorithm>

namespace millrace::promql {

double GoMax(double a, double b) {
  if (a == kInfinity || b == kInfinity) return kInfinity;
  if (std::isnan(a) || std::isnan(b)) return kNotANumber;
  return a > b || (a == b && std::signbit(b)) ? a : b;
}

double GoMin(double a, double b) { return -GoMax(-a, -b); }

double ApplyOperator(Operator op, double left, double right) {
  switch (op) {
    case Operator::kAdd:
      return left + right;
    case Operator::kSub:
      return left - right;
    case Operator::kMul:
      return left * right;
    case Operator::kDiv:
      return left / right;
    case Operator::kMod:
      return std::fmod(left, right);
    case Operator::kPow:
      return std::pow(left, right);
    case Operator::kAtan2:
      return std::atan2(left, right);
    case Operator::kEqual:
      return left == right;
    case Operator::kNotEqual:
      return left != right;
    case Operator::kLess:
      return left < right;
    case Operator::kLessEqual:
      return left <= right;
    case Operator::kGreater:
      return left > right;
    case Operator::kGreaterEqual:
      return left >= right;
    case Operator::kMinOf:
      return GoMin(left, right);
    case Operator::kMaxOf:
      return GoMax(left, right);
    default:
      AbortOnBrokenInvariant("the operator takes two floats", __FILE__, __LINE__);
  }
}

double QuantileOf(double quantile, std::span<double> values) {
  if (values.empty() || std::isnan(quantile)) return kNotANumber;
  if (quantile < 0) return -kInfinity;
  if (quantile > 1) return kInfinity;
  const auto less = [](double a, double b) { return a < b || (std::isnan(a) && !std::isnan(b)); };
  const double rank = quantile * static_cast<double>(values.size() - 1);
  const auto lower = values.begin() + static_cast<ptrdiff_t>(rank);
  std::nth_element(values.begin(), lower, values.end(), less);
  const auto upper =
      lower + 1 == values.end() ? lower : std::min_element(lower + 1, values.end(), less);
  const double weight = rank - std::floor(rank);
  return *lower * (1 - weight) + *upper * weight;
}

}  // namespace millrace::promql
