#pragma once

// Float arithmetic as Prometheus does it.

#include <cmath>
#include <limits>
#include <span>

#include "model/compensated_sum.h"
#include "model/value.h"
#include "promql/parser/ast.h"

namespace millrace::promql {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

// Marks a step that has no float. No arithmetic gives this signalling NaN, and as it is the stale
// marker, selecting a stale sample needs no test.
inline constexpr double kAbsent = FromBits(kStaleMarker);

constexpr bool IsPresent(double value) { return ToBits(value) != kStaleMarker; }

constexpr double ToSeconds(int64_t ms) { return static_cast<double>(ms) / 1000; }

inline double CompensatedMean(double sum, double error, double count) {
  return std::isinf(sum) ? sum : sum / count + error / count;
}

// A mean must not overflow on the way. No sum of values below kHugeValue does, and larger ones
// are summed after an exact scaling by kHugeScale.
inline constexpr double kHugeValue = 0x1p960;
inline constexpr double kHugeScale = 0x1p-64;

// Go's math.Max and math.Min: the infinity on that side wins, then NaN; -0 is less than 0.
double GoMax(double a, double b);
double GoMin(double a, double b);

// Whether `next` replaces `best` as the maximum or minimum. Any value replaces NaN.
template <bool kIsMax>
constexpr bool Outranks(double next, double best) {
  return (kIsMax ? next > best : next < best) || best != best;
}

// An arithmetic operator's result; for a comparison, 1 or 0.
double ApplyOperator(Operator op, double left, double right);

// Interpolates between the two nearest of `values`, which it reorders. NaN counts as the least.
double QuantileOf(double quantile, std::span<double> values);

}  // namespace millrace::promql
