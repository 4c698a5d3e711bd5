#include "query_cache/result_cache.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/text.h"
#include "query_cache/reuse_plan.h"
#include "query_cache/splice.h"
#include "storage/deltas/delta_totals.h"
#include "storage/lookup.h"

namespace millrace::query_cache {
namespace {

MetricName RequestsMetric(const char* outcome) {
  return {"millrace_query_cache_requests_total",
          "Range queries that were answered through the result cache.",
          {{"outcome", outcome}}};
}

MetricName StepsMetric(const char* from) {
  return {"millrace_query_cache_steps_total",
          "The steps of the range queries that were answered through the result cache.",
          {{"from", from}}};
}

// The text is not normalized, because annotations give positions in it.
std::string KeyOf(const RangeQuery& query) {
  const promql::QuerySteps& steps = query.steps;
  const int64_t phase = steps.start - FloorDivide(steps.start, steps.step_ms) * steps.step_ms;
  return Cat(steps.step_ms, " ", phase, " ", query.options.lookback_ms, " ",
             query.options.subquery_step_ms, query.replicas != nullptr ? " joined " : " stored ",
             query.scope.size(), " ", query.scope, query.text);
}

size_t CountSteps(TimeRange steps, int64_t step_ms) {
  return (steps.max - steps.min) / step_ms + 1;
}

// The query's source, with deltas as totals, and with replicas joined if it asks for that.
class QuerySource {
 public:
  explicit QuerySource(const RangeQuery& query, storage::JoinReport* join = nullptr,
                       storage::DeltaReport* deltas = nullptr)
      : joined_(query.replicas != nullptr ? query.replicas->Join(query.source, join) : nullptr),
        totals_(
            joined_ != nullptr ? *joined_ : static_cast<const storage::Queryable&>(query.source),
            deltas) {}

  const storage::Queryable& get() const { return totals_; }

 private:
  const std::unique_ptr<storage::Queryable> joined_;
  const storage::DeltaTotals totals_;
};

absl::StatusOr<RangeAnswer> EvaluateUncached(const RangeQuery& query) {
  storage::JoinReport join;
  MR_ASSIGN(promql::QueryResult result,
            promql::EvaluateRange(QuerySource(query, &join).get(), query.text, query.expr,
                                  query.steps, query.options));
  return RangeAnswer{.result = std::move(result), .has_shifted_counters = join.depends_on_range};
}

// The result of one evaluation, of all steps or of some.
struct EvaluatedSteps {
  TimeRange steps;
  promql::QueryResult result;
  AnswerTraits traits;
  bool depends_on_range = false;
  bool has_late_counter = false;
  bool has_shifted_counters = false;
};

absl::StatusOr<EvaluatedSteps> EvaluateSteps(const RangeQuery& query, TimeRange steps) {
  storage::JoinReport join;
  storage::DeltaReport deltas;
  promql::RangeDependence dependence;
  promql::QueryOptions options = query.options;
  options.dependence = &dependence;
  MR_ASSIGN(promql::QueryResult result,
            promql::EvaluateRange(QuerySource(query, &join, &deltas).get(), query.text, query.expr,
                                  {steps.min, steps.max, query.steps.step_ms}, options));
  AnswerTraits traits = {.has_joined = join.has_joined,
                         .has_joined_counters = join.has_joined_counters,
                         .has_unjoined = join.has_unjoined,
                         .has_totals = deltas.has_totals,
                         .has_counting_annotation = dependence.in_annotations,
                         .may_meet_unjoined_pair = query.source.may_have_met_pair(),
                         .max_peak_samples = result.stats.peak_samples};
  for (const auto& [position, metadata] : dependence.dropped_metadata) {
    if (metadata != promql::RangeDependence::kNoRow) traits.dropped_metadata[position] = metadata;
  }
  // Beside totals, a joined series loses its switches between replicas.
  const bool depends_on_range = dependence.in_values || join.depends_on_range ||
                                deltas.depends_on_range || (deltas.has_totals && join.has_joined);
  return EvaluatedSteps{steps,
                        std::move(result),
                        std::move(traits),
                        depends_on_range,
                        join.has_late_counter,
                        join.depends_on_range};
}

// An answer, and what the cache needs to keep it. Without traits it cannot be kept.
struct Computed {
  RangeAnswer answer;
  std::optional<AnswerTraits> traits;
};

absl::StatusOr<Computed> EvaluateWhole(const RangeQuery& query, TimeRange steps) {
  MR_ASSIGN(EvaluatedSteps whole, EvaluateSteps(query, steps));
  Computed computed = {.answer = {.result = std::move(whole.result)}};
  computed.answer.shared =
      std::make_shared<ResultSeriesList>(std::exchange(computed.answer.result.series, {}));
  computed.answer.has_shifted_counters = whole.has_shifted_counters;
  if (!whole.depends_on_range) computed.traits = std::move(whole.traits);
  return computed;
}

bool HasAllTexts(const std::vector<std::string>& texts, const std::vector<std::string>& wanted) {
  const std::set<std::string_view> known(texts.begin(), texts.end());
  return std::ranges::all_of(wanted, [&](const std::string& text) { return known.contains(text); });
}

// Answers one query from a cached answer, and from evaluations of the steps that it cannot supply.
class Reuse {
 public:
  Reuse(const RangeQuery& query, const Footprint& footprint, TimeRange steps,
        const CachedAnswer& cached)
      : query_(query), footprint_(footprint), steps_(steps), cached_(cached) {}

