#include "promql/operators/aggregations.h"

#include <algorithm>
#include <optional>

#include "promql/engine/column_kernels.h"
#include "promql/engine/step_tally.h"
#include "promql/operators/grouping.h"
#include "promql/operators/sum_order_check.h"

namespace millrace::promql {
namespace {

class CountState final : public GroupState {
 public:
  CountState(size_t steps, bool only_presence) : tally_(steps), only_presence_(only_presence) {}

  absl::Status Add(size_t /*index*/, VectorRow& row, WorkerContext& /*worker*/) override {
    tally_.AddRuns(row, [](size_t, size_t) {});
    for (size_t step = 0; step < row.column.histograms.size(); ++step) {
      if (row.column.histograms[step] != nullptr) tally_.AddRun(step, step + 1);
    }
    return absl::OkStatus();
  }
  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    tally_.Merge(static_cast<CountState&>(later).tally_);
  }
  absl::Status Finish(const GroupOutput& out) override {
    return out.Add(
        tally_.Results([this](size_t, double count) { return only_presence_ ? 1 : count; }));
  }
  size_t bytes() const override { return tally_.bytes(); }

 private:
  StepTally tally_;
  const bool only_presence_;
};

// A compensated sum at each step. It takes no memory while only zeros have been added, as for the
// rates of the many counters that stand still.
class StepSums {
 public:
  explicit StepSums(size_t steps) : steps_(steps) {}

  size_t steps() const { return steps_; }
  double sum(size_t step) const { return columns_.empty() ? 0 : columns_[step]; }
  double error(size_t step) const { return columns_.empty() ? 0 : columns_[steps_ + step]; }

  void Add(size_t first, std::span<const double> values) {
    if (columns_.empty()) columns_.resize(2 * steps_);
    AddColumnCompensated(values, &columns_[first], &columns_[steps_ + first]);
  }
  void Merge(const StepSums& other) {
    if (other.columns_.empty()) return;
    Add(0, std::span(other.columns_).first(steps_));
    for (size_t i = steps_; i < columns_.size(); ++i) columns_[i] += other.columns_[i];
  }

 private:
  const size_t steps_;
  std::vector<double> columns_;  // The sums, and then their errors.
};

// sum and avg.
class SumState final : public GroupState {
 public:
  SumState(const Expr& aggregation, size_t steps)
      : position_(WithoutParens(*aggregation.operands[0]).position),
        is_mean_(aggregation.aggregator == Aggregator::kAvg),
        tally_(steps),
        floats_(steps) {}

  absl::Status Add(size_t /*index*/, VectorRow& row, WorkerContext& worker) override {
    std::vector<double>& values = row.column.values;
    if (worker.evaluation().tracks_range_dependence()) {
      if (order_check_ == nullptr) order_check_ = std::make_unique<SumOrderCheck>(is_mean_);
      order_check_->Add(row.column);
    }
    if (is_mean_) SetAsideHugeValues(values);
    tally_.AddRuns(row, [&](size_t first, size_t end) {
      if (row.constant_run.empty() || values[first] != 0)
        floats_.Add(first, {&values[first], end - first});
    });
    if (row.column.histograms.empty()) return absl::OkStatus();
    last_metric_ = MetricName(row.labels);
    for (size_t step = 0; step < steps(); ++step) {
      const FloatHistogram* histogram = row.column.histogram(step);
      if (histogram == nullptr) continue;
      UpdateHistogram(step, worker, [&](HistogramSum& sum) { sum.Add(*histogram); });
    }
    return absl::OkStatus();
  }

  void Merge(GroupState& later, WorkerContext& worker) override {
    auto& other = static_cast<SumState&>(later);
    tally_.Merge(other.tally_);
    floats_.Merge(other.floats_);
    if (order_check_ != nullptr) order_check_->Merge(*other.order_check_);
    if (other.huge_) Huge().Merge(*other.huge_);
    last_metric_ = other.last_metric_;
    for (size_t step = 0; step < other.histograms_.size(); ++step) {
      UpdateHistogram(step, worker,
                      [&](HistogramSum& sum) { sum.Merge(std::move(other.histograms_[step])); });
    }
  }

