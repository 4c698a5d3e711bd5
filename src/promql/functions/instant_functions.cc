#include "promql/functions/instant_functions.h"

#include <algorithm>
#include <numbers>
#include <set>

#include <absl/time/civil_time.h>

#include "promql/operators/aggregations.h"
#include "promql/operators/grouping.h"

namespace millrace::promql {
namespace {

struct MathFunction {
  std::string_view name;
  double (*apply)(double);
};

constexpr MathFunction kMathFunctions[] = {
    {"abs", std::fabs},
    {"acos", std::acos},
    {"acosh", std::acosh},
    {"asin", std::asin},
    {"asinh", std::asinh},
    {"atan", std::atan},
    {"atanh", std::atanh},
    {"ceil", std::ceil},
    {"cos", std::cos},
    {"cosh", std::cosh},
    {"deg", [](double x) { return x * 180 / std::numbers::pi; }},
    {"exp", std::exp},
    {"floor", std::floor},
    {"ln", std::log},
    {"log10", std::log10},
    {"log2", std::log2},
    {"rad", [](double x) { return x * std::numbers::pi / 180; }},
    {"sgn", [](double x) { return x < 0   ? -1
                                  : x > 0 ? 1
                                          : x; }},
    {"sin", std::sin},
    {"sinh", std::sinh},
    {"sqrt", std::sqrt},
    {"tan", std::tan},
    {"tanh", std::tanh},
};

using absl::CivilSecond;

struct DateFunction {
  std::string_view name;
  int64_t (*apply)(CivilSecond);
};

constexpr DateFunction kDateFunctions[] = {
    {"day_of_month", [](CivilSecond t) -> int64_t { return t.day(); }},
    {"day_of_week",
     [](CivilSecond t) -> int64_t { return (static_cast<int>(absl::GetWeekday(t)) + 1) % 7; }},
    {"day_of_year", [](CivilSecond t) -> int64_t { return absl::GetYearDay(t); }},
    {"days_in_month",
     [](CivilSecond t) -> int64_t { return (absl::CivilDay(absl::CivilMonth(t) + 1) - 1).day(); }},
    {"hour", [](CivilSecond t) -> int64_t { return t.hour(); }},
    {"minute", [](CivilSecond t) -> int64_t { return t.minute(); }},
    {"month", [](CivilSecond t) -> int64_t { return t.month(); }},
    {"year", [](CivilSecond t) -> int64_t { return t.year(); }},
};

template <typename Function, size_t kSize>
const Function* FindNamed(const Function (&functions)[kSize], std::string_view name) {
  const Function* found = std::ranges::find(functions, name, &Function::name);
  return found == std::end(functions) ? nullptr : found;
}

// A value that does not fit in 64 bits of seconds becomes the latest time, as in Go on x86-64.
CivilSecond ToCivil(double seconds) {
  if (!(std::abs(seconds) < 0x1p63)) return CivilSecond(1970) + kMaxTime + 1;
  return CivilSecond(1970) + static_cast<int64_t>(seconds);
}

// Replaces each float with function(value, step), and drops the histograms.
template <typename Function>
absl::StatusOr<VectorPtr> MapFloats(VectorPtr input, Function function) {
  return DropMetadata(MapRows(std::move(input), [function](VectorRow& row, WorkerContext&) {
    row.column.histograms.clear();
    std::vector<double>& values = row.column.values;
    for (size_t step = 0; step < values.size(); ++step) {
      if (IsPresent(values[step])) values[step] = function(values[step], step);
    }
    return absl::OkStatus();
  }));
}

absl::StatusOr<VectorPtr> SingleSeries(EvaluationScope& scope, LabelsView labels,
                                       std::vector<double> values) {
  auto table = std::make_unique<VectorTable>(scope);
  MR_TRY(table->Add(labels, false, {std::move(values)}));
  return table;
}

absl::StatusOr<ScalarPtr> StepTimes(const EvaluationScope& scope) {
  MR_ASSIGN(ScalarPtr times, NewScalar(scope, 0));
  MR_TRY(scope.evaluation.CheckDeadlineIfLong(scope.grid.count));
  for (size_t step = 0; step < scope.grid.count; ++step) {
    times->values[step] = ToSeconds(scope.grid.at(step));
  }
  return times;
}

absl::StatusOr<VectorPtr> DatePart(FunctionCall call, const DateFunction& function) {
  if (call.vector == nullptr) {
    MR_ASSIGN(const ScalarPtr times, StepTimes(call.scope));
    MR_ASSIGN(call.vector, SingleSeries(call.scope, {}, times->values));
  }
  return MapFloats(std::move(call.vector), [&function](double seconds, size_t) {
    return static_cast<double>(function.apply(ToCivil(seconds)));
  });
}

absl::StatusOr<VectorPtr> Clamp(FunctionCall call) {
  const ScalarPtr lowest = call.name() == "clamp_max" ? nullptr : call.scalars.front();
  const ScalarPtr highest = call.name() == "clamp_min" ? nullptr : call.scalars.back();
  return MapFloats(std::move(call.vector), [lowest, highest](double value, size_t step) {
    const double low = lowest ? (*lowest)[step] : -kInfinity;
    const double high = highest ? (*highest)[step] : kInfinity;
    return high < low ? kAbsent : GoMax(low, GoMin(high, value));
  });
}

absl::StatusOr<VectorPtr> RoundToNearest(FunctionCall call) {
  const ScalarPtr unit = call.scalars.empty() ? nullptr : call.scalars[0];
  return MapFloats(std::move(call.vector), [unit](double value, size_t step) {
    const double inverse = unit ? 1 / (*unit)[step] : 1;
    return std::floor(value * inverse + 0.5) / inverse;
  });
}

// timestamp() and start_timestamp() of anything but a selector. Such a sample has its step's time,
// and no start timestamp.
absl::StatusOr<VectorPtr> TimesOfSteps(FunctionCall call) {
  const bool has_result = call.name() == "timestamp";
  const StepGrid grid = call.scope.grid;
  return DropMetadata(MapRows(std::move(call.vector), [=](VectorRow& row, WorkerContext&) {
    for (size_t step = 0; step < grid.count; ++step) {
      row.column.values[step] =
          has_result && row.column.has(step) ? ToSeconds(grid.at(step)) : kAbsent;
    }
    row.column.histograms.clear();
    return absl::OkStatus();
  }));
}

// For scalar(): the only float at each step, or NaN where there are several.
class OnlyValueState final : public GroupState {
 public:
  explicit OnlyValueState(size_t steps) { only_.Reset(steps); }