  // Empty if the whole range must be evaluated.
  absl::StatusOr<std::optional<Computed>> Run(const db::ReadMark& mark) {
    MR_TRY(query_.options.context.Check());
    MR_ASSIGN(const std::vector<StepRun> runs, Plan(db::ChangesBetween(cached_.mark, mark)));
    MemoryReservation memory(query_.options.context.memory);
    Computed computed = {
        .answer = {.result = {.type = promql::ValueType::kMatrix, .memory = std::move(memory)}},
        .traits = cached_.traits};
    RangeAnswer& answer = computed.answer;
    for (const StepRun& run : runs) {
      if (run.is_cached) answer.cached_steps += CountSteps(run.steps, query_.steps.step_ms);
    }
    if (answer.cached_steps == 0 || (runs.size() > 1 && !MaySplice())) return std::nullopt;
    for (const StepRun& run : runs) {
      if (run.is_cached) continue;
      MR_ASSIGN(EvaluatedSteps fresh, EvaluateSteps(query_, run.steps));
      computed.traits->Include(fresh.traits);
      if (!FitsCached(fresh) || !computed.traits->AllowsSplicing()) return std::nullopt;
      fresh_.push_back(std::move(fresh));
    }
    const bool keeps_all = answer.cached_steps == CountSteps(cached_.steps, query_.steps.step_ms);
    if (computed.traits->max_peak_samples > query_.options.max_samples ||
        !ChooseAnnotations(keeps_all, answer.result)) {
      return std::nullopt;
    }
    if (computed.traits->may_meet_unjoined_pair) MR_TRY(RepeatSelections());
    AddStats(answer.result.stats);
    if (keeps_all && fresh_.empty()) {
      // A slow client may hold the series long after the cache has evicted them.
      MR_TRY(answer.result.memory.Grow(cached_.bytes()));
      answer.shared = cached_.series;
    } else {
      MR_TRY(SpliceSeries(runs, answer));
    }
    return computed;
  }

 private:
  bool MaySplice() const {
    return cached_.traits.AllowsSplicing() && !footprint_.has_sparse_subquery;
  }

  absl::StatusOr<std::vector<StepRun>> Plan(std::vector<TimeRange> changes) const {
    MR_ASSIGN(const bool has_totals, MayMeetDeltas(changes));
    if (has_totals) std::ranges::transform(changes, changes.begin(), storage::TotalsChangedBy);
    ReuseRules rules = {cached_.traits.has_joined, cached_.traits.has_joined_counters};
    if (query_.replicas != nullptr && !cached_.traits.has_joined) {
      MR_ASSIGN(rules.has_replica_margins, MayMeetReplicas(changes));
      rules.depends_on_past = rules.has_replica_margins && footprint_.reads_counters;
    }
    rules.depends_on_past |= !MaySplice();
    return PlanReuse(footprint_, steps_, query_.steps.step_ms, cached_.steps, changes, rules);
  }

