#include "storage/deltas/delta_totals.h"

#include <algorithm>

#include "storage/deltas/delta_label.h"
#include "storage/deltas/merged_streams.h"
#include "storage/derived_hints.h"
#include "storage/merge.h"

namespace millrace::storage {
namespace {

bool NamesDeltaLabel(std::span<const Matcher> selector) {
  return std::ranges::any_of(selector, [](const Matcher& one) {
    return one.name() == kDeltaLabel || one.name() == kDeltaStreamLabel;
  });
}

Selector WithDeltaMatchers(std::span<const Matcher> selector, MatchType type,
                           std::initializer_list<std::string_view> values) {
  Selector narrowed(selector.begin(), selector.end());
  for (const std::string_view value : values)
    narrowed.push_back(*Matcher::Create(type, kDeltaLabel, value));
  return narrowed;
}

// It keeps the defaults of Fold() and ReadRuns(): a summary of deltas says nothing of their totals.
class TotalsIterator final : public SeriesIterator {
 public:
  TotalsIterator(const SeriesSet& deltas, TimeRange range, TotalRules rules,
                 const std::vector<bool>& is_filled, const ReadContext& context)
      : stored_(deltas.NewIterator()),
        range_(range),
        is_filled_(is_filled),
        context_(context),
        total_(range, rules) {}

  absl::Status Seek(size_t index) override {
    MR_TRY(stored_->Seek(index));
    labels_.clear();
    for (const LabelView& label : stored_->labels()) {
      if (label.name != kDeltaLabel) labels_.push_back(label);
    }
    total_.Reset(is_filled_[index]);
    pending_ = {};
    is_finished_ = false;
    return absl::OkStatus();
  }

  LabelsView labels() const override { return labels_; }

  absl::StatusOr<SampleBatchView> Next() override {
    while (!is_finished_) {
      if (pending_.empty()) {
        MR_ASSIGN(pending_, stored_->Next());
        is_finished_ = pending_.empty();
        if (is_finished_) return total_.Finish();
      }
      if (const SampleBatchView totals = total_.Add(pending_); !totals.empty()) return totals;
      MR_TRY(context_.Check());  // The caller sees none of the work before the range.
    }
    return SampleBatchView();
  }

  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    return stored_->IsKnownToHaveSampleIn(range.Intersect(range_));
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    MR_TRY(stored_->ReadExemplars(out));
    std::erase_if(out, [&](const Exemplar& exemplar) { return !range_.Contains(exemplar.time); });
    return absl::OkStatus();
  }

 private:
  const std::unique_ptr<SeriesIterator> stored_;
  const TimeRange range_;
  const std::vector<bool>& is_filled_;
  const ReadContext context_;
  RunningTotal total_;
  std::vector<LabelView> labels_;
  SampleBatchView pending_;
  bool is_finished_ = false;
};

class TotalsSet final : public SeriesSet {
 public:
  TotalsSet(std::unique_ptr<SeriesSet> deltas, TimeRange range, TotalRules rules,
            const ReadContext& context)
      : deltas_(std::move(deltas)),
        range_(range),
        rules_(rules),
        context_(context),
        is_filled_(deltas_->size(), rules.fills_idle_time) {}

  size_t size() const override { return deltas_->size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<TotalsIterator>(*deltas_, range_, rules_, is_filled_, context_);
  }
  bool MayHaveLabel(std::string_view name) const override {
    return name != kDeltaLabel && deltas_->MayHaveLabel(name);
  }

  // A sender that changes its temporality has cumulative samples under the same labels. Idle time
  // is not filled there: between those samples, each repeat would look like a counter reset.
  // Returns whether there is such a series.
  absl::StatusOr<bool> StopFillingBeside(const SeriesSet& cumulative) {
    constexpr size_t kSeriesBetweenChecks = 1024;
    const std::unique_ptr<SeriesIterator> own = NewIterator();
    const std::unique_ptr<SeriesIterator> other = cumulative.NewIterator();
    bool found = false;
    for (size_t i = 0, j = 0; i < size() && j < cumulative.size();) {
      if ((i + j) % kSeriesBetweenChecks < 2) MR_TRY(context_.Check());
      MR_TRY(own->Seek(i));
      MR_TRY(other->Seek(j));
      const std::strong_ordering order = CompareLabels(own->labels(), other->labels());
      if (std::is_eq(order)) {
        is_filled_[i] = false;
        found = true;
      }
      i += std::is_lteq(order);
      j += std::is_gteq(order);
    }
    return found;
  }

 private:
  const std::unique_ptr<SeriesSet> deltas_;
  const TimeRange range_;
  const TotalRules rules_;
  const ReadContext context_;
  std::vector<bool> is_filled_;
};

}  // namespace

absl::StatusOr<bool> MayHaveDeltas(const Queryable& stored, std::span<const Matcher> selector,
                                   TimeRange range, const ReadContext& context) {
  // The matcher that nearly always finds nothing goes first.
  static const Matcher kHasMark = *Matcher::Create(MatchType::kNotEqual, kDeltaLabel, "");
  Selector marked;
  marked.reserve(1 + selector.size());
  marked.push_back(kHasMark);
  marked.insert(marked.end(), selector.begin(), selector.end());
  MR_ASSIGN(const auto found, stored.Select(marked, range, context));
  return found->size() > 0;
}

DeltaTotals::DeltaTotals(const Queryable& source, DeltaReport* report)
    : source_(source),
      report_(report),
      is_counters_(false),
      counters_(new DeltaTotals(source, report, AsCountersTag())) {}

DeltaTotals::DeltaTotals(const Queryable& source, DeltaReport* report, AsCountersTag)
    : source_(source), report_(report), is_counters_(true) {}