  absl::Status Finish(const GroupOutput& out) override {
    bool is_order_free = order_check_ != nullptr && order_check_->HoldsForHistograms();
    StepColumn column = tally_.Results([&](size_t step, double count) {
      is_order_free = is_order_free &&
                      order_check_->HoldsForFloats(floats_.sum(step), floats_.error(step), count);
      return FloatResult(step, count);
    });
    if (!is_order_free) out.worker.evaluation().NoteRangeDependence();
    for (size_t step = 0; step < histograms_.size(); ++step) {
      if (histograms_[step].empty()) continue;
      const bool has_floats = IsPresent(column.values[step]);
      if (has_floats) out.worker.annotations().Add(Annotation::kMixedInAggregation, position_);
      column.SetHistogram(step, has_floats ? nullptr : HistogramResult(step, out.worker));
    }
    return out.Add(std::move(column));
  }

  size_t bytes() const override {
    return tally_.bytes() + (huge_ ? 4 : 2) * sizeof(double) * steps() +
           sizeof(HistogramSum) * histograms_.size() + histogram_bytes_ +
           (order_check_ != nullptr ? sizeof(SumOrderCheck) : 0);
  }

 private:
  size_t steps() const { return floats_.steps(); }
  StepSums& Huge() { return huge_ ? *huge_ : huge_.emplace(steps()); }

  void SetAsideHugeValues(std::vector<double>& values) {
    for (size_t step = 0; step < values.size(); ++step) {
      if (!(std::abs(values[step]) >= kHugeValue)) continue;
      const double scaled = std::exchange(values[step], 0) * kHugeScale;
      Huge().Add(step, {&scaled, 1});
    }
  }

  template <typename Update>
  void UpdateHistogram(size_t step, WorkerContext& worker, Update update) {
    if (histograms_.empty()) histograms_.resize(steps(), HistogramSum(is_mean_));
    HistogramSum& sum = histograms_[step];
    const bool was_incompatible = sum.outcome().incompatible;
    histogram_bytes_ -= sum.empty() ? 0 : sum.bytes();
    update(sum);
    histogram_bytes_ += sum.empty() ? 0 : sum.bytes();
    if (sum.outcome().incompatible && !was_incompatible) {
      worker.annotations().Add(Annotation::kMixedSchemas, position_, last_metric_);
    }
  }

  double FloatResult(size_t step, double count) const {
    if (!is_mean_) return CompensatedTotal(floats_.sum(step), floats_.error(step));
    const double mean = NormalizedMean(floats_.sum(step), floats_.error(step), count);
    if (!huge_) return mean;
    return mean + CompensatedMean(huge_->sum(step), huge_->error(step), count) / kHugeScale;
  }

  HistogramPtr HistogramResult(size_t step, WorkerContext& worker) const {
    const CombineOutcome outcome = histograms_[step].outcome();
    if (outcome.bounds_reconciled) {
      worker.annotations().Add(Annotation::kBoundsReconciled, position_, "aggregation");
    }
    if (outcome.incompatible) return nullptr;
    if (outcome.resets_conflict) {
      worker.annotations().Add(Annotation::kConflictingResets, position_, "aggregation");
    }
    FloatHistogram result = histograms_[step].Result();
    DropEmptyBuckets(result);
    return Share(std::move(result));
  }

  const TextRange position_;
  const bool is_mean_;
  StepTally tally_;
  StepSums floats_;
  std::optional<StepSums> huge_;  // Times kHugeScale.
  std::vector<HistogramSum> histograms_;
  size_t histogram_bytes_ = 0;
  std::string last_metric_;
  std::unique_ptr<SumOrderCheck> order_check_;
};

// The base of the aggregations that ignore histograms.
class FloatGroupState : public GroupState {
 public:
  explicit FloatGroupState(const Expr& aggregation) : aggregation_(aggregation) {}

