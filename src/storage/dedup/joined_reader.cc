#include "storage/dedup/joined_reader.h"

#include <algorithm>

#include "storage/dedup/replicas.h"

namespace millrace::storage {
namespace {

// A slice has about this many samples of a replica, or else is kShortestSliceMs long.
constexpr size_t kSliceSamples = 8192;
constexpr int64_t kShortestSliceMs = kHourMs;

}  // namespace

void JoinedReader::Start(std::span<const size_t> members, SeriesIterator& first) {
  members_ = members;
  first_ = &first;
  switches_.clear();
  splicer_ = {};
  has_begun_ = false;
  if (members.size() == 1) return;
  if (replicas_.size() < members.size()) replicas_.resize(members.size());
  for (Replica& replica : replicas_) replica.is_open = false;
  held_.resize(members.size());
  for (SampleColumns& samples : held_) samples.Clear();
  suppliers_.Clear();
  has_suppliers_ = false;
  focus_ = range_;
  // A counter's first sample may be spliced onto the one before the range.
  next_time_ = SaturatingAdd(range_.min, -kMaxRunStepMs);
  is_done_ = range_.empty();
  next_ = end_ = 0;
}

absl::StatusOr<SampleBatchView> JoinedReader::Next() {
  if (members_.size() == 1) return NextOfSingle();
  while (next_ >= end_) {
    SkipToward(focus_.min);
    if (is_done_ || focus_.empty() || next_time_ > focus_.max) return SampleBatchView();
    MR_TRY(JoinSlice(focus_.max));
  }
  const SampleBatchView batch = shown_->BatchAt(next_, end_);
  next_ += batch.size();
  return batch;
}

void JoinedReader::Focus(TimeRange range) {
  if (members_.size() == 1) {
    ReportFirst({});
    return first_->Focus(range);
  }
  focus_ = range.Intersect(range_);
  next_ = end_;
}

absl::StatusOr<TimeRange> JoinedReader::Fold(const Folding& folding, TimeRange range,
                                             FoldSink sink) {
  if (!raw_.MayHaveSummaries()) return range;
  range = range.Intersect(range_);
  if (range.empty()) return range;
  if (members_.size() == 1) return FoldSingle(folding, range, sink);
  MR_TRY(FindSuppliers());
  const SoleSupplier* const sole = suppliers_.From(range.min);
  if (sole == nullptr || sole->range.min > range.max) return range;
  if (sole->range.min > range.min) return TimeRange{range.min, sole->range.min - 1};
  for (SkipToward(range.min); next_time_ < range.min; SkipToward(range.min))
    MR_TRY(JoinSlice(range.min - 1));

  const TimeRange part = range.Intersect(sole->range);
  // Shifted values are not those of the summaries. The shift ends at the next counter reset.
  if (!splicer_.LeavesAsStored(held_[sole->replica]))
    return part.Intersect({.max = SaturatingAdd(part.min, kDayMs)});
  MR_ASSIGN(TimeRange left, replicas_[sole->replica].summaries->Fold(folding, part, sink));
  if (left.empty() && part.max < range.max) {
    const SoleSupplier* const next = suppliers_.From(part.max + 1);
    left = range.Intersect({part.max + 1, next == nullptr ? kMaxTime : next->range.min});
  }
  SkipToward(left.empty() ? part.max : left.min);
  return left;
}

absl::StatusOr<SampleBatchView> JoinedReader::NextOfSingle() {
  while (true) {
    MR_ASSIGN(const SampleBatchView batch, first_->Next());
    if (batch.empty()) return batch;
    const SampleBatchView inside = batch.Within(range_);
    if (inside.empty()) continue;
    ReportFirst(inside);
    return inside;
  }
}

absl::StatusOr<TimeRange> JoinedReader::FoldSingle(const Folding& folding, TimeRange range,
                                                   FoldSink sink) {
  MR_ASSIGN(const TimeRange left, first_->Fold(folding, range, sink));
  if (left != range) ReportFirst({});
  return left;
}

absl::Status JoinedReader::FindSuppliers() {
  if (std::exchange(has_suppliers_, true)) return absl::OkStatus();
  for (size_t i = 0; i < members_.size() && !suppliers_.Covers(range_); ++i) {
    std::unique_ptr<SeriesIterator>& iter = replicas_[i].summaries;
    if (iter == nullptr) iter = raw_.NewIterator();
    MR_TRY(iter->Seek(members_[i]));
    runs_.clear();
    MR_TRY(iter->ReadRuns(runs_));
    suppliers_.Add(runs_);
  }
  return absl::OkStatus();
}

void JoinedReader::SkipToward(Timestamp time) {
  if (time <= next_time_) return;
  if (values_ == ReplicaValues::kAsStored) {
    next_time_ = time;
    return;
  }
  const SoleSupplier* const sole = suppliers_.From(next_time_);
  if (sole == nullptr || sole->range.min > next_time_ ||
      !splicer_.LeavesAsStored(held_[sole->replica])) {
    return;
  }
  // A sole supplier leaves no gap, so the series is not late if it covers the start of the range.
  if (next_time_ > range_.min) ReportFirst({});
  next_time_ = std::min(time, sole->range.max + 1);
  has_begun_ |= next_time_ > range_.min;
  splicer_.PassUnread();
}

absl::Status JoinedReader::JoinSlice(Timestamp end) {
  TimeRange slice = {next_time_, end};
  MR_TRY(Load(0, slice));
  const SampleColumns& first = held_[0];
  if (splicer_.LeavesAsStored(first) && SuppliesAll(first, ChoiceRangeOf(slice))) {
    shown_ = &first;
    const size_t count = first.CountUpTo(slice.max);
    if (values_ == ReplicaValues::kCounters && count > 0) splicer_.Pass({&first, count - 1, count});
  } else {
    for (size_t i = 1; i < members_.size(); ++i) MR_TRY(Load(i, slice));
    Choose(slice);
  }
  end_ = shown_->CountUpTo(slice.max);
  next_ = shown_->CountBefore(std::max(slice.min, range_.min));
  if (next_ < end_) ReportFirst(shown_->BatchAt(next_, next_ + 1));
  next_ = std::max(next_, shown_->CountBefore(focus_.min));
  is_done_ = slice.max >= range_.max;
  next_time_ = SaturatingAdd(slice.max, 1);
  return absl::OkStatus();
}

void JoinedReader::Choose(TimeRange slice) {
  const ReplicaChoice choice = ChooseSamples(held_, ChoiceRangeOf(slice));
  joined_.Clear();
  shown_ = &joined_;
  for (ReplicaStretch stretch : choice.stretches) {
    stretch.begin = std::max(stretch.begin, stretch.replica->CountBefore(slice.min));
    stretch.end = std::min(stretch.end, stretch.replica->CountUpTo(slice.max));
    if (stretch.begin >= stretch.end) continue;
    if (values_ == ReplicaValues::kCounters) {
      splicer_.Splice(stretch, joined_);
    } else {
      joined_.Append(*stretch.replica, stretch.begin, stretch.end);
    }
  }
  if (splicer_.depends_on_range() && report_ != nullptr) report_->depends_on_range = true;
  for (const ReplicaSwitch& one : choice.switches) {
    if (one.gap.min <= slice.max && (switches_.empty() || switches_.back().gap.min < one.gap.min))
      switches_.push_back(one);
  }
}

absl::Status JoinedReader::Load(size_t index, TimeRange& slice) {
  Replica& replica = replicas_[index];
  SampleColumns& held = held_[index];
  const TimeRange needed = RangeForChoice(ChoiceRangeOf(slice));
  const Timestamp kept_from = std::min(needed.min, splicer_.needed_from());
  if (!std::exchange(replica.is_open, true)) {
    if (index > 0) {
      if (replica.samples == nullptr) replica.samples = raw_.NewIterator();
      MR_TRY(replica.samples->Seek(members_[index]));
    }
    replica.cursor.Reset(index > 0 ? *replica.samples : *first_);
    replica.has_focus = true;
    replica.read_until = needed.min;
    replica.focus_end = needed.max;
    // The set was selected for just that, and a focus costs a little.
    if (needed != RangeForChoice(range_)) replica.cursor.Focus(needed);
  }
  held.DropBefore(kept_from);
  const int64_t margin_ms = RangeForChoice({0, 0}).max;
  while (replica.read_until < needed.max) {
    const Timestamp complete_until = SaturatingAdd(replica.read_until, -margin_ms);
    if (held.size() >= kSliceSamples &&
        complete_until > SaturatingAdd(slice.min, kShortestSliceMs)) {
      slice.max = std::min(slice.max, complete_until);
      break;
    }
    if (!std::exchange(replica.has_focus, true)) {
      replica.cursor.Focus({std::max(needed.min, replica.read_until + 1), needed.max});
      replica.focus_end = needed.max;
    }
    MR_ASSIGN(const SampleBatchView batch, replica.cursor.Next());
    replica.has_focus = !batch.empty();
    replica.read_until = batch.empty() ? replica.focus_end : batch.times.back();
    if (batch.empty() || batch.times.back() < kept_from) continue;
    held.Append(batch);
    size_t bytes = 0;
    for (const SampleColumns& samples : held_) bytes += samples.bytes();
    MR_TRY(reservation_.GrowTo(2 * bytes));  // As read, and once more when joined.
  }
  return absl::OkStatus();
}

// A switch just before the slice may bear on a rate in it.
TimeRange JoinedReader::ChoiceRangeOf(TimeRange slice) const {
  return {std::max(range_.min, SaturatingAdd(slice.min, -kLongestScrapeIntervalMs)),
          std::max(range_.min, slice.max)};
}

// An empty batch says that the first sample is not known.
void JoinedReader::ReportFirst(const SampleBatchView& batch) {
  if (report_ == nullptr || std::exchange(has_begun_, true)) return;
  if (batch.empty() ||
      (batch.values.empty() ? batch.histograms[0].sum : batch.values[0]) == kStaleMarker ||
      ElapsedMs(range_.min, batch.times[0]) > kLongestScrapeIntervalMs) {
    report_->has_late_counter = true;
  }
}

}  // namespace millrace::storage
