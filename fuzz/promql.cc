// PromQL: the parser, the printers, and the engine over a few series. Series selectors too.

#include "base/text.h"
#include "fuzz/contents.h"
#include "fuzz/input.h"
#include "fuzz/require.h"
#include "fuzz/stores.h"
#include "fuzz/target.h"
#include "model/regex_scope.h"
#include "model/selector_text.h"
#include "promql/engine/engine.h"
#include "promql/parser/parser.h"
#include "promql/parser/printer.h"

namespace millrace {
namespace {

std::shared_ptr<const storage::Queryable> QueriedSeries() {
  std::mt19937_64 random(1);
  storage::ModelStore store;
  for (int64_t i = 0; i < 8; ++i) {
    const Timestamp time = i * kMinuteMs;
    store[R"(a{job="x", id="1"})"].samples[time] = storage::FloatSample(i % 5);
    store[R"(a{job="y", id="2"})"].samples[time + 7] = {.value = AwkwardFloat(random)};
    store[R"(b{job="x"})"].samples[time] = {.value = ToBits(i), .start_time = time - 1};
    store[R"(c{le="1"})"].samples[time] = storage::FloatSample(i);
    store[R"(c{le="+Inf"})"].samples[time] = storage::FloatSample(2 * i);
    store[R"(h{job="x"})"].samples[time] =
        storage::HistogramSample(HistogramOf({1, static_cast<uint64_t>(2 + i), 0, 3}));
    store[R"(h{job="y"})"].samples[time] =
        i == 5 ? storage::FloatSample(1) : storage::HistogramSample(RandomHistogram(random));
    store[R"(target_info{job="x", zone="z"})"].samples[time] = storage::FloatSample(1);
  }
  return HeadWith(storage::ModelStore(storage::WithDerivedHints(store.contents)));
}

void CheckSelectorText(std::string_view text) {
  const absl::StatusOr<Selector> selector = promql::ParseSelector(text);
  if (!Succeeded(selector.status(), {kBadInput, kOverLimit})) return;
  const RegexScope second_time;
  const std::string printed = FormatSelector(*selector);
  RequireEqual("a printed selector", FormatSelector(Require(promql::ParseSelector(printed))),
               printed);
}

void CheckPrinters(const promql::Expr& expr, promql::ParseOptions options) {
  options.max_depth *= 2;  // Printing may add a sign or parentheses.
  const std::string printed = promql::FormatExpr(expr);
  for (const std::string& text : {printed, promql::PrettyExpr(expr)}) {
    const RegexScope second_time;
    const absl::StatusOr<promql::ExprPtr> again = promql::ParseQuery(text, options);
    // As by Prometheus, a range under a millisecond is taken, and printed as "0s".
    if (again.status().message().find("must be greater than 0") != std::string::npos) continue;
    Require(Annotate(again.status(), Cat("the printed ", Quote(text))));
    MR_CHECK((*again)->type == expr.type);
  }
}

void CheckQueryResult(const absl::StatusOr<promql::QueryResult>& result) {
  constexpr auto kUnsuitableData = absl::StatusCode::kFailedPrecondition;
  if (!Succeeded(result.status(),
                 {kBadInput, kOverLimit, kUnsuitableData, absl::StatusCode::kDeadlineExceeded})) {
    return;
  }
  std::set<Labels> seen;
  for (const promql::ResultSeries& series : result->series) {
    MR_CHECK(seen.insert(series.labels).second);
    MR_CHECK(series.times.size() == series.values.size());
    MR_CHECK(series.histogram_times.size() == series.histograms.size());
    for (const std::vector<Timestamp>* times : {&series.times, &series.histogram_times})
      MR_CHECK(std::ranges::adjacent_find(*times, std::greater_equal()) == times->end());
    const size_t samples = series.times.size() + series.histogram_times.size();
    MR_CHECK(result->type == promql::ValueType::kMatrix ? samples > 0 : samples == 1);
    RequireSortedLabels(series.labels.view());
  }
}

void FuzzPromQl(std::string_view query) {
  static const std::shared_ptr<const storage::Queryable> source = QueriedSeries();
  const RegexScope regexes;
  CheckSelectorText(query);
  const uint32_t choices = HashOfInput(query);
  const promql::QueryFeatures features = {.experimental_functions = true,
                                          .extended_range_selectors = true,
                                          .fill_modifiers = true,
                                          .delayed_name_removal = (choices & 1) != 0,
                                          .per_step_stats = true,
                                          .start_timestamps = (choices & 2) != 0,
                                          .type_and_unit_labels = (choices & 4) != 0};
  const absl::StatusOr<promql::ExprPtr> expr = promql::ParseQuery(query, {features});
  if (!Succeeded(expr.status(), {kBadInput, kOverLimit})) return;
  CheckPrinters(**expr, {features});

  MemoryBudget memory(4 << 20, "the budget");
  const promql::QueryOptions options = {
      .features = features,
      .max_samples = 20'000,
      .count_samples = (choices & 8) != 0,
      .context = {std::chrono::steady_clock::now() + std::chrono::seconds(1), nullptr, &memory}};
  CheckQueryResult(promql::EvaluateInstant(*source, query, **expr, 6 * kMinuteMs, options));
  CheckQueryResult(promql::EvaluateRange(*source, query, **expr,
                                         {-kMinuteMs, 14 * kMinuteMs, 100 * kSecondMs}, options));
  MR_CHECK(memory.used() == 0);
}

}  // namespace

const FuzzTarget kPromQlTarget = {"promql", FuzzPromQl};

}  // namespace millrace
