#include "storage/deltas/merged_streams.h"

#include <algorithm>
#include <numeric>

#include "storage/dedup/replica_samples.h"
#include "storage/dedup/series_groups.h"
#include "storage/deltas/delta_label.h"
#include "storage/deltas/histogram_sum.h"
#include "storage/sample_cursor.h"

namespace millrace::storage {
namespace {

std::string_view WithoutStream(const LabelView& label) {
  return label.name == kDeltaStreamLabel ? "" : label.value;
}

// What the iterators of one set share.
struct StreamSelection {
  std::unique_ptr<SeriesSet> stored;
  SeriesGroups groups;
  TimeRange range;
  ReadContext context;
};

// A series may have a stream for each process that ever sent it. So the streams are not read side
// by side, but in turn, a day at a time.
class MergedStreamsIterator final : public SeriesIterator {
 public:
  explicit MergedStreamsIterator(const StreamSelection& selection)
      : selection_(selection),
        first_(selection.stored->NewIterator()),
        memory_(selection.context.memory) {}

  absl::Status Seek(size_t index) override {
    members_ = selection_.groups[index];
    MR_TRY(first_->Seek(members_[0]));
    RewriteLabels(first_->labels(), WithoutStream, labels_);
    unread_.clear();
    for (const size_t member : members_) unread_.push_back({member, selection_.range.min});
    merged_.Clear();
    next_ = 0;
    last_time_ = kMinTime;
    return absl::OkStatus();
  }

  LabelsView labels() const override { return labels_; }

  absl::StatusOr<SampleBatchView> Next() override {
    if (members_.size() == 1) return first_->Next();
    while (next_ == merged_.size() && !unread_.empty()) {
      MR_TRY(ReadNextDay());
      MergeHeld();
    }
    const SampleBatchView batch = merged_.BatchAt(next_, merged_.size());
    next_ += batch.size();
    return batch;
  }

  absl::StatusOr<bool> IsKnownToHaveSampleIn(TimeRange range) override {
    return first_->IsKnownToHaveSampleIn(range);
  }

  absl::Status ReadExemplars(std::vector<Exemplar>& out) override {
    MR_TRY(first_->ReadExemplars(out));
    std::vector<Exemplar> more;
    for (const size_t member : members_.subspan(1)) {
      MR_TRY(SeekOther(member));
      MR_TRY(other_->ReadExemplars(more));
      out.insert(out.end(), more.begin(), more.end());
    }
    std::ranges::sort(out);
    out.erase(std::unique(out.begin(), out.end()), out.end());
    return absl::OkStatus();
  }

 private:
  struct Unread {
    size_t member;
    Timestamp from;
  };

  absl::Status SeekOther(size_t member) {
    if (other_ == nullptr) other_ = selection_.stored->NewIterator();
    return other_->Seek(member);
  }

  absl::Status ReadNextDay() {
    const Timestamp end = SaturatingAdd(std::ranges::min(unread_, {}, &Unread::from).from, kDayMs);
    held_.Clear();
    for (Unread stream : std::exchange(unread_, {})) {
      bool has_more = true;
      if (stream.from <= end) {
        MR_ASSIGN(has_more, ReadUpTo(end, stream));
      }
      if (has_more) unread_.push_back(stream);
    }
    return absl::OkStatus();
  }

  // Returns whether the stream has a later sample, whose time `stream.from` then is.
  absl::StatusOr<bool> ReadUpTo(Timestamp end, Unread& stream) {
    MR_TRY(selection_.context.Check());
    MR_TRY(SeekOther(stream.member));
    SampleCursor cursor;
    cursor.Reset(*other_);
    if (stream.from > selection_.range.min) cursor.Focus({stream.from, selection_.range.max});
    while (true) {
      MR_ASSIGN(const SampleBatchView batch, cursor.Next());
      if (batch.empty()) return false;
      const SampleBatchView inside = batch.Within({kMinTime, end});
      if (!inside.empty()) held_.Append(inside);
      MR_TRY(memory_.GrowTo(3 * held_.bytes()));  // As read, their order, and as merged.
      if (inside.size() == batch.size()) continue;
      stream.from = batch.times[inside.size()];
      return true;
    }
  }

  void MergeHeld() {
    std::vector<size_t> order(held_.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [this](size_t i) { return held_.is_stale(i); });
    std::ranges::stable_sort(order, {}, [this](size_t i) { return held_.times()[i]; });
    merged_.Clear();
    next_ = 0;
    for (std::span<const size_t> rest = order; !rest.empty();) rest = rest.subspan(AddUp(rest));
  }

  // Appends the sum of the first of these deltas, and returns how many it has. One that cannot be
  // added, such as a histogram with other bounds, comes a millisecond later.
  size_t AddUp(std::span<const size_t> deltas) {
    SampleBatchView sum = held_.BatchAt(deltas[0], deltas[0] + 1);
    FloatBits value = held_.value(deltas[0]);
    Histogram histogram;
    size_t count = 1;
    for (; count < deltas.size() && held_.times()[deltas[count]] == sum.times[0]; ++count) {
      const Histogram* const more = held_.histogram(deltas[count]);
      if ((more == nullptr) != sum.histograms.empty()) break;
      if (more == nullptr) {
        value = ToBits(FromBits(value) + FromBits(held_.value(deltas[count])));
        sum.values = {&value, 1};
        continue;
      }
      Histogram both = sum.histograms[0];
      if (!AddToTotal(*more, both)) break;
      histogram = std::move(both);
      sum.histograms = {&histogram, 1};
    }
    last_time_ = std::max(sum.times[0], SaturatingAdd(last_time_, 1));
    sum.times = {&last_time_, 1};
    merged_.Append(sum);
    return count;
  }

  const StreamSelection& selection_;
  const std::unique_ptr<SeriesIterator> first_;  // Stays at the first stream, for the labels.
  std::unique_ptr<SeriesIterator> other_;
  MemoryReservation memory_;
  std::span<const size_t> members_;
  std::vector<LabelView> labels_;
  std::vector<Unread> unread_;
  SampleColumns held_;  // One stream after another, so not in time order.
  SampleColumns merged_;
  size_t next_ = 0;
  Timestamp last_time_ = kMinTime;
};

class MergedStreamsSet final : public SeriesSet {
 public:
  explicit MergedStreamsSet(StreamSelection selection) : selection_(std::move(selection)) {}

  size_t size() const override { return selection_.groups.size(); }
  std::unique_ptr<SeriesIterator> NewIterator() const override {
    return std::make_unique<MergedStreamsIterator>(selection_);
  }
  bool MayHaveLabel(std::string_view name) const override {
    return name != kDeltaStreamLabel && selection_.stored->MayHaveLabel(name);
  }

 private:
  const StreamSelection selection_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<SeriesSet>> MergeStreams(std::unique_ptr<SeriesSet> deltas,
                                                        TimeRange range,
                                                        const ReadContext& context) {
  if (!deltas->MayHaveLabel(kDeltaStreamLabel)) return deltas;
  MR_ASSIGN(SeriesGroups groups, SeriesGroups::Build(*deltas, WithoutStream, context));
  return std::make_unique<MergedStreamsSet>(
      StreamSelection{std::move(deltas), std::move(groups), range, context});
}

}  // namespace millrace::storage
