#include "storage/merge.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/buffer.h"
#include "storage/derived_hints.h"
#include "storage/merge_layout.h"
#include "storage/merge_stream.h"
#include "storage/series_join.h"
#include "storage/stored_floats.h"

namespace millrace::storage {
namespace {

// A run of at least this many floats from one input is passed on without a copy. Shorter runs are
// copied into one batch.
constexpr size_t kLongRunSamples = 128;
constexpr size_t kGatheredSamples = 1024;

size_t CountUpTo(std::span<const Timestamp> times, Timestamp last) {
  if (times.back() <= last) return times.size();
  return std::ranges::upper_bound(times, last) - times.begin();
}

// Floats of several inputs, copied into one batch.
class GatheredFloats {
 public:
  size_t size() const { return times_.size(); }
  SampleBatchView view() const { return {times_, values_, {}, start_times_}; }

  void Clear() {
    times_.clear();
    values_.clear();
    start_times_.clear();
  }

  void Append(const SampleBatchView& run) {
    if (!run.start_times.empty()) {
      start_times_.resize(size(), kNoStartTime);
      start_times_.append(run.start_times);
    }
    times_.append(run.times);
    values_.append(run.values);
    PadStartTimes();
  }

  // Merges two streams of floats without start times, until one has no more buffered samples up to
  // `last`. Each must have at least one.
  void Interleave(MergeStream& older, MergeStream& newer, Timestamp last) {
    const SampleBatchView a = older.samples();
    const SampleBatchView b = newer.samples();
    const size_t a_end = std::min(CountUpTo(a.times, last), kGatheredSamples);
    const size_t b_end = std::min(CountUpTo(b.times, last), kGatheredSamples);
    Timestamp* time = times_.Room(a_end + b_end);
    FloatBits* value = values_.Room(a_end + b_end);
    size_t i = 0;
    size_t j = 0;
    while (i < a_end && j < b_end) {
      if (a.times[i] < b.times[j]) {
        *time++ = a.times[i];
        *value++ = a.values[i++];
      } else {
        i += a.times[i] == b.times[j] ? 1 : 0;
        *time++ = b.times[j];
        *value++ = b.values[j++];
      }
    }
    times_.SetEnd(time);
    values_.SetEnd(value);
    PadStartTimes();
    older.Skip(i);
    newer.Skip(j);
  }

 private:
  void PadStartTimes() {
    if (!start_times_.empty()) start_times_.resize(size(), kNoStartTime);
  }

  Buffer<Timestamp> times_;
  Buffer<FloatBits> values_;
  Buffer<Timestamp> start_times_;
};

bool HasPlainFloats(const MergeStream& stream) {
  return !stream.samples().values.empty() && stream.samples().start_times.empty();
}

class MergeIterator final : public StoredFloatsIterator {
 public:
  MergeIterator(const SeriesJoin& join, size_t inputs, bool may_fold)
      : join_(join), may_fold_(may_fold) {
    streams_.reserve(inputs);
  }

  // For each of the join's lists in turn, before the first Seek().
  void AddStream(const MergeInput& input, size_t recency, const DeletionIndex* deletions) {
    streams_.emplace_back(input, recency, deletions, found_deletions_);
  }

  absl::Status Seek(size_t index) override {
    index_ = index;
    inputs_with_series_.clear();
    active_.clear();
    reached_ = passed_ = 0;
    focus_.reset();
    next_stretch_.reset();
    found_deletions_.index = nullptr;
    join_.ForEachInput(index, [this](size_t list, size_t index_in_list) {
      streams_[list].MoveTo(index_in_list);
      inputs_with_series_.push_back(&streams_[list]);
    });
    return inputs_with_series_.front()->Open();
  }

  LabelsView labels() const override { return inputs_with_series_.front()->labels(); }

  absl::StatusOr<SampleBatchView> Next() override {
    gathered_.Clear();
    while (gathered_.size() < kGatheredSamples) {
      MR_TRY(FindLead());
      if (active_.empty()) break;
      MergeStream& lead = *active_.front();
      const size_t count = CountUpTo(lead.samples().times, LastBefore(1));
      const SampleBatchView run = lead.samples().Slice(0, count);
      const bool alone = active_.size() == 1 && count == lead.samples().size();
      if (run.values.empty() || count >= kLongRunSamples || (alone && gathered_.size() == 0)) {
        if (gathered_.size() > 0) break;
        lead.Skip(count);
        return run;
      }
      if (!InterleaveFirstTwo()) {
        gathered_.Append(run);
        lead.Skip(count);
      }
    }
    return gathered_.view();
  }

  StoredFloats LastStoredFloats() override {
    if (active_.empty()) return {};
    auto* const lead = dynamic_cast<StoredFloatsIterator*>(&active_.front()->unfiltered());
    return lead == nullptr ? StoredFloats() : lead->LastStoredFloats();
  }

  void Focus(TimeRange range) override {
    focus_ = range;
    PassInputsBefore(range.min);
    active_.clear();
    reached_ = passed_;
  }

