// Every PromQL function that the parser accepts. A new function needs:
//
//   1. A row in kFunctions below, in name order. The parser and the type check need no more.
//   2. Its implementation in promql/functions/. If it takes a range vector, see
//      window_functions.h; otherwise see instant_functions.h.
//   3. A test in promql/engine/engine_test.cc. docs/promql.md lists the experimental functions.
//   4. If its result at one step depends on other steps, a refusal in query_cache/footprint.cc.
//
// A row is {name, argument types, variadic, result type, experimental}, and may stop after the
// argument types. For example, round(v) and round(v, 0.5) are both accepted by
//
//   {"round", {kVector, kScalar}, 1}

#include "promql/parser/signatures.h"

#include <algorithm>

namespace millrace::promql {
namespace signatures {
namespace {

using enum ValueType;

constexpr bool kExperimental = true;

constexpr FunctionSignature kFunctions[] = {
    {"abs", {kVector}},
    {"absent", {kVector}},
    {"absent_over_time", {kMatrix}},
    {"acos", {kVector}},
    {"acosh", {kVector}},
    {"asin", {kVector}},
    {"asinh", {kVector}},
    {"atan", {kVector}},
    {"atanh", {kVector}},
    {"avg_over_time", {kMatrix}},
    {"ceil", {kVector}},
    {"changes", {kMatrix}},
    {"clamp", {kVector, kScalar, kScalar}},
    {"clamp_max", {kVector, kScalar}},
    {"clamp_min", {kVector, kScalar}},
    {"cos", {kVector}},
    {"cosh", {kVector}},
    {"count_over_time", {kMatrix}},
    {"day_of_month", {kVector}, 1},
    {"day_of_week", {kVector}, 1},
    {"day_of_year", {kVector}, 1},
    {"days_in_month", {kVector}, 1},
    {"deg", {kVector}},
    {"delta", {kMatrix}},
    {"deriv", {kMatrix}},
    {"double_exponential_smoothing", {kMatrix, kScalar, kScalar}, 0, kVector, kExperimental},
    {"end", {}, 0, kScalar, kExperimental},
    {"exp", {kVector}},
    {"first_over_time", {kMatrix}},
    {"floor", {kVector}},
    {"histogram_avg", {kVector}},
    {"histogram_count", {kVector}},
    {"histogram_fraction", {kScalar, kScalar, kVector}},
    {"histogram_quantile", {kScalar, kVector}},
    {"histogram_quantiles", {kVector, kString, kScalar, kScalar}, 9, kVector, kExperimental},
    {"histogram_stddev", {kVector}},
    {"histogram_stdvar", {kVector}},
    {"histogram_sum", {kVector}},
    {"hour", {kVector}, 1},
    {"idelta", {kMatrix}},
    {"increase", {kMatrix}},
    {"info", {kVector, kVector}, 1, kVector, kExperimental},
    {"irate", {kMatrix}},
    {"label_join", {kVector, kString, kString, kString}, -1},
    {"label_replace", {kVector, kString, kString, kString, kString}},
    {"last_over_time", {kMatrix}},
    {"ln", {kVector}},
    {"log10", {kVector}},
    {"log2", {kVector}},
    {"mad_over_time", {kMatrix}, 0, kVector, kExperimental},
    {"max_of", {kScalar, kScalar}, 0, kScalar, kExperimental},
    {"max_over_time", {kMatrix}},
    {"min_of", {kScalar, kScalar}, 0, kScalar, kExperimental},
    {"min_over_time", {kMatrix}},
    {"minute", {kVector}, 1},
    {"month", {kVector}, 1},
    {"pi", {}, 0, kScalar},
    {"predict_linear", {kMatrix, kScalar}},
    {"present_over_time", {kMatrix}},
    {"quantile_over_time", {kScalar, kMatrix}},
    {"rad", {kVector}},
    {"range", {}, 0, kScalar, kExperimental},
    {"rate", {kMatrix}},
    {"resets", {kMatrix}},
    {"round", {kVector, kScalar}, 1},
    {"scalar", {kVector}, 0, kScalar},
    {"sgn", {kVector}},
    {"sin", {kVector}},
    {"sinh", {kVector}},
    {"sort", {kVector}},
    {"sort_by_label", {kVector, kString}, -1, kVector, kExperimental},
    {"sort_by_label_desc", {kVector, kString}, -1, kVector, kExperimental},
    {"sort_desc", {kVector}},
    {"sqrt", {kVector}},
    {"start", {}, 0, kScalar, kExperimental},
    {"start_timestamp", {kVector}, 0, kVector, kExperimental},
    {"stddev_over_time", {kMatrix}},
    {"stdvar_over_time", {kMatrix}},
    {"step", {}, 0, kScalar, kExperimental},
    {"sum_over_time", {kMatrix}},
    {"tan", {kVector}},
    {"tanh", {kVector}},
    {"time", {}, 0, kScalar},
    {"timestamp", {kVector}},
    {"ts_of_first_over_time", {kMatrix}, 0, kVector, kExperimental},
    {"ts_of_last_over_time", {kMatrix}, 0, kVector, kExperimental},
    {"ts_of_max_over_time", {kMatrix}, 0, kVector, kExperimental},
    {"ts_of_min_over_time", {kMatrix}, 0, kVector, kExperimental},
    {"vector", {kScalar}},
    {"year", {kVector}, 1},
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
