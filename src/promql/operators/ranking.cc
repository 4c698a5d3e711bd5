#include "promql/operators/aggregations.h"

#include <algorithm>
#include <map>

#include <xxhash.h>

#include "base/text.h"
#include "promql/operators/grouping.h"
#include "promql/parser/go_text.h"

namespace millrace::promql {
namespace {

// Holds the k best of each step, and the labels of only those series that are among them.
class RankState final : public GroupState {
 public:
  RankState(const Expr& aggregation, const ScalarColumn& k, bool reports_ties)
      : aggregation_(aggregation),
        k_(k),
        heaps_(k.values.size()),
        to_beat_(k.values.size(), kNotANumber),
        best_left_out_(reports_ties ? k.values.size() : 0, kAbsent) {}

  absl::Status Add(size_t index, VectorRow& row, WorkerContext& worker) override {
    const bool ranks_values = aggregation_.aggregator != Aggregator::kLimitK;
    const double sign = aggregation_.aggregator == Aggregator::kBottomK ? -1 : 1;
    std::shared_ptr<const Candidate> candidate;
    const bool may_skip = ranks_values && row.column.histograms.empty();
    for (size_t step = 0; step < heaps_.size(); ++step) {
      // This row is later than those in the heap, so it loses a tie.
      if (const double score = sign * row.column.values[step];
          may_skip && score <= to_beat_[step]) {
        LeaveOut(step, score);
        continue;
      }
      if (!row.column.has(step) || k_[step] < 1) continue;
      if (ranks_values && row.column.histogram(step) != nullptr) {
        worker.annotations().Add(Annotation::kIgnoredInAggregation, aggregation_.position,
                                 NameOf(aggregation_.aggregator));
        continue;
      }
      const double value = row.column.values[step];
      Place place = {ranks_values ? sign * value : 0, index, value};
      if (!Qualifies(step, place)) {
        LeaveOut(step, place.score);
        continue;
      }
      if (candidate == nullptr) candidate = NewCandidate(row);
      place.candidate = candidate;
      Insert(step, std::move(place));
    }
    return absl::OkStatus();
  }

  size_t MaxGrowthBy(const StepColumn& column) const override {
    return 2 * sizeof(Place) * column.size();
  }

  void Merge(GroupState& later, WorkerContext& /*worker*/) override {
    auto& other = static_cast<RankState&>(later);
    largest_candidate_ = std::max(largest_candidate_, other.largest_candidate_);
    candidates_ += other.candidates_;
    for (size_t step = 0; step < heaps_.size(); ++step) {
      for (Place& place : other.heaps_[step]) {
        if (Qualifies(step, place)) {
          Insert(step, std::move(place));
        } else {
          LeaveOut(step, place.score);
        }
      }
    }
    for (size_t step = 0; step < best_left_out_.size(); ++step) {
      if (IsPresent(other.best_left_out_[step])) LeaveOut(step, other.best_left_out_[step]);
    }
  }

  // An instant query gets its series best first.
  absl::Status Finish(const GroupOutput& out) override {
    if (HasTieAtCutoff()) out.worker.evaluation().NoteRangeDependence();
    std::ranges::sort(heaps_[0], kIsBetter);
    std::vector<std::vector<std::pair<size_t, const Place*>>> chosen;
    std::map<size_t, size_t> order;
    for (size_t step = 0; step < heaps_.size(); ++step) {
      for (const Place& place : heaps_[step]) {
        const auto [entry, is_new] = order.try_emplace(place.index, chosen.size());
        if (is_new) chosen.emplace_back();
        chosen[entry->second].emplace_back(step, &place);
      }
      MR_TRY(out.worker.Progress(heaps_[step].size()));
    }
    for (const auto& places : chosen) {
      MR_TRY(out.worker.Progress(heaps_.size()));
      const Candidate& candidate = *places[0].second->candidate;
      StepColumn column;
      column.Reset(heaps_.size());
      for (const auto& [step, place] : places) {
        if (!candidate.histograms.empty()) column.SetHistogram(step, candidate.histograms[step]);
        column.values[step] = place->value;
      }
      MR_TRY(out.table.Add(candidate.labels.view(), candidate.drops_name, std::move(column)));
    }
    return absl::OkStatus();
  }

  size_t bytes() const override {
    constexpr size_t kBytesOfHeap = 3 * sizeof(void*) + sizeof(double);
    return heaps_.size() * kBytesOfHeap + best_left_out_.size() * sizeof(double) +
           2 * places_ * sizeof(Place) + std::min(places_, candidates_) * largest_candidate_;
  }

 private:
  struct Candidate {
    Labels labels;
    bool drops_name;
    std::vector<HistogramPtr> histograms;
  };

  struct Place {
    double score;
    size_t index;
    double value;
    std::shared_ptr<const Candidate> candidate;
  };

