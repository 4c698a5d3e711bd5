#include "query_cache/testing/cache_probe.h"

#include <cmath>
#include <stdexcept>

#include "base/text.h"
#include "promql/parser/parser.h"

namespace millrace::query_cache {
namespace {

std::string DescribeAnswer(const ResultSeriesList& list, const promql::QueryResult& result,
                           const storage::WatchedSource& watched) {
  std::string text;
  for (const promql::ResultSeries& series : list) {
    text += FormatLabels(series.labels.view()) + "\n";
    for (size_t i = 0; i < series.times.size(); ++i) {
      const double value = series.values[i];
      text += Cat(series.times[i], " ", std::isnan(value) ? "NaN" : Cat(ToBits(value)), "\n");
    }
    for (size_t i = 0; i < series.histograms.size(); ++i) {
      text +=
          Cat(series.histogram_times[i], " ", promql::FormatHistogram(series.histograms[i]), "\n");
    }
  }
  for (const std::string& warning : result.warnings) text += warning + "\n";
  for (const std::string& info : result.infos) text += info + "\n";
  for (const std::string& notice : watched.Notices()) text += notice + "\n";
  return text;
}

}  // namespace

CacheProbe::CacheProbe(size_t cache_bytes) : cache(cache_bytes, nullptr) {
  options.features.experimental_functions = true;
  options.features.extended_range_selectors = true;
  options.features.fill_modifiers = true;
}

CacheProbe::Outcome CacheProbe::Ask(const storage::Queryable& pinned, std::string_view query,
                                    promql::QuerySteps steps) {
  const absl::StatusOr<promql::ExprPtr> expr =
      promql::ParseQuery(query, {.features = options.features});
  std::optional<db::ReadMark> mark = db::MarkOf(pinned);
  if (!expr.ok() || !mark) throw std::runtime_error(Cat(query, ": ", expr.status().ToString()));
  falsify(*mark);
  Outcome outcome;

  const std::unique_ptr<storage::Queryable> faulty = WithFaultySummaries(pinned, falsify_fold);
  const storage::WatchedSource watched(watch_, falsify_fold ? *faulty : pinned);
  promql::QueryProgress progress;
  promql::QueryOptions counted = options;
  counted.progress = &progress;
  const absl::StatusOr<RangeAnswer> answer =
      cache.Evaluate({query, **expr, steps, counted, watched, dedup ? &replicas_ : nullptr}, *mark);
  outcome.with_cache = answer.ok() ? DescribeAnswer(answer->series(), answer->result, watched)
                                   : answer.status().ToString();
  outcome.cached_steps = answer.ok() ? answer->cached_steps : 0;
  outcome.evaluated_steps = (steps.end - steps.start) / steps.step_ms + 1 - outcome.cached_steps;

  outcome.decoded_samples = progress.samples();
  outcome.summarized_samples = progress.summarized();

  promql::QueryOptions plain = options;
  plain.uses_summaries = false;
  const storage::WatchedSource watched_again(watch_, pinned);
  const std::unique_ptr<storage::Queryable> joined = replicas_.Join(watched_again);
  const storage::Queryable& source =
      dedup ? *joined : static_cast<const storage::Queryable&>(watched_again);
  const absl::StatusOr<promql::QueryResult> result =
      promql::EvaluateRange(source, query, **expr, steps, plain);
  outcome.without_cache = result.ok() ? DescribeAnswer(result->series, *result, watched_again)
                                      : result.status().ToString();
  return outcome;
}

}  // namespace millrace::query_cache
