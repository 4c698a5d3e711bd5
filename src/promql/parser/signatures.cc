#include "promql/parser/signatures.h"

#include <algorithm>

namespace millrace::promql {
namespace signatures {
namespace {

using enum ValueType;

constexpr bool kExperimental = true;

constexpr ValueType kTakesMatrix[] = {kMatrix};
constexpr ValueType kTakesMatrixScalar[] = {kMatrix, kScalar};
constexpr ValueType kTakesMatrixScalarScalar[] = {kMatrix, kScalar, kScalar};
constexpr ValueType kTakesScalar[] = {kScalar};
constexpr ValueType kTakesScalarMatrix[] = {kScalar, kMatrix};
constexpr ValueType kTakesScalarScalar[] = {kScalar, kScalar};
constexpr ValueType kTakesScalarScalarVector[] = {kScalar, kScalar, kVector};
constexpr ValueType kTakesScalarVector[] = {kScalar, kVector};
constexpr ValueType kTakesVector[] = {kVector};
constexpr ValueType kTakesVectorFourStrings[] = {kVector, kString, kString, kString, kString};
constexpr ValueType kTakesVectorScalar[] = {kVector, kScalar};
constexpr ValueType kTakesVectorScalarScalar[] = {kVector, kScalar, kScalar};
constexpr ValueType kTakesVectorString[] = {kVector, kString};
constexpr ValueType kTakesVectorStringScalarScalar[] = {kVector, kString, kScalar, kScalar};
constexpr ValueType kTakesVectorThreeStrings[] = {kVector, kString, kString, kString};
constexpr ValueType kTakesVectorVector[] = {kVector, kVector};

constexpr FunctionSignature kFunctions[] = {
    {"abs", kTakesVector},
    {"absent", kTakesVector},
    {"absent_over_time", kTakesMatrix},
    {"acos", kTakesVector},
    {"acosh", kTakesVector},
    {"asin", kTakesVector},
    {"asinh", kTakesVector},
    {"atan", kTakesVector},
    {"atanh", kTakesVector},
    {"avg_over_time", kTakesMatrix},
    {"ceil", kTakesVector},
    {"changes", kTakesMatrix},
    {"clamp", kTakesVectorScalarScalar},
    {"clamp_max", kTakesVectorScalar},
    {"clamp_min", kTakesVectorScalar},
    {"cos", kTakesVector},
    {"cosh", kTakesVector},
    {"count_over_time", kTakesMatrix},
    {"day_of_month", kTakesVector, 1},
    {"day_of_week", kTakesVector, 1},
    {"day_of_year", kTakesVector, 1},
    {"days_in_month", kTakesVector, 1},
    {"deg", kTakesVector},
    {"delta", kTakesMatrix},
    {"deriv", kTakesMatrix},
    {"double_exponential_smoothing", kTakesMatrixScalarScalar, 0, kVector, kExperimental},
    {"end", {}, 0, kScalar, kExperimental},
    {"exp", kTakesVector},
    {"first_over_time", kTakesMatrix},
    {"floor", kTakesVector},
    {"histogram_avg", kTakesVector},
    {"histogram_count", kTakesVector},
    {"histogram_fraction", kTakesScalarScalarVector},
    {"histogram_quantile", kTakesScalarVector},
    {"histogram_quantiles", kTakesVectorStringScalarScalar, 9, kVector, kExperimental},
    {"histogram_stddev", kTakesVector},
    {"histogram_stdvar", kTakesVector},
    {"histogram_sum", kTakesVector},
    {"hour", kTakesVector, 1},
    {"idelta", kTakesMatrix},
    {"increase", kTakesMatrix},
    {"info", kTakesVectorVector, 1, kVector, kExperimental},
    {"irate", kTakesMatrix},
    {"label_join", kTakesVectorThreeStrings, -1},
    {"label_replace", kTakesVectorFourStrings},
    {"last_over_time", kTakesMatrix},
    {"ln", kTakesVector},
    {"log10", kTakesVector},
    {"log2", kTakesVector},
    {"mad_over_time", kTakesMatrix, 0, kVector, kExperimental},
    {"max_of", kTakesScalarScalar, 0, kScalar, kExperimental},
    {"max_over_time", kTakesMatrix},
    {"min_of", kTakesScalarScalar, 0, kScalar, kExperimental},
    {"min_over_time", kTakesMatrix},
    {"minute", kTakesVector, 1},
    {"month", kTakesVector, 1},
    {"pi", {}, 0, kScalar},
    {"predict_linear", kTakesMatrixScalar},
    {"present_over_time", kTakesMatrix},
    {"quantile_over_time", kTakesScalarMatrix},
    {"rad", kTakesVector},
    {"range", {}, 0, kScalar, kExperimental},
    {"rate", kTakesMatrix},
    {"resets", kTakesMatrix},
    {"round", kTakesVectorScalar, 1},
    {"scalar", kTakesVector, 0, kScalar},
    {"sgn", kTakesVector},
    {"sin", kTakesVector},
    {"sinh", kTakesVector},
    {"sort", kTakesVector},
    {"sort_by_label", kTakesVectorString, -1, kVector, kExperimental},
    {"sort_by_label_desc", kTakesVectorString, -1, kVector, kExperimental},
    {"sort_desc", kTakesVector},
    {"sqrt", kTakesVector},
    {"start", {}, 0, kScalar, kExperimental},
    {"start_timestamp", kTakesVector, 0, kVector, kExperimental},
    {"stddev_over_time", kTakesMatrix},
    {"stdvar_over_time", kTakesMatrix},
    {"step", {}, 0, kScalar, kExperimental},
    {"sum_over_time", kTakesMatrix},
    {"tan", kTakesVector},
    {"tanh", kTakesVector},
    {"time", {}, 0, kScalar},
    {"timestamp", kTakesVector},
    {"ts_of_first_over_time", kTakesMatrix, 0, kVector, kExperimental},
    {"ts_of_last_over_time", kTakesMatrix, 0, kVector, kExperimental},
    {"ts_of_max_over_time", kTakesMatrix, 0, kVector, kExperimental},
    {"ts_of_min_over_time", kTakesMatrix, 0, kVector, kExperimental},
    {"vector", kTakesScalar},
    {"year", kTakesVector, 1},
};
static_assert(std::ranges::is_sorted(kFunctions, {}, &FunctionSignature::name));

}  // namespace
}  // namespace signatures

std::string_view NameOf(ValueType type) {
  static constexpr std::string_view kNames[] = {"scalar", "vector", "matrix", "string"};
  return kNames[static_cast<size_t>(type)];
}

std::string_view Describe(ValueType type) {
  if (type == ValueType::kVector) return "instant vector";
  return type == ValueType::kMatrix ? "range vector" : NameOf(type);
}

std::span<const FunctionSignature> AllFunctions() { return signatures::kFunctions; }

const FunctionSignature* FindFunction(std::string_view name) {
  const auto* found =
      std::ranges::lower_bound(signatures::kFunctions, name, {}, &FunctionSignature::name);
  return found != std::end(signatures::kFunctions) && found->name == name ? found : nullptr;
}

}  // namespace millrace::promql