  absl::StatusOr<TimeRange> Fold(const Folding& folding, TimeRange range, FoldSink sink) override {
    if (!may_fold_) return range;
    if (!next_stretch_) {
      MR_TRY(layout_.Find(inputs_with_series_, /*with_intervals=*/false));
      next_stretch_ = 0;
    }
    for (size_t& next = *next_stretch_; next < layout_.stretches().size(); ++next) {
      const MergeStretch& stretch = layout_.stretches()[next];
      if (stretch.run.range.min > range.max) break;
      const TimeRange part = stretch.run.range.Intersect(range);
      if (part.empty()) continue;
      if (stretch.input == nullptr) return part;
      PassInputsBefore(part.min);
      MR_ASSIGN(const TimeRange left, stretch.input->unfiltered().Fold(folding, part, sink));
      if (!left.empty()) return left;
      if (stretch.run.range.max > range.max) break;
    }
    return TimeRange::Empty();
  }

  absl::Status ReadRuns(std::vector<SampleRun>& out) override {
    MR_TRY(layout_.Find(inputs_with_series_, /*with_intervals=*/true));
    next_stretch_ = 0;
    for (const MergeStretch& stretch : layout_.stretches()) out.push_back(stretch.run);
    return absl::OkStatus();
  }

  // The result is the union of the inputs' types, unless a delete or a later write may hide a
  // sample. In that case the merged samples are read.
  absl::StatusOr<SampleTypes> ReadSampleTypes() override {
    SampleTypes types;
    bool may_be_hidden = false;
    for (MergeStream* input : inputs_with_series_) {
      MR_TRY(input->Open());
      MR_ASSIGN(const SampleTypes more, input->unfiltered().ReadSampleTypes());
      types.Include(more);
      may_be_hidden = !input->deleted().empty() ||
                      (inputs_with_series_.size() > 1 && (more.histograms || more.start_times));
      if (may_be_hidden) break;
    }
    if (!may_be_hidden) return types;
    MR_TRY(Seek(index_));
    return SeriesIterator::ReadSampleTypes();
  }

  // Asks only the first input, since the others are not open yet.
  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    MergeStream& first = *inputs_with_series_.front();
    if (first.deleted().empty()) return first.unfiltered().IsKnownToHaveSampleIn(range);
    for (const TimeRange part : UndeletedParts(range, first.deleted())) {
      MR_ASSIGN(const bool is_known, first.unfiltered().IsKnownToHaveSampleIn(part));
      if (is_known) return true;
    }
    return false;
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    out.clear();
    std::vector<Exemplar> more;
    for (MergeStream* input : inputs_with_series_) {
      MR_TRY(input->ReadExemplars(more));
      std::ranges::move(more, std::back_inserter(out));
    }
    if (!std::ranges::is_sorted(out)) std::ranges::sort(out);
    out.erase(std::unique(out.begin(), out.end()), out.end());
    return absl::OkStatus();
  }

 private:
  void PassInputsBefore(Timestamp time) {
    while (passed_ < inputs_with_series_.size() && inputs_with_series_[passed_]->range().max < time)
      inputs_with_series_[passed_++]->EndSamples();
  }

  // Makes the first active stream the one with the series' next sample, and the only one with a
  // sample at that time. Leaves none active at the series' end.
  absl::Status FindLead() {
    while (true) {
      MR_TRY(FillAndSort());
      if (reached_ < inputs_with_series_.size() &&
          (active_.empty() || inputs_with_series_[reached_]->range().min <= active_[0]->front())) {
        MR_TRY(ReachNextInput());
        continue;
      }
      size_t tied = 1;
      for (; tied < active_.size() && active_[tied]->front() == active_[0]->front(); ++tied) {
        active_[tied]->Skip(1);
      }
      if (tied == 1) return absl::OkStatus();
    }
  }

  absl::Status ReachNextInput() {
    MergeStream* const stream = inputs_with_series_[reached_++];
    if (stream->range().Overlaps(focus_.value_or(TimeRange()))) {
      if (focus_) MR_TRY(stream->Focus(*focus_));
      active_.push_back(stream);
    } else if (focus_ && stream->range().min > focus_->max) {
      reached_ = inputs_with_series_.size();
    }
    return absl::OkStatus();
  }

  absl::Status FillAndSort() {
    const auto goes_first = [](const MergeStream* a, const MergeStream* b) {
      return a->front() != b->front() ? a->front() < b->front() : a->recency() > b->recency();
    };
    // An insertion sort, as only the first streams have moved.
    size_t kept = 0;
    for (MergeStream* stream : active_) {
      if (stream->samples().empty()) MR_TRY(stream->Fill());
      if (stream->samples().empty()) {
        if (!focus_) stream->EndSamples();
        continue;
      }
      size_t at = kept++;
      for (; at > 0 && goes_first(stream, active_[at - 1]); --at) active_[at] = active_[at - 1];
      active_[at] = stream;
    }
    active_.resize(kept);
    return absl::OkStatus();
  }

