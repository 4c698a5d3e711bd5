#include "promql/functions/instant_functions.h"

#include <algorithm>

#include "base/text.h"
#include "promql/histogram/classic_histogram.h"
#include "promql/histogram/histogram_estimates.h"
#include "promql/operators/grouping.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

constexpr char kBucketLabel[] = "le";

using HistogramStatistic = double (*)(const FloatHistogram&);

// Null for the functions that take classic histograms too.
HistogramStatistic StatisticNamed(std::string_view name) {
  if (name == "histogram_count") return [](const FloatHistogram& h) { return h.count; };
  if (name == "histogram_sum") return [](const FloatHistogram& h) { return h.sum; };
  if (name == "histogram_avg") return [](const FloatHistogram& h) { return h.sum / h.count; };
  if (name == "histogram_stdvar") return EstimateVariance;
  if (name != "histogram_stddev") return nullptr;
  return [](const FloatHistogram& h) { return std::sqrt(EstimateVariance(h)); };
}

// One quantile, or one fraction, to estimate from each histogram.
struct BucketQuestion {
  ScalarPtr first;
  ScalarPtr upper;         // Null for a quantile.
  std::string_view label;  // If not empty, the result has the quantile in this label.
};

std::string QuantileLabelValue(double quantile) {
  const std::string text = GoGeneralFloat(quantile == 0 ? 0 : quantile);
  return text.find_first_of(".eIN") == std::string::npos ? text + ".0" : text;
}

// The series that differ only in `le`: the buckets of a classic histogram, and any native ones.
class HistogramState final : public GroupState {
 public:
  HistogramState(const std::vector<BucketQuestion>& questions, TextRange position,
                 const EvaluationScope& scope)
      : questions_(questions), position_(position), scope_(scope) {}

  absl::Status Add(size_t /*index*/, VectorRow& row, WorkerContext& worker) override {
    bytes_ += 2 * sizeof(Native) + LabelsBytes(row.labels) + row.column.bytes();
    if (row.column.HasHistograms()) natives_.push_back({Labels(row.labels), row.column.histograms});
    if (std::ranges::none_of(row.column.values, IsPresent)) return absl::OkStatus();
    const std::string_view text = LabelValue(row.labels, kBucketLabel);
    if (const std::optional<double> upper = GoParseFloat(text)) {
      classics_.push_back({*upper, row.column.values});
    } else {
      worker.annotations().Add(Annotation::kBadBucketLabel, position_,
                               GoQuote(text) + MetricSuffix(row.labels));
    }
    return absl::OkStatus();
  }

  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    auto& other = static_cast<HistogramState&>(later);
    std::ranges::move(other.classics_, std::back_inserter(classics_));
    std::ranges::move(other.natives_, std::back_inserter(natives_));
    bytes_ += other.bytes_;
  }

  absl::Status Finish(const GroupOutput& out) override {
    std::ranges::stable_sort(classics_, [](const Classic& a, const Classic& b) {
      return !std::isnan(b.upper) && Outranks<true>(b.upper, a.upper);
    });
    DropStepsWithBothKinds(out);
    for (const BucketQuestion& question : questions_) {
      for (const Native& native : natives_) MR_TRY(AnswerNative(question, native, out));
      if (!classics_.empty()) MR_TRY(AnswerClassic(question, out));
    }
    return absl::OkStatus();
  }

  size_t bytes() const override { return bytes_; }

 private:
  struct Classic {
    double upper;
    std::vector<double> counts;
  };
  struct Native {
    Labels labels;
    std::vector<HistogramPtr> histograms;
  };

  size_t steps() const { return scope_.grid.count; }

  // Prometheus names the metric only with delayed name removal, when the name is still known.
  std::string MetricSuffix(LabelsView labels) const {
    return scope_.evaluation.features().delayed_name_removal ? ForMetric(MetricName(labels)) : "";
  }

  void DropStepsWithBothKinds(const GroupOutput& out) {
    for (Native& native : natives_) {
      if (!LabelValue(native.labels.view(), kBucketLabel).empty()) continue;
      for (size_t step = 0; step < steps(); ++step) {
        bool has_both = false;
        for (size_t i = 0; i < classics_.size() && native.histograms[step]; ++i) {
          has_both |= IsPresent(std::exchange(classics_[i].counts[step], kAbsent));
        }
        if (!has_both) continue;
        native.histograms[step] = nullptr;
        out.worker.annotations().Add(Annotation::kMixedClassicAndNative, position_,
                                     MetricSuffix(out.labels));
      }
    }
  }

  absl::Status AnswerNative(const BucketQuestion& question, const Native& native,
                            const GroupOutput& out) const {
    std::vector<double> values(steps(), kAbsent);
    for (size_t step = 0; step < steps(); ++step) {
      const FloatHistogram* histogram = native.histograms[step].get();
      if (histogram == nullptr) continue;
      MR_TRY(out.worker.Progress(SampleWeight(*histogram)));
      const double first = (*question.first)[step];
      const auto [value, effect] =
          question.upper ? EstimateFraction(*histogram, first, (*question.upper)[step])
                         : EstimateQuantile(*histogram, first);
      values[step] = value;
      if (effect == NanEffect::kNone) continue;
      out.worker.annotations().Add(effect == NanEffect::kLeftOut ? Annotation::kFractionLeavesOutNan
                                   : effect == NanEffect::kResultIsNan
                                       ? Annotation::kQuantileIsNan
                                       : Annotation::kQuantileIsSkewed,
                                   position_, MetricSuffix(native.labels.view()));
    }
    return AddAnswer(question, native.labels.view(), std::move(values), out);
  }

  void GatherBuckets(size_t step, std::vector<ClassicBucket>& buckets) const {
    buckets.clear();
    for (const Classic& classic : classics_) {
      const double count = classic.counts[step];
      if (!IsPresent(count)) continue;
      const bool repeats_bound = !buckets.empty() && buckets.back().upper == classic.upper;
      // Such buckets stay in the order of their rows.
      if (repeats_bound || std::isnan(classic.upper)) scope_.evaluation.NoteRangeDependence();
      if (repeats_bound) {
        buckets.back().count += count;
      } else {
        buckets.push_back({classic.upper, count});
      }
    }
  }

  absl::Status AnswerClassic(const BucketQuestion& question, const GroupOutput& out) const {
    std::vector<double> values(steps(), kAbsent);
    std::vector<ClassicBucket> buckets;
    for (size_t step = 0; step < steps(); ++step) {
      MR_TRY(out.worker.Progress(classics_.size()));
      GatherBuckets(step, buckets);
      if (buckets.empty()) continue;
      const double first = (*question.first)[step];
      MonotonicityFix fix;
      values[step] = question.upper ? ClassicFraction(buckets, first, (*question.upper)[step])
                                    : ClassicQuantile(buckets, first, fix);
      if (fix.empty()) continue;
      fix.times = {scope_.grid.at(step), scope_.grid.at(step)};
      out.worker.annotations().Add(Annotation::kForcedMonotonicity, position_,
                                   MetricSuffix(out.labels), fix);
    }
    return AddAnswer(question, out.labels, std::move(values), out);
  }

  // A quantile that goes into a label makes a series for each run of steps where it is the same.
  absl::Status AddAnswer(const BucketQuestion& question, LabelsView labels,
                         std::vector<double> values, const GroupOutput& out) const {
    if (question.label.empty()) return out.table.Add(labels, true, {std::move(values)});
    const ScalarColumn& quantiles = *question.first;
    for (size_t first = 0, end = 1; first < steps(); first = end++) {
      while (end < steps() && ToBits(quantiles[end]) == ToBits(quantiles[first])) ++end;
      StepColumn column;
      column.Reset(steps());
      std::copy(values.begin() + first, values.begin() + end, column.values.begin() + first);
      const std::string text = QuantileLabelValue(quantiles[first]);
      std::vector<LabelView> with_quantile(labels.begin(), labels.end());
      SetLabel(with_quantile, question.label, text);
      MR_TRY(out.table.Add(with_quantile, true, std::move(column)));
    }
    return absl::OkStatus();
  }

  const std::vector<BucketQuestion>& questions_;
  const TextRange position_;
  const EvaluationScope& scope_;
  std::vector<Classic> classics_;
  std::vector<Native> natives_;
  size_t bytes_ = 0;
};