  absl::Status Add(size_t /*index*/, VectorRow& row, WorkerContext& worker) final {
    if (row.column.HasHistograms()) {
      worker.annotations().Add(Annotation::kIgnoredInAggregation,
                               WithoutParens(*aggregation_.operands[0]).position,
                               NameOf(aggregator()));
    }
    // 0 and -0 are equal, so the order of the rows decides which of them is picked.
    const auto is_negative_zero = [](double value) { return ToBits(value) == ToBits(-0.0); };
    if (MustReportRowOrder(aggregation_, worker.evaluation()) &&
        std::ranges::any_of(row.column.values, is_negative_zero)) {
      worker.evaluation().NoteRangeDependence();
    }
    AddFloats(row.column.values);
    return absl::OkStatus();
  }

 protected:
  Aggregator aggregator() const { return aggregation_.aggregator; }

 private:
  virtual void AddFloats(std::span<const double> values) = 0;

  const Expr& aggregation_;
};

template <bool kIsMax>
class ExtremeState final : public FloatGroupState {
 public:
  ExtremeState(const Expr& aggregation, size_t steps)
      : FloatGroupState(aggregation), tally_(steps), best_(steps, kNotANumber) {}

  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    const auto& other = static_cast<ExtremeState&>(later);
    tally_.Merge(other.tally_);
    KeepBest(other.best_.data(), best_.data(), best_.size());
  }
  absl::Status Finish(const GroupOutput& out) override {
    return out.Add(tally_.Results([this](size_t step, double) { return best_[step]; }));
  }
  size_t bytes() const override { return tally_.bytes() + sizeof(double) * best_.size(); }

 private:
  static void KeepBest(const double* __restrict values, double* __restrict best, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      best[i] = Outranks<kIsMax>(values[i], best[i]) ? values[i] : best[i];
    }
  }

  void AddFloats(std::span<const double> values) override {
    tally_.AddRuns(values, [&](size_t first, size_t end) {
      KeepBest(&values[first], &best_[first], end - first);
    });
  }

  StepTally tally_;
  std::vector<double> best_;
};

// Welford's method within a morsel, and Chan's to merge morsels.
class VarianceState final : public FloatGroupState {
 public:
  VarianceState(const Expr& aggregation, size_t steps)
      : FloatGroupState(aggregation), moments_(steps) {}

  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    for (size_t step = 0; step < moments_.size(); ++step) {
      Moments& a = moments_[step];
      const Moments& b = static_cast<VarianceState&>(later).moments_[step];
      if (a.count == 0 || b.count == 0) {
        if (a.count == 0) a = b;
        continue;
      }
      const double distance = b.mean - a.mean;
      const double share = b.count / (a.count + b.count);
      a.squares += b.squares + distance * distance * a.count * share;
      a.mean += distance * share;
      a.count += b.count;
    }
  }

  absl::Status Finish(const GroupOutput& out) override {
    StepColumn column;
    column.Reset(moments_.size());
    for (size_t step = 0; step < moments_.size(); ++step) {
      if (moments_[step].count == 0) continue;
      const double variance = moments_[step].squares / moments_[step].count;
      column.values[step] = aggregator() == Aggregator::kStddev ? std::sqrt(variance) : variance;
    }
    return out.Add(std::move(column));
  }

  size_t bytes() const override { return sizeof(Moments) * moments_.size(); }

 private:
  struct Moments {
    double count = 0;
    double mean = 0;
    double squares = 0;
  };

  void AddFloats(std::span<const double> values) override {
    for (size_t step = 0; step < values.size(); ++step) {
      if (!IsPresent(values[step])) continue;
      Moments& moments = moments_[step];
      const double distance = values[step] - moments.mean;
      moments.mean += distance / ++moments.count;
      moments.squares += distance * (values[step] - moments.mean);
    }
  }

  std::vector<Moments> moments_;
};