  // The last time up to which only the first `streams` active streams can have a sample.
  Timestamp LastBefore(size_t streams) const {
    Timestamp last = kMaxTime;
    if (streams < active_.size()) last = active_[streams]->front() - 1;
    if (reached_ < inputs_with_series_.size())
      last = std::min(last, inputs_with_series_[reached_]->range().min - 1);
    return last;
  }

  // The usual overlap is late floats among others, which needs no sorting for each run.
  bool InterleaveFirstTwo() {
    if (active_.size() < 2) return false;
    MergeStream* older = active_[0];
    MergeStream* newer = active_[1];
    const Timestamp last = LastBefore(2);
    if (!HasPlainFloats(*older) || !HasPlainFloats(*newer) || newer->front() > last) return false;
    if (older->recency() > newer->recency()) std::swap(older, newer);
    gathered_.Interleave(*older, *newer, last);
    return true;
  }

  const SeriesJoin& join_;
  const bool may_fold_;
  FoundDeletions found_deletions_;
  std::vector<MergeStream> streams_;
  size_t index_ = 0;
  std::vector<MergeStream*> inputs_with_series_;  // By the start of their range.
  size_t reached_ = 0;                            // How many of those have been made active.
  size_t passed_ = 0;                             // How many will not be read again.
  std::vector<MergeStream*> active_;  // By the time of their next sample, the newer first.
  std::optional<TimeRange> focus_;
  MergeLayout layout_;
  std::optional<size_t> next_stretch_;  // Absent until the layout of this series is found.
  GatheredFloats gathered_;
};

class MergedSeriesSet final : public SeriesSet {
 public:
  MergedSeriesSet(std::vector<MergeInput> inputs, std::vector<size_t> by_start, SeriesJoin join)
      : inputs_(std::move(inputs)), by_start_(std::move(by_start)), join_(std::move(join)) {
    deletions_.resize(inputs_.size());
    const MergeInput* before = nullptr;
    std::shared_ptr<const DeletionIndex> index;
    for (const size_t input : by_start_) {
      const MergeInput& next = inputs_[input];
      if (next.deletions.empty()) continue;
      if (before == nullptr || before->deletions != next.deletions)
        index = std::make_shared<DeletionIndex>(IndexOfDeletions(next.deletions));
      deletions_[input] = index;
      before = &next;
    }
  }

  size_t size() const override { return join_.size(); }

  std::unique_ptr<SeriesIterator> NewIterator() const override {
    auto iter = std::make_unique<MergeIterator>(join_, inputs_.size(), MayHaveSummaries());
    for (const size_t input : by_start_)
      iter->AddStream(inputs_[input], input, deletions_[input].get());
    return iter;
  }

  bool MayHaveLabel(std::string_view name) const override {
    return std::ranges::any_of(
        inputs_, [name](const MergeInput& input) { return input.series->MayHaveLabel(name); });
  }
  bool MayHaveSummaries() const override {
    return std::ranges::any_of(
        inputs_, [](const MergeInput& input) { return input.series->MayHaveSummaries(); });
  }

 private:
  const std::vector<MergeInput> inputs_;
  const std::vector<size_t> by_start_;  // The inputs in the order of the join's lists.
  const SeriesJoin join_;
  std::vector<std::shared_ptr<const DeletionIndex>> deletions_;  // By input; null for none.
};

absl::StatusOr<std::unique_ptr<SeriesSet>> MergeAsStored(std::vector<MergeInput> inputs,
                                                         const ReadContext& context) {
  std::erase_if(inputs, [](const MergeInput& input) { return input.series->size() == 0; });
  if (inputs.size() == 1 && inputs[0].deletions.empty()) return std::move(inputs[0].series);

  std::vector<size_t> by_start(inputs.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [&](size_t input) { return inputs[input].range.min; });
  std::vector<const SeriesSet*> lists;
  lists.reserve(inputs.size());
  for (const size_t input : by_start) lists.push_back(inputs[input].series.get());
  MR_ASSIGN(SeriesJoin join, SeriesJoin::Build(lists, context));
  return std::make_unique<MergedSeriesSet>(std::move(inputs), std::move(by_start), std::move(join));
}

}  // namespace

bool DeletePredicate::AppliesTo(LabelsView labels) const {
  const auto matches = [labels](const Selector& selector) { return Matches(selector, labels); };
  return std::ranges::any_of(any_of, matches) && std::ranges::none_of(none_of, matches);
}

absl::StatusOr<std::unique_ptr<SeriesSet>> Merge(std::vector<MergeInput> inputs, ResetHints hints,
                                                 const ReadContext& context) {
  MR_ASSIGN(std::unique_ptr<SeriesSet> merged, MergeAsStored(std::move(inputs), context));
  if (hints == ResetHints::kAsStored) return merged;
  return DeriveHints(std::move(merged));
}

}  // namespace millrace::storage