absl::StatusOr<VectorPtr> EstimateFromBuckets(FunctionCall call) {
  const bool has_label = call.name() == "histogram_quantiles";
  if (has_label && (call.text(1).empty() || !IsValidUtf8(call.text(1)))) {
    return ExecutionError(Cat("invalid label name ", GoQuote(call.text(1))));
  }
  std::vector<BucketQuestion> questions;
  if (call.name() == "histogram_fraction") {
    questions.push_back({call.scalars[0], call.scalars[1]});
  } else {
    WorkerContext worker(call.scope.evaluation);
    for (size_t i = 0; i < call.scalars.size(); ++i) {
      questions.push_back(
          {call.scalars[i], nullptr, has_label ? call.text(1) : std::string_view()});
      const TextRange position = WithoutParens(*call.expr.operands[has_label ? i + 2 : 0]).position;
      for (const double q : call.scalars[i]->values)
        worker.annotations().CheckQuantile(q, position);
    }
  }
  const Expr& input = has_label ? *call.expr.operands.front() : *call.expr.operands.back();
  MR_ASSIGN(TablePtr table, ReduceGroups(*call.vector, LabelFilter::AllBut({kBucketLabel}), [&] {
              return std::make_unique<HistogramState>(questions, WithoutParens(input).position,
                                                      call.scope);
            }));
  MR_TRY(table->MergeEqualLabels());
  return DropMetadata(std::move(table));
}

}  // namespace

absl::StatusOr<VectorPtr> CallHistogramFunction(FunctionCall call) {
  const HistogramStatistic statistic = StatisticNamed(call.name());
  if (statistic == nullptr) return EstimateFromBuckets(std::move(call));
  return DropMetadata(MapRows(std::move(call.vector), [statistic](VectorRow& row, WorkerContext&) {
    for (size_t step = 0; step < row.column.size(); ++step) {
      const FloatHistogram* histogram = row.column.histogram(step);
      row.column.values[step] = histogram == nullptr ? kAbsent : statistic(*histogram);
    }
    row.column.histograms.clear();
    return absl::OkStatus();
  }));
}

bool UsesOnlyTotals(std::string_view function) {
  return function == "histogram_count" || function == "histogram_sum" ||
         function == "histogram_avg";
}

}  // namespace millrace::promql