  // Whether the cached steps read totals, or would now.
  absl::StatusOr<bool> MayMeetDeltas(const std::vector<TimeRange>& changes) const {
    if (cached_.traits.has_totals) return true;
    for (const SelectorTimes& one : footprint_.selectors) {
      const TimeRange near =
          storage::DeltasNear(one.ReadBy(cached_.steps), {.fills_idle_time = true});
      TimeRange changed = TimeRange::Empty();
      for (const TimeRange change : changes) {
        if (change.Overlaps(near)) changed.Extend(change.Intersect(near));
      }
      if (changed.empty()) continue;
      MR_ASSIGN(const bool found, storage::MayHaveDeltas(query_.source, *one.selector, changed,
                                                         query_.options.context));
      if (found) return true;
    }
    return false;
  }

  // Whether any series has a replica label at the times that the cached answer has not seen.
  absl::StatusOr<bool> MayMeetReplicas(const std::vector<TimeRange>& changes) const {
    TimeRange unseen = TimeRange::Empty();
    for (const SelectorTimes& selector : footprint_.selectors) {
      const TimeRange behind = TimesBehind(selector, steps_, true);
      for (const TimeRange change : changes) {
        if (change.Overlaps(behind)) unseen.Extend(change.Intersect(behind));
      }
      const TimeRange seen = selector.ReadBy(cached_.steps);
      if (steps_.min < cached_.steps.min) unseen.Extend({behind.min, seen.min});
      if (steps_.max > cached_.steps.max) unseen.Extend({seen.max, behind.max});
    }
    if (unseen.empty()) return false;
    for (const std::string& label : query_.replicas->labels()) {
      MR_ASSIGN(const std::vector<std::string> values,
                query_.source.LookUpLabels({.values_of = label, .range = unseen, .limit = 1},
                                           query_.options.context));
      if (!values.empty()) return true;
    }
    return false;
  }

  // The plan was made for the joins and the totals that the cached answer had.
  bool FitsCached(const EvaluatedSteps& fresh) const {
    return !fresh.depends_on_range && !fresh.has_late_counter &&
           (cached_.traits.has_totals || !fresh.traits.has_totals) &&
           (cached_.traits.has_joined || !fresh.traits.has_joined) &&
           (cached_.traits.has_joined_counters || !fresh.traits.has_joined_counters);
  }

  // It is not known which steps gave an annotation. But if one part of the answer has the
  // annotations of all others, then the whole has exactly those. The cached answer counts as such a
  // part only if all its steps are used.
  bool ChooseAnnotations(bool keeps_all, promql::QueryResult& out) const {
    const auto take = [&](const auto& part) {
      const auto covers = [&](const auto& other) {
        return HasAllTexts(part.warnings, other.warnings) && HasAllTexts(part.infos, other.infos);
      };
      if (!covers(cached_) || !std::ranges::all_of(fresh_, covers, &EvaluatedSteps::result))
        return false;
      out.warnings = part.warnings;
      out.infos = part.infos;
      return true;
    };
    const bool has_none = cached_.warnings.empty() && cached_.infos.empty();
    return ((keeps_all || has_none) && take(cached_)) ||
           std::ranges::any_of(fresh_, take, &EvaluatedSteps::result);
  }

  // The notice of a pair that is not joined comes from selecting its series, not from the engine.
  absl::Status RepeatSelections() const {
    const QuerySource source(query_);
    for (const SelectorTimes& one : footprint_.selectors) {
      const TimeRange read = one.ReadBy(steps_);
      const TimeRange selected = {read.min - storage::kLongestScrapeIntervalMs, read.max};
      MR_TRY(source.get().Select(*one.selector, selected, query_.options.context).status());
    }
    return absl::OkStatus();
  }

  void AddStats(promql::QueryStats& stats) const {
    const int64_t step_ms = query_.steps.step_ms;
    if (query_.options.count_samples && query_.options.features.per_step_stats) {
      stats.total_queryable_samples_per_step.resize(CountSteps(steps_, step_ms));
      stats.samples_read_per_step.resize(CountSteps(steps_, step_ms));
    }
    for (const EvaluatedSteps& fresh : fresh_) {
      const promql::QueryStats& part = fresh.result.stats;
      stats.total_queryable_samples += part.total_queryable_samples;
      stats.samples_read += part.samples_read;
      stats.peak_samples = std::max(stats.peak_samples, part.peak_samples);
      const int64_t first = (fresh.steps.min - steps_.min) / step_ms;
      for (size_t i = 0; i < part.samples_read_per_step.size(); ++i) {
        stats.samples_read_per_step[first + i] = part.samples_read_per_step[i];
        stats.total_queryable_samples_per_step[first + i] =
            part.total_queryable_samples_per_step[i];
      }
    }
  }