  // NaN is the worst score. Of equal scores, the earlier series wins.
  static constexpr auto kIsBetter = [](const Place& a, const Place& b) {
    if (a.score > b.score || a.score < b.score) return a.score > b.score;
    if (std::isnan(a.score) != std::isnan(b.score)) return std::isnan(b.score);
    return a.index < b.index;
  };

  bool IsFull(size_t step) const { return static_cast<double>(heaps_[step].size()) + 1 > k_[step]; }

  bool Qualifies(size_t step, const Place& place) const {
    return !IsFull(step) || kIsBetter(place, heaps_[step].front());
  }

  void LeaveOut(size_t step, double score) {
    if (!best_left_out_.empty() && Outranks<true>(score, best_left_out_[step]))
      best_left_out_[step] = score;
  }

  bool HasTieAtCutoff() const {
    for (size_t step = 0; step < best_left_out_.size(); ++step) {
      const double left_out = best_left_out_[step];
      if (!IsPresent(left_out)) continue;
      const double kept = heaps_[step].front().score;
      if (kept == left_out || std::isnan(kept)) return true;
    }
    return false;
  }

  void Insert(size_t step, Place place) {
    std::vector<Place>& heap = heaps_[step];
    if (IsFull(step)) {
      std::ranges::pop_heap(heap, kIsBetter);
      LeaveOut(step, heap.back().score);
      heap.back() = std::move(place);
    } else {
      heap.push_back(std::move(place));
      ++places_;
    }
    std::ranges::push_heap(heap, kIsBetter);
    if (IsFull(step)) to_beat_[step] = heap.front().score;
  }

  std::shared_ptr<const Candidate> NewCandidate(const VectorRow& row) {
    ++candidates_;
    largest_candidate_ = std::max(largest_candidate_, sizeof(Candidate) + LabelsBytes(row.labels) +
                                                          row.column.histogram_bytes());
    return std::make_shared<Candidate>(
        Candidate{Labels(row.labels), row.drops_name, row.column.histograms});
  }

  const Expr& aggregation_;
  const ScalarColumn& k_;
  std::vector<std::vector<Place>> heaps_;  // One per step, with the worst in front.
  std::vector<double> to_beat_;            // The worst score of each heap that is full, else NaN.
  std::vector<double> best_left_out_;      // A score for each step, if ties are reported.
  size_t places_ = 0;
  size_t candidates_ = 0;
  size_t largest_candidate_ = 0;
};

// A series is kept or not by the hash of its labels, which is the one that Prometheus uses.
absl::StatusOr<VectorPtr> SampleByRatio(const Expr& aggregation, VectorPtr input,
                                        const ScalarPtr& ratios) {
  WorkerContext worker(input->scope().evaluation);
  const auto [lowest, highest] = std::ranges::minmax(ratios->values);
  for (const double ratio : {std::min(lowest, 0.0), std::max(highest, 0.0)}) {
    if (std::abs(ratio) <= 1) continue;
    worker.annotations().Add(Annotation::kInvalidRatio,
                             WithoutParens(*aggregation.operands[1]).position,
                             Cat(GoGeneralFloat(ratio), ", capping to ", ratio < 0 ? -1 : 1));
  }
  return MapRows(std::move(input), [ratios](VectorRow& row, WorkerContext&) {
    const std::string key = LabelsKey(row.labels);
    const double place = static_cast<double>(XXH64(key.data(), key.size(), 0)) / 0x1p64;
    for (size_t step = 0; step < row.column.size(); ++step) {
      const double ratio = (*ratios)[step];
      if (ratio >= 0 ? place >= ratio : place < 1 + ratio) row.column.Erase(step);
    }
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<VectorPtr> ChooseSeries(const Expr& aggregation, VectorPtr input,
                                       const ScalarPtr& parameter) {
  const bool is_ratio = aggregation.aggregator == Aggregator::kLimitRatio;
  if (std::ranges::any_of(parameter->values, [](double value) { return std::isnan(value); })) {
    return ExecutionError(is_ratio ? "Ratio value is NaN" : "Parameter value is NaN");
  }
  if (is_ratio) return SampleByRatio(aggregation, std::move(input), parameter);
  const auto [lowest, highest] = std::ranges::minmax(parameter->values);
  if (highest >= 1 && lowest <= -0x1p63) {
    return ExecutionError(Cat("Scalar value ", GoGeneralFloat(lowest), " underflows int64"));
  }
  if (highest >= 0x1p63 - 1024) {
    return ExecutionError(Cat("Scalar value ", GoGeneralFloat(highest), " overflows int64"));
  }
  const bool reports_ties = MustReportRowOrder(aggregation, input->scope().evaluation);
  return ReduceGroups(
      *input, LabelFilter::Grouping(aggregation.grouping, !aggregation.without),
      [&] { return std::make_unique<RankState>(aggregation, *parameter, reports_ties); });
}

}  // namespace millrace::promql
