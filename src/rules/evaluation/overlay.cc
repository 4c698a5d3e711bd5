#include "rules/evaluation/overlay.h"

#include <algorithm>

#include "rules/plan/inputs.h"
#include "storage/merge.h"

namespace millrace::rules {
namespace {

class OutputIterator final : public storage::SeriesIterator {
 public:
  OutputIterator(std::span<const Output* const> series, TimeRange range)
      : series_(series), range_(range) {}

  absl::Status Seek(size_t index) override {
    current_ = series_[index];
    const std::vector<Timestamp>& times = current_->times;
    next_ = std::ranges::lower_bound(times, range_.min) - times.begin();
    end_ = std::ranges::upper_bound(times, range_.max) - times.begin();
    return absl::OkStatus();
  }
  LabelsView labels() const override { return current_->labels.view(); }

  absl::StatusOr<storage::SampleBatchView> Next() override {
    if (next_ >= end_) return storage::SampleBatchView();
    const size_t first = next_;
    const bool are_floats = current_->histogram(first) == nullptr;
    while (next_ < end_ && (current_->histogram(next_) == nullptr) == are_floats) ++next_;
    storage::SampleBatchView all = {.times = current_->times};
    if (are_floats) all.values = current_->values;
    if (!are_floats) all.histograms = current_->histograms;
    return all.Slice(first, next_ - first);
  }
  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    out.clear();
    return absl::OkStatus();
  }

 private:
  const std::span<const Output* const> series_;
  const TimeRange range_;
  const Output* current_ = nullptr;
  size_t next_ = 0;
  size_t end_ = 0;
};

class OutputSet final : public storage::SeriesSet {
 public:
  OutputSet(std::vector<const Output*> series, TimeRange range)
      : series_(std::move(series)), range_(range) {
    std::ranges::sort(series_, {}, &Output::labels);
  }

  size_t size() const override { return series_.size(); }
  std::unique_ptr<storage::SeriesIterator> NewIterator() const override {
    return std::make_unique<OutputIterator>(series_, range_);
  }
  bool MayHaveLabel(std::string_view name) const override {
    return std::ranges::any_of(
        series_, [&](const Output* one) { return !LabelValue(one->labels.view(), name).empty(); });
  }

 private:
  std::vector<const Output*> series_;
  const TimeRange range_;
};

std::string_view MetricOf(const Outputs& series) {
  return LabelValue(series.front().labels.view(), kMetricNameLabel);
}

void AddMatching(const std::deque<const Outputs*>& layers, std::span<const Matcher> selector,
                 TimeRange range, std::vector<storage::MergeInput>& inputs) {
  for (const Outputs* layer : layers) {
    std::vector<const Output*> found;
    TimeRange held = TimeRange::Empty();
    for (const Output& one : *layer) {
      const TimeRange times = range.Intersect({one.times.front(), one.times.back()});
      if (times.empty() || !Matches(selector, one.labels.view())) continue;
      found.push_back(&one);
      held.Extend(times);
    }
    if (!found.empty())
      inputs.push_back({std::make_unique<OutputSet>(std::move(found), range), held});
  }
}

}  // namespace

void Overlay::Add(const Outputs& series) {
  if (!series.empty()) by_metric_[MetricOf(series)].push_back(&series);
}

void Overlay::AddBeneath(const Outputs& series) {
  if (!series.empty()) by_metric_[MetricOf(series)].push_front(&series);
}

absl::StatusOr<std::unique_ptr<storage::SeriesSet>> Overlay::Select(
    std::span<const Matcher> selector, TimeRange range, const storage::ReadContext& context) const {
  std::vector<storage::MergeInput> inputs;
  if (const std::string_view exact = ExactName(selector); !exact.empty()) {
    if (const auto found = by_metric_.find(exact); found != by_metric_.end())
      AddMatching(found->second, selector, range, inputs);
  } else {
    for (const auto& [metric, layers] : by_metric_) {
      bool fits = true;
      for (const Matcher& matcher : selector)
        fits = fits && (matcher.name() != kMetricNameLabel || matcher.Matches(metric));
      if (fits) AddMatching(layers, selector, range, inputs);
    }
  }
  MR_ASSIGN(std::unique_ptr<storage::SeriesSet> stored, stored_.Select(selector, range, context));
  if (inputs.empty()) return stored;
  inputs.insert(inputs.begin(), {std::move(stored), range});
  return storage::Merge(std::move(inputs), storage::ResetHints::kDerived, context);
}

}  // namespace millrace::rules