// A set knows whether it has the label. Only the margins of the range need a search.
absl::StatusOr<bool> DeltaTotals::MayHaveTotals(const SeriesSet& selected,
                                                std::span<const Matcher> selector, TimeRange range,
                                                const ReadContext& context) const {
  if (range.empty() || NamesDeltaLabel(selector)) return false;
  const TimeRange near = DeltasNear(range, {.fills_idle_time = true});
  const bool is_short = range.max <= SaturatingAdd(range.min, kDayMs);  // One search costs less.
  if (is_short || selected.MayHaveLabel(kDeltaLabel))
    return MayHaveDeltas(source_, selector, near, context);
  MR_ASSIGN(const bool before, MayHaveDeltas(source_, selector, {near.min, range.min}, context));
  if (before) return true;
  return MayHaveDeltas(source_, selector, {range.max, near.max}, context);
}

absl::StatusOr<std::unique_ptr<SeriesSet>> DeltaTotals::SelectWithTotals(
    std::span<const Matcher> selector, TimeRange range, const ReadContext& context) const {
  const Selector not_deltas =
      WithDeltaMatchers(selector, MatchType::kNotEqual, {kDeltasOfCounter, kDeltasOfGauge});
  MR_ASSIGN(std::unique_ptr<SeriesSet> cumulative, others().Select(not_deltas, range, context));
  std::vector<MergeInput> inputs;
  bool depends_on_range = false;
  for (const std::string_view kind : {kDeltasOfCounter, kDeltasOfGauge}) {
    // A gauge keeps its level while nothing changes, for delta() and for every other reader.
    const TotalRules rules = {.restarts_daily = kind == kDeltasOfCounter,
                              .fills_idle_time = is_counters_ || kind == kDeltasOfGauge};
    const Selector of_kind = WithDeltaMatchers(selector, MatchType::kEqual, {kind});
    if (!rules.restarts_daily) {  // Look before selecting from all of the past.
      MR_ASSIGN(const auto near, source_.Select(of_kind, DeltasNear(range, rules), context));
      if (near->size() == 0) continue;
      depends_on_range = true;
    }
    const TimeRange behind = DeltasBehind(range, rules);
    MR_ASSIGN(auto deltas, source_.Select(of_kind, behind, context));
    if (deltas->size() == 0) continue;
    MR_ASSIGN(deltas, MergeStreams(std::move(deltas), behind, context));
    auto totals = std::make_unique<TotalsSet>(std::move(deltas), range, rules, context);
    if (rules.fills_idle_time) {
      MR_ASSIGN(const bool has_both, totals->StopFillingBeside(*cumulative));
      depends_on_range |= has_both;
    }
    inputs.push_back({std::move(totals), range});
  }
  if (inputs.empty()) return cumulative;
  if (report_ != nullptr) {
    report_->has_totals = true;
    if (depends_on_range) report_->depends_on_range = true;
  }
  if (cumulative->size() > 0) inputs.push_back({RestoreResets(std::move(cumulative)), range});
  return Merge(std::move(inputs), ResetHints::kDerived, context);
}

absl::StatusOr<std::unique_ptr<SeriesSet>> DeltaTotals::Select(std::span<const Matcher> selector,
                                                               TimeRange range,
                                                               const ReadContext& context) const {
  MR_ASSIGN(std::unique_ptr<SeriesSet> selected, others().Select(selector, range, context));
  MR_ASSIGN(const bool has_totals, MayHaveTotals(*selected, selector, range, context));
  if (!has_totals) return selected;
  selected.reset();
  return SelectWithTotals(selector, range, context);
}

absl::StatusOr<std::unique_ptr<SeriesSet>> DeltaTotals::SelectFirst(
    std::span<const Matcher> selector, TimeRange range, const SeriesLimit& limit,
    const ReadContext& context) const {
  // A set that is cut short may lack the label, although later series have it.
  if (!range.empty() && !NamesDeltaLabel(selector)) {
    const TimeRange near = DeltasNear(range, {.fills_idle_time = true});
    MR_ASSIGN(const bool has_totals, MayHaveDeltas(source_, selector, near, context));
    if (has_totals) return SelectWithTotals(selector, range, context);
  }
  return others().SelectFirst(selector, range, limit, context);
}

absl::StatusOr<std::vector<MetricMetadata>> DeltaTotals::ReadMetadata(
    const ReadContext& context) const {
  return source_.ReadMetadata(context);
}

absl::StatusOr<std::vector<std::string>> DeltaTotals::LookUpLabels(
    const LabelLookup& lookup, const ReadContext& context) const {
  if (!lookup.values_of.empty() || NamesDeltaLabel(lookup.selector))
    return source_.LookUpLabels(lookup, context);
  LabelLookup more = lookup;
  more.limit += std::min<size_t>(2, SIZE_MAX - lookup.limit);
  MR_ASSIGN(std::vector<std::string> names, source_.LookUpLabels(more, context));
  std::erase(names, kDeltaLabel);
  std::erase(names, kDeltaStreamLabel);
  names.resize(std::min(names.size(), lookup.limit));
  return names;
}

std::shared_ptr<const Queryable> DeltaTotals::Pin() const {
  struct Pinned {
    Pinned(std::shared_ptr<const Queryable> state, DeltaReport* report)
        : stored(std::move(state)), totals(*stored, report) {}

    const std::shared_ptr<const Queryable> stored;
    const DeltaTotals totals;
  };
  const auto pinned = std::make_shared<Pinned>(source_.Pin(), report_);
  return {pinned, is_counters_ ? &pinned->totals.AsCounters() : &pinned->totals};
}

}  // namespace millrace::storage