// An exact quantile needs every value.
class QuantileState final : public FloatGroupState {
 public:
  QuantileState(const Expr& aggregation, const ScalarColumn& quantiles)
      : FloatGroupState(aggregation), quantiles_(quantiles) {}

  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    std::ranges::move(static_cast<QuantileState&>(later).rows_, std::back_inserter(rows_));
  }

  absl::Status Finish(const GroupOutput& out) override {
    StepColumn column;
    column.Reset(quantiles_.values.size());
    std::vector<double> values;
    for (size_t step = 0; step < column.size(); ++step) {
      MR_TRY(out.worker.Progress(rows_.size()));
      values.clear();
      for (const std::vector<double>& row : rows_) {
        if (IsPresent(row[step])) values.push_back(row[step]);
      }
      if (!values.empty()) column.values[step] = QuantileOf(quantiles_[step], values);
    }
    return out.Add(std::move(column));
  }

  size_t bytes() const override {
    constexpr size_t kWordsOfVector = 6;
    return sizeof(double) * rows_.size() * (quantiles_.values.size() + kWordsOfVector);
  }

 private:
  void AddFloats(std::span<const double> values) override {
    rows_.emplace_back(values.begin(), values.end());
  }

  const ScalarColumn& quantiles_;
  std::vector<std::vector<double>> rows_;
};

void CheckQuantiles(const ScalarColumn& quantiles, TextRange position, Evaluation& evaluation) {
  WorkerContext worker(evaluation);
  double lowest = 0;
  double highest = 0;
  for (const double quantile : quantiles.values) {
    lowest = GoMin(lowest, quantile);
    highest = GoMax(highest, quantile);
  }
  worker.annotations().CheckQuantile(lowest, position);
  worker.annotations().CheckQuantile(highest, position);
}

std::unique_ptr<GroupState> NewAggregationState(const Expr& aggregation, size_t steps,
                                                const ScalarPtr& parameter) {
  switch (aggregation.aggregator) {
    case Aggregator::kSum:
    case Aggregator::kAvg:
      return std::make_unique<SumState>(aggregation, steps);
    case Aggregator::kMin:
      return std::make_unique<ExtremeState<false>>(aggregation, steps);
    case Aggregator::kMax:
      return std::make_unique<ExtremeState<true>>(aggregation, steps);
    case Aggregator::kStddev:
    case Aggregator::kStdvar:
      return std::make_unique<VarianceState>(aggregation, steps);
    case Aggregator::kQuantile:
      return std::make_unique<QuantileState>(aggregation, *parameter);
    default:
      return std::make_unique<CountState>(steps, aggregation.aggregator == Aggregator::kGroup);
  }
}

}  // namespace

absl::StatusOr<TablePtr> Aggregate(const Expr& aggregation, const VectorStream& input,
                                   const ScalarPtr& parameter) {
  if (aggregation.aggregator == Aggregator::kQuantile) {
    CheckQuantiles(*parameter, WithoutParens(*aggregation.operands[1]).position,
                   input.scope().evaluation);
  }
  return ReduceGroups(input, LabelFilter::Grouping(aggregation.grouping, !aggregation.without),
                      [&] { return NewAggregationState(aggregation, input.steps(), parameter); });
}

bool MustReportRowOrder(const Expr& aggregation, const Evaluation& evaluation) {
  if (!evaluation.tracks_range_dependence()) return false;
  const Expr& input = WithoutParens(*aggregation.operands[0]);
  return !input.is_selector() && std::ranges::none_of(input.operands, [](const ExprPtr& operand) {
    return WithoutParens(*operand).kind == ExprKind::kMatrixSelector;
  });
}

absl::StatusOr<TablePtr> CountByGroup(const VectorStream& input, const LabelFilter& grouping) {
  return ReduceGroups(input, grouping,
                      [&] { return std::make_unique<CountState>(input.steps(), false); });
}

}  // namespace millrace::promql