  absl::Status Add(size_t /*index*/, VectorRow& row, WorkerContext& /*worker*/) override {
    Include(row.column);
    return absl::OkStatus();
  }
  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    Include(static_cast<OnlyValueState&>(later).only_);
  }
  absl::Status Finish(const GroupOutput& out) override { return out.Add(std::move(only_)); }
  size_t bytes() const override { return only_.bytes(); }

 private:
  void Include(const StepColumn& column) {
    for (size_t step = 0; step < column.size(); ++step) {
      if (!IsPresent(column.values[step])) continue;
      only_.values[step] = IsPresent(only_.values[step]) ? kNotANumber : column.values[step];
    }
  }

  StepColumn only_;
};

absl::StatusOr<ScalarPtr> ToScalar(const VectorStream& input) {
  MR_ASSIGN(const TablePtr only, ReduceGroups(input, LabelFilter::Only({}), [&] {
              return std::make_unique<OnlyValueState>(input.steps());
            }));
  MR_ASSIGN(ScalarPtr scalar, NewScalar(input.scope(), kNotANumber));
  for (size_t step = 0; step < input.steps() && only->size() != 0; ++step) {
    const double value = only->rows()[0].column.values[step];
    if (IsPresent(value)) scalar->values[step] = value;
  }
  return scalar;
}

// The labels that one equality matcher sets and no later matcher mentions.
std::vector<LabelView> LabelsFixedBy(const Selector& selector) {
  std::vector<LabelView> labels;
  std::set<std::string_view> fixed;
  for (const Matcher& matcher : selector) {
    if (matcher.name() == kMetricNameLabel) continue;
    const bool fixes = matcher.type() == MatchType::kEqual && fixed.insert(matcher.name()).second;
    SetLabel(labels, matcher.name(), fixes ? matcher.value() : std::string_view());
  }
  return labels;
}

}  // namespace

absl::StatusOr<VectorPtr> CallVectorFunction(FunctionCall call) {
  const std::string_view name = call.name();
  if (const MathFunction* math = FindNamed(kMathFunctions, name)) {
    return MapFloats(std::move(call.vector),
                     [math](double value, size_t) { return math->apply(value); });
  }
  if (const DateFunction* date = FindNamed(kDateFunctions, name)) {
    return DatePart(std::move(call), *date);
  }
  if (name.starts_with("histogram_")) return CallHistogramFunction(std::move(call));
  if (name.starts_with("clamp")) return Clamp(std::move(call));
  if (name.starts_with("sort")) return SortSeries(std::move(call));
  if (name.ends_with("timestamp")) return TimesOfSteps(std::move(call));
  if (name == "round") return RoundToNearest(std::move(call));
  if (name == "label_replace") return LabelReplace(std::move(call));
  if (name == "label_join") return LabelJoin(std::move(call));
  if (name == "absent") return Absent(*call.vector, *call.expr.operands[0]);
  MR_CHECK(name == "vector");
  return SingleSeries(call.scope, {}, call.scalars[0]->values);
}

absl::StatusOr<ScalarPtr> CallScalarFunction(FunctionCall call) {
  const std::string_view name = call.name();
  const QuerySteps& query = call.scope.evaluation.steps();
  if (name == "scalar") return ToScalar(*call.vector);
  if (name == "time") return StepTimes(call.scope);
  if (name == "pi") return NewScalar(call.scope, std::numbers::pi);
  if (name == "start") return NewScalar(call.scope, ToSeconds(query.start));
  if (name == "end") return NewScalar(call.scope, ToSeconds(query.end));
  if (name == "range") return NewScalar(call.scope, ToSeconds(query.end - query.start));
  if (name == "step") {
    return NewScalar(call.scope, query.start == query.end ? 0 : ToSeconds(query.step_ms));
  }
  MR_CHECK(name == "min_of" || name == "max_of");
  std::vector<double>& values = call.scalars[0]->values;
  std::ranges::transform(values, call.scalars[1]->values, values.begin(),
                         name == "min_of" ? GoMin : GoMax);
  return call.scalars[0];
}

absl::StatusOr<VectorPtr> Absent(const VectorStream& input, const Expr& argument) {
  MR_ASSIGN(const TablePtr present, CountByGroup(input, LabelFilter::Only({})));
  MR_ASSIGN(const ScalarPtr absent, NewScalar(input.scope(), 1));
  for (size_t step = 0; step < input.steps() && present->size() != 0; ++step) {
    if (present->rows()[0].column.has(step)) absent->values[step] = kAbsent;
  }
  return SingleSeries(input.scope(), LabelsFixedBy(WithoutParens(argument).matchers),
                      std::move(absent->values));
}

bool DependsOnStep(std::string_view function) {
  return FindNamed(kDateFunctions, function) != nullptr || function == "time" ||
         function == "timestamp" || function == "predict_linear";
}

}  // namespace millrace::promql