  absl::Status SpliceSeries(const std::vector<StepRun>& runs, RangeAnswer& answer) const {
    std::vector<SplicePart> parts;
    parts.reserve(runs.size());
    auto fresh = fresh_.begin();
    for (const StepRun& run : runs)
      parts.push_back({run.is_cached ? cached_.series.get() : &fresh++->result.series, run.steps});
    MR_ASSIGN(ResultSeriesList series, Splice(parts, query_.options.context, answer.result.memory));
    answer.shared = std::make_shared<ResultSeriesList>(std::move(series));
    return absl::OkStatus();
  }

  const RangeQuery& query_;
  const Footprint& footprint_;
  const TimeRange steps_;
  const CachedAnswer& cached_;
  std::vector<EvaluatedSteps> fresh_;
};

absl::StatusOr<Computed> Compute(const RangeQuery& query, const Footprint& footprint,
                                 TimeRange steps, const CachedAnswer* cached,
                                 const db::ReadMark& mark) {
  if (cached != nullptr) {
    absl::StatusOr<std::optional<Computed>> reused =
        Reuse(query, footprint, steps, *cached).Run(mark);
    if (reused.ok() && reused->has_value()) return **std::move(reused);
    // For any other error, the whole range may give another one first, or none.
    if (absl::IsCancelled(reused.status()) || absl::IsDeadlineExceeded(reused.status()))
      return reused.status();
  }
  return EvaluateWhole(query, steps);
}

}  // namespace

ResultCache::ResultCache(size_t max_bytes, MetricRegistry* registry)
    : store_(max_bytes),
      hits_(registry, RequestsMetric("hit")),
      partial_hits_(registry, RequestsMetric("partial")),
      misses_(registry, RequestsMetric("miss")),
      uncacheable_(registry, RequestsMetric("uncacheable")),
      cached_steps_(registry, StepsMetric("cache")),
      evaluated_steps_(registry, StepsMetric("evaluation")),
      bytes_metric_(registry, {"millrace_query_cache_bytes", "The memory of the result cache."},
                    [this] { return store_.bytes(); }) {}

absl::StatusOr<RangeAnswer> ResultCache::Evaluate(const RangeQuery& query,
                                                  const db::ReadMark& mark) {
  const auto [start, end, step_ms] = query.steps;
  const std::optional<Footprint> footprint = FindFootprint(query.expr, query.steps, query.options);
  if (!footprint) {
    MR_ASSIGN(RangeAnswer answer, EvaluateUncached(query));
    uncacheable_.Add();
    evaluated_steps_.Add(CountSteps({start, end}, step_ms));
    return answer;
  }
  const TimeRange steps = {start, end - (end - start) % step_ms};
  std::string key = KeyOf(query);
  const AnswerStore::AnswerPtr cached = store_.Find(key, steps);
  MR_ASSIGN(Computed computed, Compute(query, *footprint, steps, cached.get(), mark));
  const RangeAnswer& answer = computed.answer;
  const size_t evaluated = CountSteps(steps, step_ms) - answer.cached_steps;
  cached_steps_.Add(answer.cached_steps);
  evaluated_steps_.Add(evaluated);
  if (evaluated == 0) {
    hits_.Add();
    return std::move(computed.answer);
  }
  // An answer for a much longer range may still serve whoever asked for it.
  if (cached != nullptr && 2 * CountSteps(cached->steps.Intersect(steps), step_ms) >=
                               CountSteps(cached->steps, step_ms)) {
    store_.Remove(*cached);
  }
  const bool is_kept =
      computed.traits && store_.Add(std::make_shared<CachedAnswer>(CachedAnswer{
                             std::move(key), steps, mark, answer.shared, answer.result.warnings,
                             answer.result.infos, *std::move(computed.traits)}));
  CounterMetric& if_unused = is_kept ? misses_ : uncacheable_;
  (answer.cached_steps > 0 ? partial_hits_ : if_unused).Add();
  return std::move(computed.answer);
}

}  // namespace millrace::query_cache
